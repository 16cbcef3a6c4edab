// The list, and the shortlist.

import { action, html, message, present } from "./dom.js";
import * as facts from "./facts.js";
import { lightCurve } from "./sparks.js";
import { address, addressWith, ask, changeShortlist, go, listQuery, shortlist } from "./state.js";
import { bandColour, bandShape, blueToRed, letter, surveyName } from "./vocabulary.js";
import { counted, FILTERS, whole } from "./words.js";

const PAGE = 50;
const MOST = 2000; // rows that the API gives at once
const ANY_AGE = 99999;
const NEVER_LISTED = "Asteroids are never listed, nor private packets without --private.";
const SYMBOLS = { circle: "●", square: "■" }; // as sparks.js draws them

// For each cut: how to speak of what it removed, and the change that lifts it.
const CUTS = {
  filter: () => [`not ${filterName()}`, { filter: "all" }],
  night: () => ["last seen after this night", { night: null }],
  misdated: () => ["dated far beyond the other alerts", { max_age: "inf" }],
  max_age: (list) => [`with no alert for ${list.max_age} days`, { max_age: ANY_AGE }],
  survey: () => ["of another survey", { survey: null }],
  classes: () => ["unlikely to be of that class", { classes: null }],
  unclassified: () => ["classified", { unclassified: null }],
  younger_than: () => ["too old", { younger_than: null }],
  peak_from: () => ["not peaking so late", { peak_from: null }],
  peak_to: () => ["not peaking so soon", { peak_to: null }],
  min_hours: () => ["not observable", { min_hours: 0 }],
  mag_limit: () => ["too faint", { mag_limit: null }],
  min_moon: () => ["near the Moon", { min_moon: null }],
};

const isShortlist = () => address().get("view") === "shortlist";

function filterName() {
  const name = listQuery().getAll("filter").join(" ");
  return /^(rising:100|young| )+$/.test(name) && FILTERS[name]
    ? FILTERS[name].toLowerCase()
    : `passing ${FILTERS[name] ?? name}`;
}

function query(limit) {
  const parameters = listQuery();
  parameters.set("limit", isShortlist() ? MOST : limit);
  if (isShortlist() && !shortlist().length) parameters.set("id", "none"); // no ids would mean all
  return parameters;
}

function fetchList() {
  const parameters = query(PAGE);
  parameters.set("pictures", true);
  return ask("targets", parameters);
}

function row(target, list) {
  const cell = (name, label, content) => html("td", { class: name, "data-label": label }, content);
  const known = facts.knownAs(target);
  const surveys = new Set(target.matched_ids.map((id) => surveyName(id.split(":")[0])));
  const remarks = facts.remarks(target);
  const note = ({ words, meaning, doubtful }, k) =>
    html(
      "span",
      { class: doubtful ? "warn" : null, title: meaning },
      words,
      k + 1 < remarks.length && ", ",
    );
  return html(
    "tr",
    { "data-id": target.id },
    cell("pick", null, facts.star(target)),
    cell("name", null, [
      html("a", { href: addressWith({ source: target.id }) }, target.object_id),
      html("small", {}, target.sexagesimal),
      (known || surveys.size > 1) &&
        html(
          "small",
          { title: known },
          known ? `Known: ${known}` : `Seen by ${[...surveys].sort().join(" and ")}`,
        ),
    ]),
    cell("curve", null, lightCurve(target, list.night_mjd)),
    cell("odds", "Class", facts.odds(target)),
    cell("age", "Age", facts.age(target)),
    cell("peak", "Peak", facts.peak(target, list)),
    cell("brightness", facts.nightName(list), facts.brightness(target, list)),
    list.night && cell("placing", "Observable", facts.placing(target, list)),
    cell("notes", null, remarks.length > 0 && html("small", {}, remarks.map(note))),
  );
}

