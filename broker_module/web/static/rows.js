// The list's table: its headings, and a row for each target.

import { action, html } from "./dom.js";
import * as facts from "./facts.js";
import { lightCurve } from "./sparks.js";
import { address, addressWith, go } from "./state.js";
import { bandColour, bandShape, blueToRed, letter } from "./vocabulary.js";

const SYMBOLS = { circle: "●", square: "■" }; // as sparks.js draws them
const bare = (id) => id.slice(id.indexOf(":") + 1);

function nameCell(target, id) {
  const known = facts.knownAs(target);
  const others = target.matched_ids.filter((other) => other !== id).map(bare);
  const place = [target.redshift != null && `z ${facts.redshift(target)}`, facts.host(target)];
  const lines = [
    others.length > 0 && `also ${others.join(", ")}`,
    known && `Known: ${known}`,
    place.filter(Boolean).join(", "),
  ];
  return [
    html("a", { href: addressWith({ source: id }) }, bare(id)),
    html("small", {}, target.sexagesimal),
    lines.map((line) => line && html("small", {}, line)),
  ];
}

function notesCell(target, gone) {
  const notes = target.remarks.map((remark) =>
    html("span", { class: remark.tone }, facts.remarkWords(remark, target)),
  );
  if (address().get("sort") === "odd" && target.oddity != null)
    notes.unshift(html("span", {}, `Oddity ${target.oddity.toFixed(3)}`));
  return [
    gone && html("small", { class: "why" }, gone),
    notes.length > 0 &&
      html(
        "small",
        {},
        notes.map((note, k) => [k > 0 && " · ", note]),
      ),
  ];
}

/** `id` is the name that it goes by. `gone` says why it no longer belongs here, if so. */
export function row(target, list, { id = target.id, gone } = {}) {
  const cell = (name, label, content) => html("td", { class: name, "data-label": label }, content);
  const ids = target.matched_ids.join(" ");
  return html(
    "tr",
    { "data-id": id, "data-ids": ids, class: gone ? "gone" : null },
    cell("pick", null, facts.star(target)),
    cell("name", null, nameCell(target, id)),
    cell("curve", null, lightCurve(target, list.night_mjd)),
    cell("odds", "Class", facts.odds(target)),
    cell("age", "Age", facts.age(target, list)),
    cell("peak", "Peak, UT", facts.peak(target, list)),
    cell("brightness", `Mag ${facts.nightName(list)}`, facts.brightness(target, list)),
    list.night && cell("placing", "Observable, UT", facts.placing(target, list)),
    cell("notes", null, notesCell(target, gone)),
  );
}

export function headings(list) {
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
    heading("age", "Age", "young"),
    heading("peak", "Peak, UT", "peak"),
    heading("brightness", `Mag ${facts.nightName(list)}`, "mag"),
    list.night && heading("placing", "Observable, UT", "hours"),
    heading("notes", "Notes"),
  );
}
