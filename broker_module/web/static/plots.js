// A source's plots, drawn by Plotly, which is only loaded when the first is wanted.

import { html } from "./dom.js";
import { CLASSES, bandColour, bandName, bandShape, classColour, clock, isVariable, iso, letter, nowMjd } from "./words.js";

const AB_ZERO_POINT = 31.4; // the magnitude of 1 nJy
const MIN_SNR = 3; // below which a flux is drawn as a limit among magnitudes
const DAY = 86_400_000;
const DATE_TICKS = [
  { dtickrange: [null, DAY - 1], value: "%H:%M\n%-d %b" },
  { dtickrange: [DAY, 27 * DAY], value: "%-d %b\n%Y" },
];
const magOf = (flux) => (flux > 0 ? AB_ZERO_POINT - 2.5 * Math.log10(flux) : null);
const fluxOf = (mag) => 10 ** (0.4 * (AB_ZERO_POINT - mag));
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const faded = (name, opacity) => {
  const hex = colour(name).slice(1);
  const full = hex.length === 3 ? hex.replace(/./g, "$&$&") : hex;
  return `rgba(${full.match(/../g).map((pair) => parseInt(pair, 16))},${opacity})`;
};
// Plotly reads tags and templates in its labels.
const label = (band) => bandName(band).replace(/[<>&%{}]/g, "_");

const blueToRed = (a, b) => "ubgcvwroizy".indexOf(letter(a)) - "ubgcvwroizy".indexOf(letter(b)) || a.localeCompare(b);

let loading;
export const plotly = () =>
  (loading ??= new Promise((resolve, reject) => {
    const onerror = () => ((loading = null), reject(new Error("The plotting library could not be loaded.")));
    document.head.append(html("script", { src: "plotly.js", onload: resolve, onerror }));
  }));

function draw(element, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--quiet"), automargin: true };
  const touch = matchMedia("(pointer: coarse)").matches; // where a drag must scroll the page
  return Plotly.react(
    element,
    traces,
    {
      font: { family: "system-ui, sans-serif", size: 11, color: colour("--quiet") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 44, r: 8, t: 6, b: 30 },
      hovermode: "closest",
      hoverlabel: { bgcolor: colour("--panel"), bordercolor: colour("--line"), font: { color: colour("--text") } },
      dragmode: touch ? false : "zoom",
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0 },
      xaxis: { ...axis, type: "date", tickformatstops: DATE_TICKS, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...layout,
    },
    { responsive: true, displayModeBar: false, showTips: false },
  );
}

const upright = (mjd, name, dash = "dot") => ({ type: "line", yref: "paper", x0: iso(mjd), x1: iso(mjd), y0: 0, y1: 1, line: { color: colour(name), width: 1, dash } });
const shade = (start, end, fillcolor) => ({ type: "rect", yref: "paper", x0: iso(start), x1: iso(end), y0: 0, y1: 1, fillcolor, line: { width: 0 }, layer: "below" });
const caption = (mjd, text, y) => ({ x: iso(mjd), y, yref: "paper", yanchor: y ? "top" : "bottom", xanchor: "left", text, showarrow: false });
const ribbon = (x, low, high, fillcolor, more) => ({
  x: [...x, ...x.toReversed()], y: [...low, ...high.toReversed()],
  mode: "none", fill: "toself", fillcolor, hoverinfo: "skip", showlegend: false, ...more,
});

function measurements({ packet, used }, inMags) {
  const columns = packet.photometry;
  return columns.mjd.map((mjd, k) => {
    const [flux, error, listedAsLimit] = [columns.flux[k], columns.flux_err[k], columns.kind[k] === "limit"];
    const isLimit = listedAsLimit || (inMags && Math.abs(flux) < MIN_SNR * error);
    const level = isLimit && !listedAsLimit ? 5 * error : flux;
    const [y, spread] = inMags ? [magOf(level), (1.0857 * error) / Math.abs(flux)] : [level / 1000, error / 1000];
    const aside = used ? !used[k] : false;
    const reading = isLimit ? `${inMags ? "fainter than" : "under"} ${y?.toFixed(2)}` : `${y?.toFixed(2)} ± ${spread.toFixed(2)}`;
    const text = `${label(columns.band[k])} ${reading}${inMags ? "" : " µJy"}<br>${iso(mjd).slice(0, 16)} UT, MJD ${mjd.toFixed(3)}<br>${columns.kind[k]}${aside ? ", set aside" : ""}`;
    return { mjd, band: columns.band[k], y, spread, isLimit, aside, text, detected: columns.detected[k] };
  }).filter((point) => point.y != null);
}

