// The measurements at the foot of a source's page.

import { html } from "./dom.js";
import * as facts from "./facts.js";
import { colourName } from "./vocabulary.js";
import { day, iso, magRange, percent, signed, trend, whole } from "./words.js";

export function numbers({ packet: latest, target }) {
  // The redshift is the source's. What the latest packet derived from another is not shown.
  const derived = latest.redshift === target.redshift ? latest.peak_abs_mag : null;
  // The row has no peak for a source that is likely no transient.
  const packet = { ...latest, ...target, peak_abs_mag: target.peak_mjd == null ? null : derived };
  const redshift = () =>
    facts.redshift(target) + (target.redshift_origin ? ` (${target.redshift_origin})` : "");
  const kelvin = (name) =>
    `${whole(packet[name])}${packet[`${name}_err`] == null ? "" : ` ± ${whole(packet[`${name}_err`])}`} K`;
  const rows = [
    ["Last alert", "mjd", (mjd) => `${iso(mjd).slice(0, 16)}, MJD ${mjd.toFixed(2)}`],
    [
      "First detection",
      "first_detection_mjd",
      (mjd) => `${iso(mjd).slice(0, 10)}, MJD ${mjd.toFixed(2)}`,
    ],
    ["Detections", "n_detections", (n) => `${whole(n)} of ${whole(packet.n_points)} exposures`],
    ["Latest trend", "rise_rate", trend],
    [
      colourName(packet.survey),
      "color",
      (colour) =>
        signed(colour, 2) + (packet.color_mjd ? ` on ${day(packet.color_mjd, packet.mjd)}` : ""),
    ],
    ["Still rising at the last alert", "p_rising", percent],
    [
      "Peak magnitude",
      "peak_mag_lo",
      (bright) => `${packet.peak_mag.toFixed(1)} (${magRange(bright, packet.peak_mag_hi)})`,
    ],
    ["Temperature", "temperature", () => kelvin("temperature")],
    ["Temperature at the model's maximum", "peak_temperature", () => kelvin("peak_temperature")],
    ["Oddity, from 0 to 1", "oddity", (oddity) => oddity.toFixed(3)],
    ["Redshift", "redshift", redshift],
    ["Host", "host_offset_arcsec", () => facts.host(target)],
    ["Absolute magnitude at peak", "peak_abs_mag", (mag) => signed(mag, 1)],
    ["Milky Way E(B−V)", "ebv", (ebv) => ebv.toFixed(3)],
    ["Nearest catalogued source", "nearest_source_arcsec", (arcsec) => `${arcsec.toFixed(1)}″`],
    ["Its score, 0 galaxy to 1 star", "star_score", (score) => score.toFixed(2)],
    ["Alert's score, 0 bogus to 1 real", "real_bogus", (score) => score.toFixed(2)],
  ];
  const row = ([words, name, text]) =>
    packet[name] != null &&
    html("div", {}, html("dt", {}, words), html("dd", {}, text(packet[name])));
  return html(
    "section",
    { class: "panel across" },
    html("h2", {}, "Measurements"),
    html("dl", {}, rows.map(row)),
  );
}
