// The header and the cuts. A control's name is its parameter in the address.

import { byId } from "./dom.js";
import { address, addressWith, go, shortlist, withoutCuts } from "./state.js";
import { classLabel, classNames, filterLabel, vocabulary } from "./vocabulary.js";
import { clock, dayRange, iso, minute, mjdOf, nowMjd } from "./words.js";

const OTHER_SITE = "coordinates";
const TYPING_MILLISECONDS = 450;
const NARROW = matchMedia("(max-width: 760px)"); // as in list.css
const where = byId("where");
const cuts = byId("cuts");
// What a menu shows when the address says nothing.
const DEFAULTS = { sort: "peak", band: vocabulary.default_band, twilight: "18" };
let typing; // a timer: a date is complete, and changes, after each digit
const named = (form) => [...form.elements].filter((control) => control.name);

function choose(select, value) {
  if (![...select.options].some((option) => option.value === value))
    select.add(new Option(select.name === "filter" ? filterLabel(value.split(" ")) : value, value));
  select.value = value;
}

function setSite(site) {
  const needsSite = site
    ? {}
    : { min_moon: null, ...(address().get("sort") === "hours" && { sort: null }) };
  go({ site, ...needsSite });
}

/** Give a menu its options, as pairs of a value and its label. */
function offer(select, options) {
  const option = ([value, label]) =>
    new Option(label, value === DEFAULTS[select.name] ? "" : value);
  select.append(...options.map(option));
}

function fillMenus(status) {
  const sites = Object.entries(status.sites).sort((a, b) => a[1].localeCompare(b[1]));
  offer(where.site, [["", "No site"], ...sites, [OTHER_SITE, "Coordinates…"]]);
  // The first leaves the choice to the server, and `showPlan` says what it chose.
  const filters = [...status.filters, "all"].map((name) => [name, filterLabel([name])]);
  offer(cuts.filter, [["", "The usual"], ...filters]);

  const any = ["", "Any"];
  const classes = classNames.map((name) => [name, classLabel(name)]);
  const groups = Object.entries(vocabulary.class_groups);
  offer(cuts.classes, [any, ...classes, ...groups.map(([label, names]) => [names.join(), label])]);
  offer(cuts.sort, Object.entries(vocabulary.orders));
  const surveys = Object.entries(vocabulary.surveys).filter(([, survey]) => survey.has_alerts);
  offer(cuts.survey, [any, ...surveys.map(([name, survey]) => [name, survey.label])]);
  offer(
    cuts.band,
    vocabulary.night_bands.map((band) => [band, band]),
  );
  Object.assign(where.night, { min: vocabulary.first_night, max: vocabulary.last_night });
}

export function setUpControls(status) {
  fillMenus(status);

  const coordinates = byId("coordinates");
  where.site.addEventListener("change", () => {
    coordinates.hidden = where.site.value !== OTHER_SITE;
    if (coordinates.hidden) setSite(where.site.value);
    else coordinates.focus();
  });
  coordinates.addEventListener("change", () => coordinates.value && setSite(coordinates.value));
  where.night.addEventListener("change", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!where.night.validity.valid) return;
      typing = null;
      go({ night: where.night.value || null });
    }, TYPING_MILLISECONDS);
  });
  for (const [id, days] of [
    ["earlier", -1],
    ["later", 1],
  ]) {
    byId(id).addEventListener("click", () => {
      if (!where.night.value) return;
      where.night.value = iso(mjdOf(where.night.value) + days).slice(0, 10);
      go({ night: where.night.value });
    });
  }
  byId("tonight").addEventListener("click", () => go({ night: null }));

  cuts.addEventListener("change", ({ target: control }) => {
    if (!control.reportValidity()) return;
    const value = control.type === "checkbox" ? control.checked : control.value;
    const isSeveral = control.name === "filter" && value && !status.filters.includes(value);
    go({ [control.name]: isSeveral ? value.split(" ") : value || null });
  });
  cuts.search.addEventListener(
    "search",
    () => !cuts.search.value && address().has("search") && go({ search: null }),
  );
  for (const form of [where, cuts])
    form.addEventListener("submit", (event) => event.preventDefault());
  byId("more").addEventListener("click", () => {
    byId("finer").hidden = !byId("finer").hidden;
    byId("more").setAttribute("aria-expanded", !byId("finer").hidden);
  });
  byId("reset").addEventListener("click", () => go(withoutCuts()));
  addEventListener("storage", showShortlist);
  NARROW.addEventListener("change", showFolded);
}

