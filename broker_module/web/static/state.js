// The address holds what is shown, under the API's own names. The browser holds the shortlist.

const PAGE_ONLY = ["view", "source"];
const NIGHT = ["site", "night", "band", "max_airmass", "twilight", "mag_limit"];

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
    [...address().keys()]
      .filter((name) => !["site", "night"].includes(name))
      .map((name) => [name, null]),
  );

export function listQuery() {
  const query = address();
  if (query.get("view") === "shortlist") {
    const kept = nightQuery();
    if (query.has("sort")) kept.set("sort", query.get("sort"));
    for (const id of shortlist()) kept.append("id", id);
    return kept;
  }
  for (const name of PAGE_ONLY) query.delete(name);
  const usual = ["classes", "peak_from", "peak_to"].some((name) => query.has(name))
    ? ["all"]
    : ["rising:100", "young"];
  if (!query.has("filter")) for (const name of usual) query.append("filter", name);
  return query;
}

export const nightQuery = () =>
  new URLSearchParams([...address()].filter(([name]) => NIGHT.includes(name)));

export async function ask(path, query = "") {
  const response = await fetch(`api/${path}?${query}`).catch(() => {
    throw new Error("The server does not answer. Is rainbow-broker serve still running?");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok)
    throw new Error(answer.detail ?? `The server answered with error ${response.status}.`);
  return answer;
}

export const shortlist = () => JSON.parse(localStorage.getItem("rainbow-shortlist") ?? "[]");

/** Take these ids off the shortlist, and put those on. */
export function changeShortlist(off, on = []) {
  const kept = shortlist().filter((id) => !off.includes(id));
  localStorage.setItem("rainbow-shortlist", JSON.stringify([...kept, ...on]));
  dispatchEvent(new Event("storage"));
}