function headings(list) {
  const sort = address().get("sort") ?? "peak";
  const heading = (name, text, order) =>
    html(
      "th",
      { class: name, scope: "col", "aria-sort": order === sort ? "other" : null },
      order
        ? action(text, () => go({ sort: order === "peak" ? null : order }), "Order by this")
        : text,
    );
  const bands = new Set(list.targets.flatMap((target) => target.curve.points.band));
  // Surveys' bands of one letter and colour are shown once.
  const drawn = new Map(
    [...bands].sort(blueToRed).map((band) => [letter(band) + bandShape(band), band]),
  );
  const key = (band) =>
    html(
      "span",
      { style: `color:var(${bandColour(band)})` },
      `${SYMBOLS[bandShape(band)] ?? "◆"}${letter(band)}`,
    );
  return html(
    "tr",
    {},
    html("th", { class: "pick", scope: "col", "aria-label": "Shortlist" }),
    heading("name", "Source"),
    heading("curve", [
      drawn.size > 4 ? "Curve" : "Light curve",
      html("span", { class: "legend" }, [...drawn.values()].map(key)),
    ]),
    heading("odds", "Class"),
    heading("age", "Age, last limit", "young"),
    heading("peak", "Peak", "peak"),
    heading("brightness", `Mag ${facts.nightName(list)}`, "mag"),
    list.night && heading("placing", "Observable", "hours"),
    heading("notes", "Notes"),
  );
}

function leftOut(list) {
  const lifts = Object.entries(list.left_out).map(([cut, count], k) => {
    const [words, change] = CUTS[cut](list);
    return [k > 0 && ", ", action(`${whole(count)} ${words}`, () => go(change), "Show these too")];
  });
  return html("p", { class: "left-out" }, lifts.length > 0 && ["Left out: ", lifts]);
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
    [link("csv", "CSV"), link("starlist", "Starlist"), link("tom", "TOM Toolkit")],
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
  if (address().get("search")) {
    return say(
      `Nothing matches “${address().get("search")}”`,
      "Give part of a name, or a position such as 210.854 +54.312 or 14:03:25 +54:18:43.",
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
  return say(
    "No source passes",
    `All ${whole(status.n_sources)} are left out. Press one of the reasons above to lift it, or choose another night.`,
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

/** Swap a row for its newer self, unless that would move anything or take the keyboard's place. */
function refreshRow(old, fresh) {
  if (old.matches(":focus-within") || old.isEqualNode(fresh)) return;
  const height = old.offsetHeight;
  old.replaceWith(fresh);
  if (fresh.offsetHeight !== height) fresh.replaceWith(old);
}

export async function listView(status) {
  const list = await fetchList();
  const body = html(
    "tbody",
    {},
    list.targets.map((target) => row(target, list)),
  );
  const title = isShortlist()
    ? `Shortlist: ${counted(list.count, "target")}`
    : counted(list.count, address().get("search") ? "result" : "target");
  const content = [
    html(
      "div",
      { class: "summary" },
      isShortlist() && html("a", { id: "back", href: addressWith({ view: null }) }, "‹ List"),
      html("h1", {}, title),
      leftOut(list),
      list.count > 0 && exports(list),
    ),
    forgotten(list),
    list.targets.length
      ? html("table", { class: "list" }, html("thead", {}, headings(list)), body)
      : nothing(list, status),
    pages(list),
  ];

  /** Bring the rows up to date where they stand. Returns what only a redraw can show, if anything. */
  async function refresh() {
    const fresh = await fetchList();
    let same = fresh.targets.length === list.targets.length && fresh.evening === list.evening;
    const matched = new Set();
    for (const [place, old] of [...body.rows].entries()) {
      const target = fresh.targets.find(({ matched_ids }) => matched_ids.includes(old.dataset.id));
      matched.add(target);
      same &&= target === fresh.targets[place];
      if (!target) old.classList.add("gone");
      else if (fresh.evening === list.evening) refreshRow(old, row(target, fresh));
    }
    const added = fresh.targets.filter((target) => !matched.has(target)).length;
    if (fresh.evening !== list.evening) return "A new night has begun";
    if (added) return counted(added, "new target");
    return same && fresh.count === list.count ? null : "The list has changed";
  }

  return {
    title: isShortlist() ? "Shortlist" : "Targets",
    content: present(content),
    plan: list,
    refresh,
    isEmpty: !list.targets.length,
  };
}
