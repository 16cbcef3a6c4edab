// What is said of a target, in a row of the list and at the top of its own page.

import { html } from "./dom.js";
import { track } from "./sparks.js";
import { address, changeShortlist, shortlist } from "./state.js";
import { classColour, classLabel, letter, rankedClasses } from "./vocabulary.js";
import { day, dayRange, iso, magRange, mjdOf, nowMjd, percent, span, trend } from "./words.js";

const NEAR_THE_MOON = 30; // degrees
const CLOCKS_AGREE = 0.01; // days, between the browser's and the server's
const value = (strong, rest) =>
  html("span", { class: "value" }, html("b", {}, strong), rest && ` ${rest}`);
const small = (text, attributes = {}) => html("small", attributes, text);

export const maxAirmass = () => Number(address().get("max_airmass") ?? 2);

const isUnderWay = ({ night }) =>
  night && night.mjd[0] - 0.5 < nowMjd() && nowMjd() < night.mjd.at(-1);

export const nightName = (plan) =>
  Math.abs(plan.as_of_mjd - nowMjd()) < 0.5 && (!address().has("night") || isUnderWay(plan))
    ? "tonight"
    : "that night";

function showStar(button) {
  const isOn = JSON.parse(button.dataset.ids).some((id) => shortlist().includes(id));
  button.setAttribute("aria-pressed", isOn);
  button.textContent = isOn ? "★" : "☆";
}

// Another tab may change the shortlist too.
addEventListener("storage", () => document.querySelectorAll("button.star").forEach(showStar));

export function star(target) {
  const button = html("button", {
    type: "button",
    class: "star",
    "aria-label": `Shortlist ${target.object_id}`,
    "data-ids": JSON.stringify(target.matched_ids),
    title: "Shortlist",
    // It does what it shows, even if this tab has missed a change.
    onclick: () =>
      changeShortlist(target.matched_ids, button.ariaPressed === "true" ? [] : [target.id]),
  });
  showStar(button);
  return button;
}

/** Its name and class in the catalogue, or the class that an alert gave. */
export const knownAs = (target) =>
  [target.catalogue_name, target.catalogue_class ?? target.known_class].filter(Boolean).join(" · ");

export function odds(target) {
  if (!target.likeliest_class) return small("No forecast");
  const [first, second] = rankedClasses(target);
  const p = (name) => target[`p_${name}`];
  const title = rankedClasses(target)
    .map((name) => `${classLabel(name)} ${percent(p(name))}`)
    .join(", ");
  const share = (name) =>
    p(name) >= 0.01 &&
    html("span", { style: `flex:${p(name)};background:var(${classColour(name)})` });
  return [
    value(classLabel(first), percent(p(first))),
    html(
      "span",
      { class: "bar", title, role: "img", "aria-label": title },
      rankedClasses(target).map(share),
    ),
    p(second) >= 0.005 && small(`${classLabel(second)} ${percent(p(second))}`),
  ];
}

/** The age is that in the middle of the night or, once that has passed tonight, the present one. */
export function age(target, plan) {
  const isNow = Math.abs(plan.as_of_mjd - nowMjd()) < CLOCKS_AGREE;
  const days = target.age + (isNow ? Math.max(0, plan.as_of_mjd - plan.night_mjd) : 0);
  const gap = target.first_detection_mjd - target.last_limit_mjd;
  const limit =
    target.last_limit_mag != null &&
    `unseen (>${target.last_limit_mag.toFixed(1)}) ${span(gap)} earlier`;
  const last =
    isNow && target.days_since_alert >= 0
      ? `${span(target.days_since_alert)} ago`
      : `${day(target.mjd, plan.night_mjd)} ${iso(target.mjd).slice(11, 16)}`;
  return [
    target.age != null &&
      (days > 0 ? value(span(days), "since first seen") : value("New", nightName(plan))),
    target.age != null && small(limit || "no earlier limit"),
    small(`last alert ${last}`),
  ];
}

/** The date is UT's. It is placed against the night, whose own date is the local evening's. */
export function peak(target, plan) {
  if (target.peak_mjd == null) {
    const isVariable = target.remarks.some(({ name }) => name === "variable");
    return [
      small(isVariable ? "None: likely no transient" : "No forecast"),
      target.rise_rate != null && small(`${trend(target.rise_rate)} when last seen`),
    ];
  }
  const days = Math.round(Math.abs(target.days_to_peak));
  const side = target.days_to_peak > 0 ? "after" : "before";
  const range = target.peak_mjd_lo != null && dayRange(target.peak_mjd_lo, target.peak_mjd_hi);
  return [
    value(
      day(target.peak_mjd, plan.night_mjd),
      target.peak_mag != null && `at ${target.peak_mag.toFixed(1)}`,
    ),
    small(days ? `${days} d ${side} ${nightName(plan)}` : nightName(plan)),
    range && small(range.startsWith("unsure") ? range : `likely ${range}`),
  ];
}

export function brightness(target, plan) {
  if (target.night_mag == null) return small("No magnitude");
  const mag = value(target.night_mag.toFixed(1), letter(target.night_band));
  if (target.night_mag_is !== "forecast") {
    return [mag, small("as last seen", { class: "warn" }), small("no forecast")];
  }
  const until = target.last_night && day(mjdOf(target.last_night), plan.night_mjd);
  return [
    mag,
    small(`likely ${magRange(target.night_mag_lo, target.night_mag_hi)}`),
    until
      ? small(`in reach ${target.outlasts_forecast ? "past" : "to"} ${until}`)
      : target.mag != null && small(`last seen ${target.mag.toFixed(1)} ${letter(target.band)}`),
  ];
}

export function placing(target, plan, drawn = true) {
  const { night } = plan;
  if (!night) return small("Choose a site");
  const isLit = target.moon_is_up && night.moon_lit > 0.15;
  const moon =
    target.moon_is_up != null &&
    html(
      "span",
      { class: isLit && target.moon_distance < NEAR_THE_MOON ? "warn" : null },
      target.moon_is_up ? `Moon ${target.moon_distance.toFixed(0)}° away` : "Moon down then",
    );
  const hasBegun = night.dark && night.dark_left?.[0] !== night.dark[0];
  let best = "not up in the dark";
  if (target.best_time)
    best = `best ${target.best_time.slice(-5)}, airmass ${target.best_airmass.toFixed(2)}`;
  else if (!night.dark_left) best = night.dark ? "the dark is over" : "never dark";
  else if (hasBegun) best = "not up again in the dark";
  return [
    html(
      "span",
      { class: "value" },
      html("b", { class: target.hours ? null : "warn" }, `${target.hours.toFixed(1)} h`),
      hasBegun ? " left to observe" : " to observe",
    ),
    drawn && track(target.airmass, night, maxAirmass()),
    small(best),
    moon && small(moon),
  ];
}

/** A remark's few words, with the number or the reason that goes with them. */
export function remarkWords(remark, target) {
  if (remark.tone !== "interest") return remark.words;
  const probability = target[`p_${remark.name}`];
  if (probability != null) return `${remark.words} (${percent(probability)})`;
  return target.oddity_reason ? `${remark.words}: ${target.oddity_reason}` : remark.words;
}

export function redshift({ redshift: z, redshift_err: error }) {
  return error ? `${z.toFixed(3)} ± ${error.toFixed(error < 0.001 ? 4 : 3)}` : z.toFixed(4);
}

export function host({ host_name: name, host_offset_arcsec: arcsec }) {
  return arcsec != null && `${arcsec.toFixed(1)}″ from ${name ?? "its host"}`;
}
