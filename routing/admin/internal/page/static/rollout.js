// The cards of rollouts and of releases of several functions: under way, over, or
// yet to start. The gateway's words are never capitalised, since a tag may lead them.

import { h } from "./dom.js";
import { evidence } from "./evidence.js";
import { ago, count, duration, parseDuration, secondsBetween } from "./format.js";
import { gatesAtEnd, gatesNow, stepAfter } from "./gates.js";
import { awaitsConfirmation } from "./model.js";
import { badge, tag } from "./parts.js";

const fact = (name, ...text) => h("div", { key: name }, h("dt", name), h("dd", text));

function card(members, { tone, state, when }, ...content) {
  const r = members[0].rollout, release = members.length > 1;
  return h(`section.card.rollout.${tone}-edge`, { key: `rollout ${r.id}` },
    h("div.row",
      h("h3", `${release ? "Release" : "Rollout"} of ${members.map((fn) => fn.name).join(", ")}`),
      !release && sides(r), badge(state, tone), h("span.end.soft", when)),
    content,
    members.map((fn) => h("div.member", { key: fn.name }, release && h("div.row", h("h4", fn.name), sides(fn.rollout)), evidence(fn))));
}

function sides({ canary, rivals = [], baseline, plan }) {
  return h("span.sides", tag([canary, ...rivals].join(", ")), " against ", tag(baseline),
    plan.within && [" within ", tag(plan.within)], plan.lane && [" in the lane ", tag(plan.lane)]);
}

export function rolloutCard(members, { status, history }) {
  const r = members[0].rollout;
  const [, finding, why] = r.verdict.match(/^(?:(\w+): )?(.*)$/s);
  const tone = finding === "failing" ? "bad" : r.phase === "paused" ? "warn" : "accent";
  const state = finding === "failing" ? finding : awaitsConfirmation(r) ? "awaits confirmation" : r.phase;
  return card(members, { tone, state, when: `step began ${ago(r.since, status.time)}` },
    gatesNow(members.map((fn) => fn.rollout), history),
    h("dl.facts",
      fact({ failing: "Failing", passing: "Passing", paused: "Evidence" }[finding] ?? "Waiting", `${why}.`),
      unproven(r),
      fact("Next", nextStep(members[0], finding, status.time)),
      fact("Judged", coverage(r, status.leader))));
}

const unproven = (r) => r.unproven && fact("Unproven", "The last step to end showed no harm, but had too few users to rule it out.");

function nextStep({ name, rollout: r }, finding, now) {
  if (finding === "failing") return "The canary gets no more calls, and is being withdrawn.";
  const resume = h("code", `gateway rollout resume ${name}`);
  if (r.phase === "paused") return [r.passed ? "Promotion, once you run " : "Nothing, until ", resume, ". The canary can still fail."];
  const held = secondsBetween(r.since, now), shadow = r.stage === "shadow";
  const left = shadow ? 0 : parseDuration(r.plan.interval) - held; // only steps last an interval
  const step = stepAfter(r), what = step ? `The step to ${step}` : r.plan.confirm ? "The pause for your confirmation" : "Promotion";
  const when = left > 0 ? `in ${duration(left)}` : "now";
  if (finding === "passing") return `${what} is due ${when}.`;
  const limit = r.plan.max_hold ? ` With no verdict in ${duration(parseDuration(r.plan.max_hold) - held)}, the rollout is aborted.` : "";
  return `${what} is due ${left > 0 ? `${when}, if this one has passed by then` : `as soon as ${shadow ? "the shadow" : "this one"} passes`}.${limit}`;
}

function coverage({ peers }, leader) {
  const whose = peers ? `the calls of this gateway and ${count(peers, "peer")}` : "this gateway's calls alone";
  return leader ? `By ${whose}.` : `By another gateway, which leads. The figures here cover ${whose}.`;
}

// endedCard shows a rollout that was stopped, or whose canary is watched.
export function endedCard(members, { status, history }) {
  const [{ rollout: r, ending }] = members, alarm = members.find((fn) => fn.rollout.alarm)?.rollout.alarm;
  const [tone, state] = alarm ? ["bad", "alarm"] : r.phase === "promoted" && r.watch ? ["accent", "watched"] : [r.phase === "failed" ? "bad" : "warn", r.phase];
  return card(members, { tone, state, when: `${r.phase} ${ago(r.since, status.time)}` },
    gatesAtEnd(members, history),
    h("dl.facts",
      fact("Outcome", `${ending}.`),
      r.why && fact("Why", r.why),
      r.watch && [unproven(r), fact("Watch", `${r.watch}.`)],
      alarm && fact("Alarm", alarm)));
}

// pastRollout is the line in a function's card for a last rollout that is no longer news.
export function pastRollout(fn, { history, status }) {
  const { rollout: r, ending } = fn;
  return h("details.past",
    h("summary", "Rollout of ", tag(r.canary), " against ", tag(r.baseline), ` ${ending}.`),
    gatesAtEnd([fn], history),
    h("p.soft", `It ended ${ago(r.since, status.time)}.`, r.why && ` Why: ${r.why}`),
    h("div.soft", evidence(fn)));
}

export function waitingCard({ fn, revision }) {
  return h("section.card.waiting.accent-edge", { key: `waiting ${fn.name} ${revision.tag}` },
    h("div.row", h("h3", `Deploy of ${fn.name}`), tag(revision.tag), badge("waits for its rollout", "accent")),
    h("dl.facts", fact("Why", `${revision.waits}.`)));
}
