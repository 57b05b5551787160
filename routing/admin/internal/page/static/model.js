// Arranges the API's answers by what the page asks of them.

import { secondsBetween } from "./format.js";

// A rollout that was stopped needs attention for so many seconds.
const newsLasts = 24 * 3600;

const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);

export const underWay = (rollout) => rollout?.phase === "running" || rollout?.phase === "paused";
export const awaitsConfirmation = (rollout) => rollout.phase === "paused" && Boolean(rollout.passed);

// errors is the greater of the failed tries and the unserved calls, so that neither
// retries nor callers who leave can make a revision look well.
export const errors = (traffic) => Math.max(traffic.error_rate, traffic.unserved ?? 0);

export function arrange({ status, history }) {
  const functions = new Map(status.functions.map((fn) => [fn.name, {
    ...fn,
    traffic: status.traffic[fn.name] ?? Object.create(null),
    mirrored: status.mirrored?.[fn.name] ?? Object.create(null),
    ending: status.endings?.[fn.name],
    end: history.findLast((e) => e.function === fn.name && e.rollout && e.rollout.id === fn.rollout?.id && e.rollout.phase === fn.rollout.phase),
    troubles: [],
  }]));
  const troubles = status.troubles?.filter((trouble) => trouble.function) ?? [];
  for (const trouble of troubles) {
    const fn = functions.get(trouble.function);
    fn.troubles.push(trouble);
    fn.tone ??= trouble.failing ? "bad" : "warn"; // the most urgent comes first
  }
  const troubled = [...new Set(troubles.map((trouble) => functions.get(trouble.function)))];
  const all = [...functions.values()];
  return {
    status, history, functions,
    failing: troubled.filter((fn) => fn.tone === "bad"),
    warned: troubled.filter((fn) => fn.tone === "warn"),
    rollouts: byRollout(all.filter((fn) => underWay(fn.rollout))),
    stopped: byRollout(all.filter((fn) => wasStopped(fn, status.time))).sort(([a], [b]) => secondsBetween(a.rollout.since, b.rollout.since)),
    watched: byRollout(all.filter((fn) => fn.rollout?.watch && fn.rollout.phase === "promoted")),
    waiting: all.flatMap((fn) => fn.revisions.filter((r) => r.waits).map((revision) => ({ fn, revision }))),
    links: links(status.callers ?? {}, functions),
    streams: sum(all.flatMap((fn) => fn.revisions), (r) => r.streams ?? 0),
    perSecond: sum(Object.values(status.traffic).flatMap(Object.values), (traffic) => traffic.per_second),
  };
}

// wasStopped reports whether a function's last rollout failed or ran out of time, and
// that is still news: it is not old, and nothing has taken the place of what it left.
function wasStopped({ rollout: r, end, ending, revisions }, now) {
  if (r?.phase !== "failed" && !(r?.phase === "aborted" && end?.automatic)) return false;
  const replaced = /, then (promoted|rolled back|given other weights) /.test(ending) ||
    (!r.plan.within && revisions.some(({ tag, share }) => share === 1 && tag !== r.baseline && tag !== r.canary));
  return !replaced && secondsBetween(r.since, now) < newsLasts;
}

// byRollout returns the functions of each rollout. Those of a release share an ID.
function byRollout(functions) {
  const byID = new Map();
  for (const fn of functions) byID.set(fn.rollout.id, [...(byID.get(fn.rollout.id) ?? []), fn]);
  const place = (fn) => fn.rollout.release?.indexOf(fn.name) ?? 0;
  return [...byID.values()].map((members) => members.sort((a, b) => place(a) - place(b)));
}

function links(callers, functions) {
  return Object.entries(callers).flatMap(([from, callees]) => Object.entries(callees).map(([to, byTag]) => {
    const all = Object.values(byTag);
    const unserved = sum(all, (t) => t.calls * (t.unserved ?? 0)) / sum(all, (t) => t.calls);
    return { from, to, byTag, unserved, failing: unserved >= 0.01, perSecond: sum(all, (t) => t.per_second) };
  })).filter((link) => functions.has(link.from) && functions.has(link.to));
}
