// A source's photometry, with its model and forecast.

import { caption, colour, draw, faded, labelTaps, ribbon, shade, upright } from "./plotting.js";
import { fluxOf, magOf, measurements } from "./points.js";
import {
  bandColour,
  bandName,
  bandShape,
  blueToRed,
  isOutlined,
  shadedBands,
} from "./vocabulary.js";
import { iso } from "./words.js";

// Plotly reads tags and templates in its labels.
const label = (band) => bandName(band).replace(/[<>&%{}]/g, "_");
const tip = ({ band, reading, mjd, kind, aside }) =>
  `${label(band)}<br>${reading}<br>${iso(mjd).slice(0, 16)} UT<br>MJD ${mjd.toFixed(3)}<br>` +
  (aside ? `${kind}, set aside:<br>${aside}` : kind);

function bandTraces(band, points, source, inMags) {
  const color = colour(bandColour(band));
  const shared = { legendgroup: band, name: label(band), showlegend: false };
  const scaled = (flux) => (inMags ? magOf(flux) : flux / 1000);
  const dots = (own, marker, more) => ({
    ...shared,
    mode: "markers",
    x: own.map((point) => iso(point.mjd)),
    y: own.map((point) => point.y),
    text: own.map(tip),
    hoverinfo: "text",
    marker: { color, size: 7, ...marker },
    ...more,
  });
  const [limits, measured] = [true, false].map((wanted) =>
    points.filter((point) => point.isLimit === wanted),
  );
  const outline = isOutlined(band) ? { line: { width: 1, color: colour("--text") } } : {};
  const traces = [];
  for (const aside of [true, false]) {
    const isOwn = (point) => Boolean(point.aside) === aside;
    const symbol = aside ? "triangle-down-open" : "triangle-down";
    traces.push(dots(limits.filter(isOwn), { symbol, opacity: aside ? 0.8 : 0.45 }));
    const own = measured.filter(isOwn);
    const error_y = {
      array: own.map((point) => point.spread),
      color: faded(bandColour(band), aside ? 0.35 : 0.8),
      thickness: 1,
      width: 0,
    };
    traces.push(
      dots(
        own,
        aside ? { symbol: `${bandShape(band)}-open` } : { symbol: bandShape(band), ...outline },
        { error_y },
      ),
    );
  }
  const unit = inMags ? "" : " µJy";
  const fitted = source.model?.bands.find((curve) => curve.band === band);
  if (fitted) {
    const hovertemplate = `${label(band)} model %{y:.2f}${unit}<br>%{x|%e %b %Y}<extra></extra>`;
    traces.push({
      ...shared,
      mode: "lines",
      x: source.model.mjd.map(iso),
      y: fitted.flux.map(scaled),
      line: { color, width: 1.3 },
      hovertemplate,
    });
  }
  const ahead = source.outlook.find((curve) => curve.band === band);
  if (ahead) {
    const x = ahead.mjd.map(iso);
    const [y, bright, faint] = [ahead.mag, ahead.mag_lo, ahead.mag_hi].map((mags) =>
      mags.map((mag) => scaled(fluxOf(mag))),
    );
    const text = y.map(
      (level, k) =>
        `${label(band)} forecast ${level.toFixed(2)}${unit} (${bright[k].toFixed(2)} to ${faint[k].toFixed(2)})<br>${x[k].slice(0, 10)}`,
    );
    const chosen = source.target.night_band ?? band; // more than two intervals would hide one another
    const shaded =
      band === chosen || band === shadedBands(chosen).find((other) => other !== chosen);
    if (shaded)
      traces.unshift(
        ribbon(x, bright, faint, faded(bandColour(band), 0.15), { legendgroup: band }),
      );
    traces.push({
      ...shared,
      mode: "lines",
      x,
      y,
      text,
      hoverinfo: "text",
      line: { color, width: shaded ? 1.8 : 0.9, dash: "dash" },
    });
  }
  const key = {
    ...shared,
    showlegend: true,
    mode: "markers",
    x: [null],
    y: [null],
    marker: { color, size: 8, symbol: bandShape(band), ...outline },
  };
  return [...traces, key];
}

export async function drawLightCurve(element, source, { inMags, wholeHistory }) {
  const { packet, target, night_mjd: night } = source;
  const points = measurements(source, inMags).filter((point) => point.y != null);
  const first = wholeHistory ? null : packet.first_detection_mjd;
  const start = first ? first - 12 : (packet.photometry.mjd[0] ?? packet.mjd) - 3;
  const near = night > packet.mjd - 2 && night < packet.mjd + 31;
  const end = Math.max(
    packet.mjd + 3,
    near ? night + 2 : 0,
    ...source.outlook.map((curve) => curve.mjd.at(-1)),
  );
  const shown = points.filter((point) => point.mjd >= start);
  const bands = [
    ...new Set([...shown.map((point) => point.band), target.night_band].filter(Boolean)),
  ].sort(blueToRed);
  const traces = bands.flatMap((band) =>
    bandTraces(
      band,
      points.filter((point) => point.band === band),
      source,
      inMags,
    ),
  );

  // The axis fits the detections and the forecast: a model or a limit may run far off it.
  const ahead = source.outlook
    .filter((curve) => bands.includes(curve.band))
    .flatMap((curve) => curve.mag);
  const telling = shown.filter((point) => !point.isLimit && (point.detected || !point.aside));
  const levels = [
    ...(telling.length ? telling : shown).map((point) => point.y),
    ...ahead.map((mag) => (inMags ? mag : fluxOf(mag) / 1000)),
  ];
  if (inMags && packet.last_limit_mag != null) levels.push(packet.last_limit_mag);
  if (inMags && target.peak_mag != null && target.peak_mjd > packet.mjd)
    levels.push(target.peak_mag);
  const faintest = levels.reduce((a, b) => Math.max(a, b), 0);
  const isJustBelow = ({ aside, y }) => aside && y > faintest && y < faintest + 1.5;
  if (inMags) levels.push(...shown.filter(isJustBelow).map((point) => point.y));
  const [low, high] = [Math.min, Math.max].map((pick) =>
    levels.reduce((a, b) => pick(a, b), inMags ? (levels[0] ?? 20) : 0),
  );
  const range = inMags
    ? [high + 0.6, low - 0.5]
    : [low - 0.08 * (high - low), high + 0.15 * (high - low)];

  const shapes = [];
  const annotations = [];
  if (target.peak_mjd != null) {
    shapes.push(
      shade(packet.peak_mjd_lo, packet.peak_mjd_hi, faded("--quiet", 0.12)),
      upright(packet.peak_mjd, "--quiet"),
    );
    if (packet.peak_mjd > start && packet.peak_mjd < end)
      annotations.push(caption(packet.peak_mjd, "peak", 1));
  }
  if (near) {
    shapes.push(upright(night, "--accent", "solid"));
    annotations.push({ ...caption(night, "the night", 0), font: { color: colour("--accent") } });
  }
  const yaxis = { range, title: { text: inMags ? "AB magnitude" : "Difference flux, µJy" } };
  await draw(element, traces, {
    showlegend: true,
    shapes,
    annotations,
    xaxis: { range: [iso(start), iso(end)] },
    yaxis,
  });
  labelTaps(element);
}
