// One source's page.

import { html, present } from "./dom.js";
import * as facts from "./facts.js";
import { drawLightCurve } from "./light_curve.js";
import * as plots from "./plots.js";
import { plotly } from "./plotting.js";
import { address, addressWith, ask, nightQuery } from "./state.js";
import { classColour, classLabel, colourName, rankedClasses, surveyName } from "./vocabulary.js";
import { day, dayRange, iso, magRange, percent, signed, trend, whole } from "./words.js";

const panel = (heading, note, ...content) =>
  html(
    "section",
    { class: "panel" },
    html("h2", {}, heading, note && html("small", {}, note)),
    content,
  );

function title({ target, links }) {
  const photometry = `api/photometry?${new URLSearchParams({ id: target.id })}`;
  const others = target.matched_ids.filter((id) => id !== target.id);
  return [
    html(
      "div",
      { class: "title" },
      html(
        "a",
        { id: "back", href: addressWith({ source: null }) },
        address().has("view") ? "‹ Shortlist" : "‹ List",
      ),
      html("h1", { tabindex: -1 }, target.object_id),
      facts.star(target),
      facts.knownAs(target) && html("span", {}, `Known: ${facts.knownAs(target)}`),
      html(
        "p",
        { class: "links" },
        links.map(({ name, url }) =>
          html("a", { href: url, target: "_blank", rel: "noreferrer" }, `${name} ↗`),
        ),
        html("a", { href: photometry, download: "" }, "Photometry (CSV)"),
      ),
    ),
    html(
      "p",
      { class: "position" },
      html("span", {}, surveyName(target.survey)),
      html("span", { class: "copy" }, target.sexagesimal),
      html("span", { class: "copy" }, `${target.ra.toFixed(6)} ${target.dec.toFixed(6)}`),
      others.length > 0 && html("span", {}, `Joined with ${others.join(", ")}`),
    ),
  ];
}

function summary(source) {
  const { target } = source;
  const fact = (heading, content) =>
    html("div", { class: "fact" }, html("h2", {}, heading), content);
  const remarks = facts
    .remarks(target)
    .map(({ words, meaning, doubtful }) =>
      html("p", {}, html("b", { class: doubtful ? "warn" : null }, `${words}. `), meaning),
    );
  return [
    html(
      "div",
      { class: "facts" },
      fact("Class", facts.odds(target)),
      fact("Age, last limit", facts.age(target)),
      fact("Peak", facts.peak(target, source)),
      fact(`Mag ${facts.nightName(source)}`, facts.brightness(target, source)),
      fact("Observable", facts.placing(target, source, false)),
    ),
    html("div", { class: "remarks quiet" }, remarks),
  ];
}

/** Two buttons, of which one is pressed, that set `choices[name]` and redraw. */
function toggle(choices, name, labels, redraw) {
  const buttons = [true, false].map((value, k) => {
    const onclick = () => {
      choices[name] = value;
      for (const button of buttons) button.setAttribute("aria-pressed", button === buttons[k]);
      redraw();
    };
    return html(
      "button",
      { type: "button", "aria-pressed": choices[name] === value, onclick },
      labels[k],
    );
  });
  return html("span", { class: "switch" }, buttons);
}

function lightCurve(source, drawings) {
  const { flux, detected } = source.packet.photometry;
  const negative = flux.some((value, k) => detected[k] && value < 0); // which magnitudes cannot show
  const choices = { inMags: !negative, wholeHistory: false };
  const element = html("div", { class: "plot", id: "light-curve" });
  const redraw = () => drawLightCurve(element, source, choices);
  drawings.push(redraw);
  const key = [
    "▽ 5σ limit",
    source.used && "open: set aside",
    source.model && "line: model",
    source.outlook.length && "dashed: forecast, shaded: its interval",
  ];
  return html(
    "section",
    { class: "panel wide" },
    html(
      "h2",
      {},
      "Light curve",
      toggle(choices, "inMags", ["Mag", "Flux"], redraw),
      toggle(choices, "wholeHistory", ["All", "Episode"], redraw),
    ),
    element,
    html("small", {}, key.filter(Boolean).join(" · "), ". Drag to zoom, double-click to return."),
  );
}

function classTable({ target, packet, night_mjd: night }) {
  const row = (name) => {
    const peak = packet.class_peaks?.find((each) => each.name === name && each.mjd != null);
    return html(
      "tr",
      {},
      html(
        "td",
        {},
        html("span", { class: "dot", style: `background:var(${classColour(name)})` }),
        classLabel(name),
      ),
      html("td", {}, percent(target[`p_${name}`])),
      html("td", {}, peak && day(peak.mjd, night)),
      html("td", { class: "quiet" }, peak && dayRange(peak.mjd_lo, peak.mjd_hi)),
    );
  };
  const headings = ["Class", "Odds", "Peak, if so", "Interval"].map((text) =>
    html("th", { scope: "col" }, text),
  );
  return html(
    "table",
    { class: "numbers" },
    html("tr", {}, headings),
    rankedClasses(target).map(row),
  );
}

