// What is said of a target, in a row of the list and at the top of its own page.

import { html } from "./dom.js";
import { track } from "./sparks.js";
import { address, changeShortlist, shortlist } from "./state.js";
import { classColour, classLabel, isVariable, letter, rankedClasses } from "./vocabulary.js";
import {
  day,
  dayRange,
  FLAGS,
  magRange,
  mjdOf,
  nowMjd,
  percent,
  STATUSES,
  span,
  trend,
} from "./words.js";

const NEAR_THE_MOON = 30; // degrees
const PRIVATE = ["Private", "It rests on photometry that is not public.", true];
const value = (strong, rest) =>
  html("span", { class: "value" }, html("b", {}, strong), rest && ` ${rest}`);
const small = (text, attributes = {}) => html("small", attributes, text);

export const maxAirmass = () => Number(address().get("max_airmass") ?? 2);

export const nightName = (plan) =>
  !address().has("night") && Math.abs(plan.as_of_mjd - nowMjd()) < 0.5 ? "tonight" : "that night";

export function star(target) {
  const isOn = () => target.matched_ids.some((id) => shortlist().includes(id));
  const button = html("button", {
    type: "button",
    class: "star",
    "aria-label": `Shortlist ${target.object_id}`,
    title: "Shortlist",
  });
  const show = () => {
    button.setAttribute("aria-pressed", isOn());
    button.textContent = isOn() ? "★" : "☆";
  };
  button.addEventListener("click", () => {
    changeShortlist(target.matched_ids, isOn() ? [] : [target.id]);
    show();
  });
  show();
  return button;
}

/** Its name and class in the catalogue, or the class that an alert gave. */
export const knownAs = (target) =>
  [target.catalogue_name, target.catalogue_class ?? target.known_class].filter(Boolean).join(" · ");

export function odds(target) {
  if (!target.likeliest_class)
    return small(STATUSES[target.status] ? "No fit" : "No class forecast");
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

export function age(target) {
  const gap = target.first_detection_mjd - target.last_limit_mjd;
  const limit =
    target.last_limit_mag != null && `>${target.last_limit_mag.toFixed(1)}, ${span(gap)} before`;
  return [
    target.age != null &&
      (target.age > 0
        ? value(span(target.age), "old")
        : value(target.age > -1 ? "New" : "Not yet seen")),
    target.age != null &&
      small(limit || "no earlier limit", {
        title: "The last non-detection before the first detection",
      }),
    small(
      `last alert ${span(Math.abs(target.days_since_alert))} ${target.days_since_alert < 0 ? "later" : "ago"}`,
    ),
  ];
}

export function peak(target, plan) {
  if (target.peak_mjd == null) {
    return [small("No forecast"), target.rise_rate != null && small(trend(target.rise_rate))];
  }
  if (isVariable(target)) return small("None: likely variable");
  const days = Math.floor(target.peak_mjd) - Math.floor(plan.night_mjd); // as the calendar counts
  const isNow = days === 0 || Math.abs(target.days_to_peak) <= 0.5;
  const when = isNow ? nightName(plan) : days > 0 ? `in ${days} d` : `${-days} d ago`;
  const far = Math.abs(days) > 150;
  return [
    value(day(target.peak_mjd, plan.night_mjd), !far && when),
    target.peak_mjd_lo != null &&
      small(dayRange(target.peak_mjd_lo, target.peak_mjd_hi), { title: "68% interval" }),
    target.peak_mag != null && small(`at ${target.peak_mag.toFixed(1)} mag`),
  ];
}

export function brightness(target, plan) {
  if (target.night_mag == null) return small("No magnitude");
  const mag = value(target.night_mag.toFixed(1), letter(target.night_band));
  if (target.night_mag_is !== "forecast") {
    return [mag, small("as last seen", { class: "warn", title: "No forecast reaches this night" })];
  }
  const until = target.last_night && day(mjdOf(target.last_night), plan.night_mjd);
  return [
    mag,
    small(magRange(target.night_mag_lo, target.night_mag_hi), { title: "68% interval" }),
    until
      ? small(`in reach to ${until}${target.outlasts_forecast ? "+" : ""}`, {
          title: "The last night brighter than your limit; + if the forecast ends first",
        })
      : target.mag != null && small(`last seen ${target.mag.toFixed(1)} ${letter(target.band)}`),
  ];
}

export function placing(target, plan, drawn = true) {
  if (!plan.night) return small("Choose a site");
  const moonIsUp =
    plan.night.moon_altitude.some((altitude) => altitude > 0) && plan.night.moon_lit > 0.15;
  const moon = small(`Moon ${target.moon_distance.toFixed(0)}°`, {
    class: moonIsUp && target.moon_distance < NEAR_THE_MOON ? "warn" : null,
  });
  const best =
    target.best_time && `best ${target.best_time.slice(-5)} at X ${target.best_airmass.toFixed(2)}`;
  return [
    html(
      "span",
      { class: "value" },
      html("b", { class: target.hours ? null : "warn" }, `${target.hours.toFixed(1)} h`),
      " ",
      moon,
    ),
    drawn && track(target.airmass, plan.night, maxAirmass()),
    small(best || (plan.night.dark ? "not up in the dark" : "never dark"), {
      title: "When it is highest in the dark (UT), and its airmass then",
    }),
  ];
}

/** Its status and flags as {words, meaning, doubtful}, the doubts first. */
export function remarks(target) {
  const status = STATUSES[target.status]
    ? [[...STATUSES[target.status], target.status !== "too_few_points"]]
    : [];
  const known = Object.keys(FLAGS)
    .filter((flag) => target.flags.includes(flag))
    .map((flag) => FLAGS[flag]);
  const others = target.flags
    .filter((flag) => !Object.hasOwn(FLAGS, flag))
    .map((flag) => [flag, "", false]);
  const implied = ([words]) =>
    target.status === "too_few_points" && words === FLAGS.few_detections[0];
  return [...(target.public ? [] : [PRIVATE]), ...status, ...known, ...others]
    .filter((remark) => !implied(remark))
    .map(([words, meaning, doubtful]) => ({ words, meaning, doubtful }));
}
