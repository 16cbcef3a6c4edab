// One source's page.

import { action, html, present, swap } from "./dom.js";
import * as facts from "./facts.js";
import { drawLightCurve } from "./light_curve.js";
import { numbers } from "./numbers.js";
import * as plots from "./plots.js";
import { IS_TOUCHED, plotly } from "./plotting.js";
import { asideWords, pointsTable } from "./points.js";
import { address, addressWith, ask, go } from "./state.js";
import { classColour, classLabel, planQuery, rankedClasses, surveyName } from "./vocabulary.js";
import { day, dayRange, percent } from "./words.js";

const panel = (heading, note, ...content) =>
  html(
    "section",
    { class: "panel" },
    html("h2", {}, heading, note && html("small", {}, note)),
    content,
  );

function sourceQuery() {
  const query = planQuery();
  query.set("id", address().get("source"));
  return query;
}

function title({ target, links }) {
  const photometry = `api/photometry?${sourceQuery()}`;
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
      target.redshift != null && html("span", {}, `z ${facts.redshift(target)}`),
      facts.host(target) && html("span", {}, facts.host(target)),
    ),
  ];
}

function keyFacts(target, plan) {
  const fact = (heading, content) =>
    html("div", { class: "fact" }, html("h2", {}, heading), content);
  return html(
    "div",
    { class: "facts" },
    fact("Class", facts.odds(target)),
    fact("Age", facts.age(target, plan)),
    fact("Peak, UT", facts.peak(target, plan)),
    fact(`Mag ${facts.nightName(plan)}`, facts.brightness(target, plan)),
    fact("Observable, UT", facts.placing(target, plan, false)),
  );
}

function remarks({ target }) {
  const remark = ({ words, meaning, tone }) =>
    html("p", {}, html("b", { class: tone }, `${words}. `), meaning);
  return html("div", { class: "remarks quiet" }, target.remarks.map(remark));
}

function laterAlerts({ later_mjd: later }) {
  return (
    later != null &&
    html(
      "p",
      { class: "notice" },
      `This is what was known by the end of that night. It has later alerts, up to ${day(later)}.`,
      action("Show the latest", () => go({ night: null })),
    )
  );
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
    "▼ 5σ limit",
    source.used && "open symbol: set aside",
    source.model && "line: model",
    source.outlook.length > 0 && "dashed: forecast, shaded: its interval",
  ];
  return html(
    "section",
    { class: "panel wide" },
    html(
      "h2",
      {},
      "Light curve",
      toggle(choices, "inMags", ["Mag", "Flux"], redraw),
      toggle(choices, "wholeHistory", ["All", "Outburst"], redraw),
    ),
    element,
    html(
      "small",
      {},
      key.filter(Boolean).join(" · "),
      IS_TOUCHED ? ". Tap a point to read it." : ". Drag to zoom, double-click to return.",
    ),
    html("p", { id: "set-aside", class: "quiet" }, asideWords(source)),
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
  const headings = ["Class", "Probability", "Peak, if so", "Interval"].map((text) =>
    html("th", { scope: "col" }, text),
  );
  return html(
    "table",
    { class: "numbers" },
    html("tr", {}, headings),
    rankedClasses(target).map(row),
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
      target.peak_mjd != null &&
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
    pointsTable(source),
  );
}

export async function sourceView() {
  const query = sourceQuery();
  const [source] = await Promise.all([ask("source", query), plotly()]);
  const drawings = [];
  let summary = keyFacts(source.target, source);

  /** Ages and hours move on with the clock. Anything newer waits to be asked for. */
  async function refresh() {
    const fresh = await ask("targets", query);
    const [latest] = fresh.targets;
    if (!latest) return "This source is no longer on the server";
    if (latest.alert_id !== source.target.alert_id) return "A newer alert has arrived";
    if (fresh.evening !== source.evening) return "A new night has begun";
    const current = keyFacts(latest, fresh);
    if (!current.isEqualNode(summary)) {
      swap(summary, current);
      summary = current;
    }
    return null;
  }

  return {
    title: source.target.object_id,
    content: present([
      title(source),
      laterAlerts(source),
      summary,
      remarks(source),
      panels(source, drawings),
    ]),
    plan: source,
    refresh,
    draw: () => Promise.all(drawings.map((draw) => draw())),
  };
}