function numbers({ packet: latest, target }) {
  // The redshift is the source's. What the latest packet derived from another is not shown.
  const derived = latest.redshift === target.redshift ? latest.peak_abs_mag : null;
  const packet = { ...latest, redshift: target.redshift, peak_abs_mag: derived };
  const redshift = (z) =>
    z.toFixed(4) +
    (target.redshift_err ? ` ± ${target.redshift_err.toFixed(4)}` : "") +
    (target.redshift_origin ? ` (${target.redshift_origin})` : "");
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
    [colourName(packet.survey), "color", (colour) => signed(colour, 2)],
    ["Still rising at the last alert", "p_rising", percent],
    [
      "Peak magnitude",
      "peak_mag_lo",
      (bright) => `${packet.peak_mag.toFixed(1)} (${magRange(bright, packet.peak_mag_hi)})`,
    ],
    ["Temperature", "temperature", () => kelvin("temperature")],
    ["Temperature at peak", "peak_temperature", () => kelvin("peak_temperature")],
    ["Redshift", "redshift", redshift],
    ["Absolute magnitude at peak", "peak_abs_mag", (mag) => signed(mag, 1)],
    ["Milky Way E(B−V)", "ebv", (ebv) => ebv.toFixed(3)],
    ["Nearest catalogued source", "nearest_source_arcsec", (arcsec) => `${arcsec.toFixed(1)}″`],
    ["Its star score", "star_score", (score) => score.toFixed(2)],
    ["Real-bogus score", "real_bogus", (score) => score.toFixed(2)],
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

function stamp(name, rows) {
  const canvas = html("canvas", {
    width: rows[0].length,
    height: rows.length,
    role: "img",
    "aria-label": `${name} image`,
  });
  const pixels = Uint8ClampedArray.from(rows.flat().flatMap((grey) => [grey, grey, grey, 255]));
  canvas.getContext("2d").putImageData(new ImageData(pixels, rows[0].length), 0, 0);
  return html("figure", {}, canvas, html("figcaption", { class: "quiet" }, name));
}

function panels(source, drawings) {
  const plot = (id, drawIn) => {
    const element = html("div", { class: "plot", id });
    drawings.push(() => drawIn(element));
    return element;
  };
  const { cutouts, forecasts, model, night, target, packet } = source;
  const classed = forecasts.filter((forecast) => rankedClasses(forecast).length > 0);
  const dated = forecasts.filter((forecast) => forecast.peak_mjd != null);
  const stamps = ["science", "template", "difference"].map(
    (name) => cutouts?.[name] && stamp(name, cutouts[name]),
  );
  const guess = packet.flags.includes("one_band")
    ? "a guess: there is no colour"
    : "of the fitted black body";
  return html(
    "div",
    { class: "panels" },
    lightCurve(source, drawings),
    night &&
      panel(
        "Airmass",
        `${night.site}, UT`,
        plot("airmass", (element) => plots.airmass(element, source, facts.maxAirmass())),
      ),
    stamps.some(Boolean) &&
      panel(
        "Cutouts",
        `${day(cutouts.mjd)}, not turned to north`,
        html("div", { class: "stamps" }, stamps),
      ),
    target.likeliest_class && panel("Class and peak", null, classTable(source)),
    classed.length > 1 &&
      panel(
        "Class",
        "from alert to alert",
        plot("class-history", (element) => plots.classHistory(element, classed)),
      ),
    dated.length > 1 &&
      panel(
        "Peak date",
        "from alert to alert",
        plot("peak-history", (element) => plots.peakHistory(element, dated)),
      ),
    model &&
      panel(
        "Temperature",
        guess,
        plot("temperature", (element) => plots.temperature(element, source)),
      ),
    numbers(source),
  );
}

export async function sourceView() {
  const query = nightQuery();
  query.set("id", address().get("source"));
  const [source] = await Promise.all([ask("source", query), plotly()]);
  const drawings = [];

  async function refresh() {
    const [latest] = (await ask("targets", query)).targets;
    return latest && latest.alert_id !== source.target.alert_id
      ? "A newer alert has arrived"
      : null;
  }

  return {
    title: source.target.object_id,
    content: present([title(source), summary(source), panels(source, drawings)]),
    plan: source,
    refresh,
    draw: () => Promise.all(drawings.map((draw) => draw())),
  };
}