function showShortlist() {
  byId("shortlist").querySelector("b").textContent = shortlist().length || "";
}

/** Count the cuts that are in force behind the button. On a phone that is all but the search. */
function showFolded() {
  const folded = named(cuts).filter(
    (control) =>
      address().get(control.name) &&
      control !== cuts.search &&
      (NARROW.matches || byId("finer").contains(control)),
  );
  const label = NARROW.matches ? "Cuts and order" : "More cuts";
  byId("more").textContent = folded.length ? `${label} (${folded.length})` : label;
}

/** Make every control say what the address does. */
export function showControls(status) {
  const state = address();
  const site = state.get("site") ?? "";
  const isNamed = !site || Object.hasOwn(status.sites, site);
  where.site.value = isNamed ? site : OTHER_SITE;
  Object.assign(byId("coordinates"), { hidden: isNamed, value: isNamed ? "" : site });
  clearTimeout(typing);
  typing = null;
  if (state.get("night"))
    where.night.value = state.get("night").match(/^\d{4}-\d\d-\d\d$/)?.[0] ?? "";
  Object.assign(byId("tonight"), {
    hidden: !state.has("night"),
    textContent: status.archive ? "Latest night" : "Tonight",
  });

  cuts.hidden = state.has("source") || state.has("view");
  for (const control of named(cuts)) {
    const value = state.getAll(control.name).join(control.name === "filter" ? " " : ",");
    if (control.type === "checkbox") control.checked = value === "true";
    else if (control.tagName === "SELECT")
      choose(control, DEFAULTS[control.name] === value ? "" : value);
    else control.value = control.type === "number" && !Number.isFinite(+value) ? "" : value;
  }
  for (const needsSite of [cuts.min_moon, cuts.sort.querySelector("[value=hours]")])
    needsSite.disabled = !site;
  cuts.max_age.placeholder = state.get("max_age") === "inf" ? "any" : "4";
  showFolded();
  byId("home").href = addressWith({ source: null, view: null, search: null, offset: null });
  byId("shortlist").href = addressWith({ source: null, view: "shortlist" });
  showShortlist();
}

function moonWords({ moonless, mjd, moon_lit: lit }) {
  const changes = moonless.flatMap(([start, end]) => [
    start > mjd[0] + 1e-4 && `sets ${clock(start)}`,
    end < mjd.at(-1) - 1e-4 && `rises ${clock(end)}`,
  ]);
  const course =
    changes.filter(Boolean).join(", ") || `${moonless.length ? "down" : "up"} all night`;
  return `Moon ${Math.round(100 * lit)}% lit, ${course}`;
}

/** Say which night the server took the address to mean, and which filters. */
export function showPlan({ evening, night, as_of_mjd: asOf, filter }) {
  if (!typing) where.night.value = evening;
  if (filter)
    cuts.filter.options[0].text = address().has("filter") ? "The usual" : filterLabel(filter);
  const dusk = mjdOf(evening); // in words, as the picker's order of day and month varies by country
  const year = Math.abs(dusk - nowMjd()) > 30 ? ` ${iso(dusk + 1).slice(0, 4)}` : "";
  let heading = `Night of ${dayRange(dusk, dusk + 1)}${year}`;
  let words = "choose a site to see what is observable";
  if (night) {
    const dark = night.dark ? `dark ${night.dark.map(clock).join("–")} UT` : "never dark";
    const isOver = night.dark && !night.dark_left;
    words = `${dark}${isOver ? ", now over" : ""}; ${moonWords(night)}`;
  } else if (!address().has("night")) heading = `As of ${minute(asOf)}`;
  byId("night").textContent = `${heading}: ${words}`;
}