function bandTraces(band, points, source, inMags) {
  const color = colour(bandColour(band));
  const shared = { legendgroup: band, name: label(band), showlegend: false };
  const scaled = (flux) => (inMags ? magOf(flux) : flux / 1000);
  const dots = (own, marker, more) => ({
    ...shared, mode: "markers", x: own.map((point) => iso(point.mjd)), y: own.map((point) => point.y),
    text: own.map((point) => point.text), hoverinfo: "text", marker: { color, size: 7, ...marker }, ...more,
  });
  const [limits, measured] = [true, false].map((wanted) => points.filter((point) => point.isLimit === wanted));
  const outline = band.startsWith("lsst") ? { line: { width: 1, color: colour("--text") } } : {};
  const traces = [dots(limits, { symbol: "triangle-down-open", opacity: 0.55 })];
  for (const aside of [true, false]) {
    const own = measured.filter((point) => point.aside === aside);
    const error_y = { array: own.map((point) => point.spread), color: faded(bandColour(band), aside ? 0.35 : 0.8), thickness: 1, width: 0 };
    traces.push(dots(own, aside ? { symbol: `${bandShape(band)}-open` } : { symbol: bandShape(band), ...outline }, { error_y }));
  }
  const unit = inMags ? "" : " µJy";
  const fitted = source.model?.bands.find((curve) => curve.band === band);
  if (fitted) {
    const hovertemplate = `${label(band)} model %{y:.2f}${unit}<br>%{x|%e %b %Y}<extra></extra>`;
    traces.push({ ...shared, mode: "lines", x: source.model.mjd.map(iso), y: fitted.flux.map(scaled), line: { color, width: 1.3 }, hovertemplate });
  }
  const ahead = source.outlook.find((curve) => curve.band === band);
  if (ahead) {
    const x = ahead.mjd.map(iso);
    const [y, bright, faint] = [ahead.mag, ahead.mag_lo, ahead.mag_hi].map((mags) => mags.map((mag) => scaled(fluxOf(mag))));
    const text = y.map((level, k) => `${label(band)} forecast ${level.toFixed(2)}${unit} (${bright[k].toFixed(2)} to ${faint[k].toFixed(2)})<br>${x[k].slice(0, 10)}`);
    const chosen = source.target.night_band ?? band; // more than two intervals would hide one another
    const shaded = band === chosen || band === chosen.replace(/.$/, chosen.endsWith("g") ? "r" : "g");
    if (shaded) traces.unshift(ribbon(x, bright, faint, faded(bandColour(band), 0.15), { legendgroup: band }));
    traces.push({ ...shared, mode: "lines", x, y, text, hoverinfo: "text", line: { color, width: shaded ? 1.8 : 0.9, dash: "dash" } });
  }
  const key = { ...shared, showlegend: true, mode: "markers", x: [null], y: [null], marker: { color, size: 8, symbol: bandShape(band), ...outline } };
  return [...traces, key];
}

export function lightCurve(element, source, { inMags, wholeHistory }) {
  const { packet, target, night_mjd: night } = source;
  const points = measurements(source, inMags);
  const first = wholeHistory ? null : packet.first_detection_mjd;
  const start = first ? first - 12 : (packet.photometry.mjd[0] ?? packet.mjd) - 3;
  const near = night > packet.mjd - 2 && night < packet.mjd + 31;
  const end = Math.max(packet.mjd + 3, near ? night + 2 : 0, ...source.outlook.map((curve) => curve.mjd.at(-1)));
  const shown = points.filter((point) => point.mjd >= start);
  const bands = [...new Set([...shown.map((point) => point.band), target.night_band].filter(Boolean))].sort(blueToRed);
  const traces = bands.flatMap((band) => bandTraces(band, points.filter((point) => point.band === band), source, inMags));

  // The axis fits the detections and the forecast: a model or a limit may run far off it.
  const ahead = source.outlook.filter((curve) => bands.includes(curve.band)).flatMap((curve) => curve.mag);
  const telling = shown.filter((point) => !point.isLimit && (point.detected || !point.aside));
  const levels = [...(telling.length ? telling : shown).map((point) => point.y), ...ahead.map((mag) => (inMags ? mag : fluxOf(mag) / 1000))];
  if (inMags && packet.last_limit_mag != null) levels.push(packet.last_limit_mag);
  const [low, high] = [Math.min, Math.max].map((pick) => levels.reduce((a, b) => pick(a, b), inMags ? (levels[0] ?? 20) : 0));
  const range = inMags ? [high + 0.6, low - 0.5] : [low - 0.08 * (high - low), high + 0.15 * (high - low)];

  const [shapes, annotations] = [[], []];
  if (packet.peak_mjd != null && !isVariable(packet)) {
    shapes.push(shade(packet.peak_mjd_lo, packet.peak_mjd_hi, faded("--quiet", 0.12)), upright(packet.peak_mjd, "--quiet"));
    if (packet.peak_mjd > start && packet.peak_mjd < end) annotations.push(caption(packet.peak_mjd, "peak", 1));
  }
  if (near) {
    shapes.push(upright(night, "--accent", "solid"));
    annotations.push({ ...caption(night, "the night", 0), font: { color: colour("--accent") } });
  }
  const yaxis = { range, title: { text: inMags ? "AB magnitude" : "Difference flux, µJy" } };
  return draw(element, traces, { showlegend: true, shapes, annotations, xaxis: { range: [iso(start), iso(end)] }, yaxis });
}

