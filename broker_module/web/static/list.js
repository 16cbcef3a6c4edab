// The list, and the shortlist.

import { action, html, message, present, swap } from "./dom.js";
import { key } from "./key.js";
import { headings, row } from "./rows.js";
import { address, addressWith, ask, changeShortlist, go, isShortlist, shortlist } from "./state.js";
import { filterLabel, planQuery } from "./vocabulary.js";
import { counted, iso, mjdOf, whole } from "./words.js";

const PAGE = 50;
const MOST = 2000; // rows that the API gives at once
const NEVER_LISTED = "Asteroids are never listed, nor private packets without --private.";

const isSearch = () => !isShortlist() && Boolean(address().get("search")?.trim());

function query(limit) {
  if (isShortlist()) return byIds(shortlist());
  const parameters = planQuery("search", "radius", "offset");
  parameters.set("limit", limit);
  return parameters;
}

function byIds(ids) {
  const parameters = planQuery();
  for (const id of ids.length ? ids : ["none"]) parameters.append("id", id); // no ids would mean all
  parameters.set("limit", MOST);
  return parameters;
}

const fetchRows = (parameters) => ask("targets", `${parameters}&pictures=true`);

function leftOut(list) {
  const lifts = list.reasons.map(({ count, words, lift }, k) => {
    const filters = "filter" in lift ? ` “${filterLabel(list.filter)}”` : "";
    const text = `${whole(count)} ${words}${filters}`;
    return [k > 0 && "; ", action(text, () => go(lift), "Lift this cut")];
  });
  return html("p", { class: "left-out" }, lifts.length > 0 && ["Left out: ", lifts]);
}

/** Where a search looked, with its radius to change. */
function searched({ circle }) {
  const onchange = ({ target }) => target.reportValidity() && go({ radius: target.value || null });
  const limits = { min: 0.1, max: 3600, step: "any", "aria-label": "Radius in arcseconds" };
  const radius =
    circle && html("input", { type: "number", value: circle.arcsec, ...limits, onchange });
  const where = circle && ["Within ", radius, `″ of ${circle.centre}. `];
  return html("p", { class: "left-out" }, where, "A search sets the cuts aside.");
}

function exports(list) {
  const url = (format) => {
    const parameters = query(MOST);
    parameters.delete("offset");
    return `api/export?${parameters}&format=${format}`;
  };
  const link = (format, text) => {
    const onclick = ({ target }) => target.setAttribute("href", url(format)); // a star may have changed since
    return html("a", { href: url(format), download: "", onclick }, text);
  };
  const clear = () => {
    if (!confirm("Empty the shortlist?")) return;
    changeShortlist(shortlist());
    go({});
  };
  return html(
    "p",
    { class: "exports" },
    list.count > MOST ? `Export the first ${whole(MOST)}:` : "Export:",
    link("spreadsheet", "Spreadsheet"),
    link("csv", "CSV"),
    link("starlist", "Starlist (Keck, Lick)"),
    link("tom", "TOM Toolkit"),
    isShortlist() && action("Empty the shortlist", clear),
  );
}

function pages(list) {
  const offset = Number(address().get("offset") ?? 0);
  if (isShortlist() || (list.count <= PAGE && !offset)) return null;
  const link = (text, to) =>
    html("a", { class: "button", href: addressWith({ offset: to || null }) }, text);
  return html(
    "p",
    { class: "pages" },
    offset > 0 && link("‹ Previous", Math.max(0, Math.min(offset, list.count) - PAGE)),
    list.targets.length > 0 &&
      `${whole(offset + 1)}–${whole(offset + list.targets.length)} of ${whole(list.count)}`,
    offset + PAGE < list.count && link("Next ›", offset + PAGE),
  );
}

