// The address holds what is shown, under the API's own names. The browser holds the shortlist.

const NIGHT = ["site", "night"];
const PATIENCE_SECONDS = { status: 8, other: 120 };

export const address = () => new URLSearchParams(location.search);

/** The present address with some changes. A list gives several values, and null none. */
export function addressWith(changes) {
  const next = address();
  if (!("offset" in changes || "source" in changes)) next.delete("offset");
  for (const [name, value] of Object.entries(changes)) {
    next.delete(name);
    for (const each of [value ?? []].flat()) next.append(name, each);
  }
  return `?${next}`;
}

export function visit(url) {
  history.replaceState({ scroll: scrollY }, "");
  history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const go = (changes) => visit(addressWith(changes));

/** The changes that remove every cut, and keep the site and the night. */
export const withoutCuts = () =>
  Object.fromEntries(
    [...address().keys()].filter((name) => !NIGHT.includes(name)).map((name) => [name, null]),
  );

/** The address's parameters of these names. Any other, such as a mailer's tag, is passed over. */
export const queryOf = (names) =>
  new URLSearchParams([...address()].filter(([name, value]) => names.includes(name) && value));

export const isShortlist = () => address().get("view") === "shortlist";

export async function ask(path, query = "") {
  const seconds = PATIENCE_SECONDS[path] ?? PATIENCE_SECONDS.other;
  const signal = AbortSignal.timeout(1000 * seconds);
  const silent = () => {
    throw new Error(
      signal.aborted
        ? `The server has not answered for ${seconds} seconds.`
        : "The server does not answer. Is rainbow-broker serve still running?",
    );
  };
  const response = await fetch(`api/${path}?${query}`, { signal }).catch(silent);
  if (response.ok) return response.json().catch(silent);
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.detail ?? `The server answered with error ${response.status}.`);
}

export const shortlist = () => JSON.parse(localStorage.getItem("rainbow-shortlist") ?? "[]");

/** Take these ids off the shortlist, and put those on. */
export function changeShortlist(off, on = []) {
  const kept = shortlist().filter((id) => !off.includes(id));
  localStorage.setItem("rainbow-shortlist", JSON.stringify([...kept, ...on]));
  dispatchEvent(new Event("storage"));
}