export function temperature(element, { model, packet }) {
  const traces = [{ x: model.mjd.map(iso), y: model.temperature, mode: "lines", line: { color: colour("--quiet"), width: 1.5 }, hovertemplate: "%{y:,.0f} K<br>%{x|%e %b %Y}<extra></extra>" }];
  if (packet.temperature != null) {
    traces.push({
      x: [iso(packet.temperature_mjd ?? packet.mjd)], y: [packet.temperature], mode: "markers", marker: { color: colour("--accent"), size: 7 },
      error_y: { array: [packet.temperature_err ?? 0], color: colour("--accent"), thickness: 1, width: 0 }, hovertemplate: "%{y:,.0f} K at the last colour<extra></extra>",
    });
  }
  return draw(element, traces, { xaxis: { nticks: 5 }, yaxis: { rangemode: "tozero", title: { text: "K" } } });
}

export function classHistory(element, forecasts) {
  const x = forecasts.map(({ mjd }) => iso(mjd));
  const traces = Object.entries(CLASSES)
    .filter(([name]) => forecasts.some((forecast) => forecast[`p_${name}`] >= 0.05))
    .map(([name, words]) => ({
      x, y: forecasts.map((forecast) => forecast[`p_${name}`]), name: words, mode: "lines+markers",
      marker: { size: 4 }, line: { color: colour(classColour(name)), width: 1.8 }, hovertemplate: "%{y:.0%}",
    }));
  return draw(element, traces, { showlegend: true, hovermode: "x unified", xaxis: { nticks: 5 }, yaxis: { range: [-0.03, 1.03], tickformat: ".0%" } });
}

export function peakHistory(element, forecasts) {
  const column = (name) => forecasts.map((forecast) => iso(forecast[name]));
  const [x, y, early, late] = ["mjd", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi"].map(column);
  const text = x.map((date, k) => `Alert of ${date.slice(0, 16)}<br>Peak ${y[k].slice(0, 10)} (${early[k].slice(5, 10)} to ${late[k].slice(5, 10)})`);
  const median = { x, y, text, hoverinfo: "text", mode: "lines+markers", marker: { size: 4 }, line: { color: colour("--accent"), width: 1.8 } };
  return draw(element, [ribbon(x, early, late, faded("--accent", 0.18)), median], { xaxis: { nticks: 5 }, yaxis: { type: "date", tickformat: "%e %b", nticks: 6 } });
}

export function airmass(element, { night, target }, limit) {
  const x = night.mjd.map(iso);
  const moon = night.moon_altitude.map((degrees) => (degrees > 0 ? 1 / Math.sin((degrees * Math.PI) / 180) : null));
  const line = (name, y, style) => ({ x, y, name, text: night.mjd.map(clock), mode: "lines", line: style, hovertemplate: `${name} at airmass %{y:.2f}, %{text} UT<extra></extra>` });
  const shapes = [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line: { color: colour("--quiet"), width: 1, dash: "dot" } }];
  if (night.dark) shapes.push(shade(...night.dark, colour("--dark-sky")));
  if (nowMjd() > night.mjd[0] && nowMjd() < night.mjd.at(-1)) shapes.push(upright(nowMjd(), "--warn", "solid"));
  const traces = [line("Source", target.airmass, { color: colour("--accent"), width: 2.2 }), line("Moon", moon, { color: colour("--moon"), width: 1.3, dash: "dash" })];
  return draw(element, traces, { showlegend: true, shapes, xaxis: { range: [x[0], x.at(-1)], nticks: 7 }, yaxis: { range: [Math.max(3, limit + 0.3), 0.95] } });
}