/** Why there is nothing to show. */
function nothing(list, status) {
  const say = (heading, text, ...rest) => message(heading, html("p", {}, text), rest);
  if (isShortlist())
    return say(
      "The shortlist is empty",
      "Press ☆ beside a source. The shortlist stays in this browser.",
    );
  if (!status.n_sources) {
    if (status.topic)
      return say(
        "No packets yet",
        `Nothing has come from the topic ${status.topic}. Sources will appear here as it does. ${NEVER_LISTED}`,
      );
    return say("No sources", `The files hold no packets to show. ${NEVER_LISTED}`);
  }
  if (isSearch()) {
    return say(
      `Nothing matches “${address().get("search")}”`,
      list.circle
        ? "No source lies there. Try a larger radius."
        : "Give part of a name, or a position such as 210.854 +54.312 or 14:03:25 +54:18:43.",
      address().has("night") && action("Search the latest night", () => go({ night: null })),
    );
  }
  if (list.count)
    return say("The list ends before this page", `It has ${counted(list.count, "target")}.`);
  if (list.night && !list.night.dark) {
    const twilight = Number(address().get("twilight") ?? 18);
    const reached = [12, 6].find((degrees) => list.night.lowest_sun < -degrees);
    const brighter =
      reached && action(`Count from ${reached}° instead`, () => go({ twilight: reached }));
    return say(
      "It does not get dark",
      `On this night the Sun is never ${twilight}° below the horizon at ${list.night.site}.`,
      brighter,
    );
  }
  if (list.night && !list.night.dark_left) {
    const next = () => go({ night: iso(mjdOf(list.evening) + 1).slice(0, 10) });
    return say("The dark is over", "No hours are left.", action("Plan the next night", next));
  }
  if (!list.reasons.length)
    return say("Nothing was known yet", "There is no alert from before the end of this night.");
  const total = list.reasons.reduce((sum, { count }) => sum + count, 0);
  return say(
    "No source passes",
    `${total > 1 ? `All ${whole(total)} are` : "The only one is"} left out. Press one of the reasons above to lift it, or choose ${status.archive ? "one of the busiest nights" : "another night"}.`,
  );
}

function forgotten(list) {
  const ids = list.unknown_ids.filter((id) => shortlist().includes(id));
  const remove = () => {
    changeShortlist(ids);
    go({});
  };
  return (
    ids.length > 0 &&
    html(
      "p",
      { class: "notice trouble" },
      `Not on this server, and so not exported: ${ids.join(", ")}.`,
      action("Remove", remove),
    )
  );
}

function summary(list) {
  const title = isShortlist()
    ? `Shortlist: ${counted(list.count, "target")}`
    : counted(list.count, isSearch() ? "result" : "target");
  return html(
    "div",
    { class: "summary" },
    isShortlist() && html("a", { id: "back", href: addressWith({ view: null }) }, "‹ List"),
    html("h1", {}, title),
    isSearch() ? searched(list) : leftOut(list),
    list.count > 0 && exports(list),
  );
}

/** Why a row is no longer on this page of the list. `target` is its source as it is now. */
function whyGone(target) {
  if (isShortlist()) return "Taken off the shortlist";
  if (isSearch()) return "No longer found";
  return target.left_out ? `Now left out, as one ${target.left_out}` : "Moved to another page";
}

/** Bring each row up to date where it stands, under the name that it had. Returns their targets. */
async function refreshRows(body, list) {
  const holding = ({ targets }, id) => targets.find(({ matched_ids }) => matched_ids.includes(id));
  const missing = [...body.rows].map((tr) => tr.dataset.id).filter((id) => !holding(list, id));
  const others = missing.length ? await fetchRows(byIds(missing)) : { targets: [] };
  const names = new Map();
  return [...body.rows].map((old) => {
    const { id } = old.dataset;
    const listed = holding(list, id);
    const target = listed ?? holding(others, id);
    if (target) {
      const twin = names.get(target) && `The same source as ${names.get(target)}`;
      swap(old, row(target, list, { id, gone: twin ?? (listed ? null : whyGone(target)) }));
      names.set(target, names.get(target) ?? id);
    } else {
      old.classList.add("gone");
      old.lastChild.replaceChildren(html("small", { class: "why" }, "No longer on the server"));
    }
    return listed;
  });
}

export async function listView(status) {
  const list = await fetchRows(query(PAGE));
  const body = html(
    "tbody",
    {},
    list.targets.map((target) => row(target, list)),
  );
  let top = summary(list);
  const content = [
    top,
    !isShortlist() && !isSearch() && key(list),
    forgotten(list),
    list.targets.length
      ? html("table", { class: "list" }, html("thead", {}, headings(list)), body)
      : nothing(list, status),
    pages(list),
  ];

  /** Returns what only a redraw can show, if anything. */
  async function refresh() {
    const fresh = await fetchRows(query(PAGE));
    if (fresh.evening !== list.evening) return "A new night has begun";
    const shown = await refreshRows(body, fresh);
    const counts = summary(fresh);
    if (counts.textContent !== top.textContent) {
      swap(top, counts);
      top = counts;
    }
    const added = fresh.targets.filter((target) => !shown.includes(target)).length;
    if (added) return counted(added, "new target");
    const isSame = shown.every((target, place) => target && target === fresh.targets[place]);
    return isSame && fresh.count === list.count ? null : "The list has changed";
  }

  return {
    title: isShortlist() ? "Shortlist" : "Targets",
    content: present(content),
    plan: list,
    refresh,
    isEmpty: !list.targets.length,
  };
}
