// The header and the cuts. A control's name is its parameter in the address.

import { action, byId, html, present } from "./dom.js";
import { address, addressWith, go, listQuery, shortlist, withoutCuts } from "./state.js";
import { classLabel, classNames, vocabulary } from "./vocabulary.js";
import {
  clock,
  counted,
  day,
  dayRange,
  FILTERS,
  iso,
  mjdOf,
  nowMjd,
  SECONDS_A_DAY,
  span,
} from "./words.js";

const OTHER_SITE = "coordinates";
const QUIET_SECONDS = 15 * 60;
const TYPING_MILLISECONDS = 450;
const where = byId("where");
const cuts = byId("cuts");
// What a menu shows when the address says nothing.
const DEFAULTS = { sort: "peak", band: vocabulary.default_band, twilight: "18" };
const named = (form) => [...form.elements].filter((control) => control.name);

function choose(select, value) {
  if (![...select.options].some((option) => option.value === value))
    select.add(new Option(value, value));
  select.value = value;
}

function setSite(site) {
  localStorage.setItem("rainbow-site", site);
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
  const filters = new Set(["rising:100 young", ...status.filters, "all"]);
  offer(
    cuts.filter,
    [...filters].map((name) => [name, FILTERS[name] ?? name]),
  );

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
  let typing; // a date is complete, and changes, after each digit
  where.night.addEventListener("change", () => {
    clearTimeout(typing);
    typing = setTimeout(
      () => where.night.validity.valid && go({ night: where.night.value || null }),
      TYPING_MILLISECONDS,
    );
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
    go({
      [control.name]:
        control.name === "filter" && !status.filters.includes(value)
          ? value.split(" ")
          : value || null,
    });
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
}

function showShortlist() {
  byId("shortlist").querySelector("b").textContent = shortlist().length || "";
}

/** Make every control say what the address does. */
export function showControls(status) {
  const state = address();
  const site = state.get("site") ?? "";
  const isNamed = !site || Object.hasOwn(status.sites, site);
  where.site.value = isNamed ? site : OTHER_SITE;
  Object.assign(byId("coordinates"), { hidden: isNamed, value: isNamed ? "" : site });
  Object.assign(byId("tonight"), {
    hidden: !state.has("night"),
    textContent: status.archive ? "All nights" : "Tonight",
  });

  cuts.hidden = state.has("source") || state.has("view");
  for (const control of named(cuts)) {
    const value =
      control.name === "filter"
        ? listQuery().getAll("filter").join(" ")
        : state.getAll(control.name).join(",");
    if (control.type === "checkbox") control.checked = value === "true";
    else if (control.tagName === "SELECT")
      choose(control, DEFAULTS[control.name] === value ? "" : value);
    else control.value = value === "inf" ? "" : value;
  }
  for (const needsSite of [cuts.min_moon, cuts.sort.querySelector("[value=hours]")])
    needsSite.disabled = !site;
  const finer = named(cuts).filter(
    (control) => byId("finer").contains(control) && state.has(control.name),
  );
  byId("more").textContent = finer.length ? `More cuts (${finer.length})` : "More cuts";
  byId("home").href = addressWith({ source: null, view: null, search: null, offset: null });
  byId("shortlist").href = addressWith({ source: null, view: "shortlist" });
  showShortlist();
}

export function showNight({ evening, night }) {
  if (document.activeElement !== where.night) where.night.value = evening;
  const dusk = mjdOf(evening); // in words, as the picker's order of day and month varies by country
  const year = Math.abs(dusk - nowMjd()) > 30 ? ` ${iso(dusk + 1).slice(0, 4)}` : "";
  const dates = dayRange(dusk, dusk + 1) + year;
  let words = "choose a site to see what is observable";
  if (night) {
    const dark = night.dark ? `dark ${night.dark.map(clock).join("–")} UT` : "never dark";
    const up = night.moon_altitude.map((altitude) => altitude > 0);
    const change = up.findIndex((isUp) => isUp !== up[0]);
    let moon = up[0] ? "up all night" : "down all night";
    if (change > 0) {
      const [before, after] = night.moon_altitude.slice(change - 1);
      const crossing =
        night.mjd[change - 1] + (before / (before - after)) * (night.mjd[1] - night.mjd[0]);
      moon = `${up[0] ? "sets" : "rises"} ${clock(crossing)}`;
    }
    words = `${dark}; Moon ${Math.round(100 * night.moon_lit)}%, ${moon}`;
  }
  byId("night").textContent = `Night of ${dates}: ${words}`;
}

/** What an observer must know before trusting the list. `lost` says why the server is silent. */
export function showNotices(status, lost) {
  const notice = (trouble, ...content) =>
    html("p", { class: trouble ? "notice trouble" : "notice" }, content);
  const newest = status.newest_mjd && day(status.newest_mjd);
  const nights = Object.entries(status.busiest_nights).map(([night, count]) =>
    action(day(mjdOf(night)), () => go({ night }), counted(count, "source")),
  );
  const quiet =
    status.topic &&
    !status.archive &&
    status.n_sources > 0 &&
    Math.max(status.quiet_seconds / SECONDS_A_DAY, nowMjd() - status.newest_mjd - 1);
  const lastNight = () => go({ night: iso(status.newest_mjd).slice(0, 10) });
  const notices = present([
    lost && notice(true, `${lost} What is shown may be out of date.`),
    status.trouble && notice(true, `The stream is stalled: ${status.trouble}`),
    !status.trouble &&
      quiet * SECONDS_A_DAY > QUIET_SECONDS &&
      notice(
        quiet > 1,
        `The stream is quiet: the newest alert is ${span(nowMjd() - status.newest_mjd)} old. `,
        quiet > 1
          ? "If the surveys are observing, check the worker."
          : "That is usual by day and in bad weather.",
        quiet > 3 && action(`See ${newest}`, lastNight),
      ),
    status.simulated &&
      notice(false, "These sources are simulated. Do not point a telescope at them."),
    status.archive &&
      notice(
        false,
        `Not tonight's sky: these alerts end on ${newest}. `,
        nights.length > 1 && ["Their busiest nights:", nights],
      ),
    !status.archive &&
      Math.abs(status.as_of_mjd - nowMjd()) > 1 &&
      notice(
        false,
        `Not tonight's sky: this is what was known at ${iso(status.as_of_mjd).slice(0, 16)} UT.`,
      ),
    status.n_private > 0 &&
      notice(false, "Sources marked Private rest on private photometry. Do not pass them on."),
  ]);
  const box = byId("notices");
  if (box.textContent !== notices.map((each) => each.textContent).join(""))
    box.replaceChildren(...notices);
}
