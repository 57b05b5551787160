// Asks the admin API, and says in plain words why it could not.

const patience = 10; // seconds

// A Refusal means that the gateway wants its token, or another one.
export class Refusal extends Error {}

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: (text) => sessionStorage.setItem("token", text),
};

// A header holds bytes, so the token goes as UTF-8, as it does from a terminal.
function credentials() {
  if (/\p{Cc}/u.test(token.get())) throw new Refusal();
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get()));
  return bytes ? { Authorization: `Bearer ${bytes}` } : {};
}

async function get(route) {
  const signal = AbortSignal.timeout(1000 * patience);
  const response = await fetch(`api/${route}`, { headers: credentials(), signal }).catch(() => {
    throw new Error(signal.aborted ? `The gateway did not answer in ${patience} s.` : "The gateway cannot be reached.");
  });
  // With no prototype, a function named "constructor" is found only if it is there.
  const bare = (_, value) => (value?.constructor === Object ? Object.setPrototypeOf(value, null) : value);
  const body = await response.text().then((text) => JSON.parse(text, bare)).catch(() => null);
  if (response.ok && body) return body;
  if (response.status === 401 && response.headers.get("WWW-Authenticate")?.startsWith("Bearer")) throw new Refusal();
  throw new Error(explain(response, body));
}

function explain({ ok, status }, problem) {
  if (problem?.detail) return `The gateway refused: ${problem.detail}.`;
  if (status === 401 || status === 403) return "You are not signed in. Reload the page to sign in.";
  if (ok) return "The answer was cut short, or is not the gateway's.";
  return `The gateway cannot be reached: a proxy answered ${status} in its place.`;
}

export async function load() {
  // In this order, the history has every change that the status shows.
  const status = await get("status");
  const history = await get("history");
  if (!Array.isArray(status.functions) || !Array.isArray(history)) throw new Error(explain({ ok: true }));
  return { status, history };
}
