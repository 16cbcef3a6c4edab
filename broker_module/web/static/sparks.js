// The two small pictures in a row: the light curve with its forecast, and the night's track.

import { svg } from "./dom.js";
import { bandColour, bandName, bandShape, shadedBands } from "./vocabulary.js";
import { day, nowMjd } from "./words.js";

const scale = (from, to, start, end) => (value) =>
  start + ((value - from) / (to - from)) * (end - start);
const trace = (points) => points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
const DAYS_AHEAD = 21;

function marker(band, x, y, isLimit) {
  const colour = `var(${bandColour(band)})`;
  if (isLimit)
    return svg("path", {
      d: `M${x - 2.4} ${y - 1.5}h4.8l-2.4 4z`,
      fill: "none",
      stroke: colour,
      opacity: 0.55,
    });
  if (bandShape(band) === "circle") return svg("circle", { cx: x, cy: y, r: 2.1, fill: colour });
  const d =
    bandShape(band) === "square"
      ? `M${x - 1.8} ${y - 1.8}h3.6v3.6h-3.6z`
      : `M${x} ${y - 2.6}l2.6 2.6-2.6 2.6-2.6-2.6z`;
  return svg("path", { d, fill: colour });
}

/** Time runs to the right and brightness up. The upright line is the night. */
export function lightCurve(target, nightMjd) {
  const { points, outlook } = target.curve;
  const [width, height] = [200, 58];
  const axis = 11; // the room for dates
  const left = 20;
  const shaded = [target.night_band, ...shadedBands(target.night_band)];
  const ahead = outlook
    .filter(({ band }) => shaded.includes(band))
    .map((curve) => ({
      ...curve,
      steps: [...curve.mjd.keys()].filter((k) => curve.mjd[k] <= curve.mjd[0] + DAYS_AHEAD + 0.5),
    }));
  const detected = points.mag.filter((_, k) => !points.limit[k]);
  if (!detected.length)
    return svg("svg", { class: "spark" }, svg("text", { x: left, y: 33 }, "No positive detection"));

  const levels = [...detected, ...ahead.flatMap((curve) => curve.steps.map((k) => curve.mag[k]))];
  const limit = target.last_limit_mag; // which shows how young it is, unless it would flatten the rest
  if (limit > Math.max(...levels) && limit < Math.max(...levels) + 1.5) levels.push(limit);
  const bright = Math.min(...levels) - 0.25;
  const faint = Math.max(Math.max(...levels) + 0.35, bright + 1.3);
  const near = nightMjd > target.mjd - 2 && nightMjd < target.mjd + 31;
  const end = Math.max(
    target.mjd + 3,
    near ? nightMjd + 2 : 0,
    ...ahead.map((curve) => curve.mjd[curve.steps.at(-1)]),
  );
  const start = Math.min(points.mjd[0] - 1, end - 14);
  const x = scale(start, end, left + 2, width - 1);
  const date = (mjd, anchor) =>
    svg("text", { x: x(mjd), y: height + axis - 2, "text-anchor": anchor }, day(mjd, nightMjd));
  const y = scale(bright, faint, 2, height - 2);
  const step = Math.ceil((faint - bright) / 3);
  const ticks = [0, 1, 2, 3]
    .map((k) => Math.ceil(bright + 0.08 * (faint - bright)) + k * step)
    .filter((mag) => y(mag) < height - 3);

  return svg(
    "svg",
    { class: "spark", viewBox: `0 0 ${width} ${height + axis}`, role: "img" },
    svg(
      "title",
      {},
      `Light curve in ${[...new Set(points.band)].map(bandName).join(", ")}. Shaded: the forecast. Upright line: the night.`,
    ),
    svg("line", { x1: left, x2: width, y1: height, y2: height, stroke: "var(--line)" }),
    date(start, "start"),
    Math.abs(start - nightMjd) <= 150 && date((start + end) / 2, "middle"),
    date(end, "end"),
    ticks.map((mag) => [
      svg("line", {
        x1: left,
        x2: width,
        y1: y(mag),
        y2: y(mag),
        stroke: "var(--line)",
        "stroke-width": 0.6,
      }),
      svg("text", { x: left - 4, y: y(mag) + 3, "text-anchor": "end" }, mag),
    ]),
    ahead.map((curve) => {
      const along = (name) =>
        curve.steps.map((k) => [x(curve.mjd[k]), Math.min(y(curve[name][k]), height)]);
      const colour = `var(${bandColour(curve.band)})`;
      return [
        svg("polygon", {
          points: trace([...along("mag_lo"), ...along("mag_hi").reverse()]),
          fill: colour,
          opacity: 0.17,
        }),
        svg("polyline", {
          points: trace(along("mag")),
          fill: "none",
          stroke: colour,
          "stroke-width": 1.2,
        }),
      ];
    }),
    near &&
      svg("line", {
        x1: x(nightMjd),
        x2: x(nightMjd),
        y1: 0,
        y2: height,
        stroke: "var(--quiet)",
        "stroke-dasharray": "2 2",
      }),
    points.mjd.map(
      (mjd, k) =>
        points.mag[k] > bright &&
        points.mag[k] < faint &&
        marker(points.band[k], x(mjd), y(points.mag[k]), points.limit[k]),
    ),
  );
}

/** Altitude from sunset to sunrise, bold where it is dark and under the airmass limit. */
export function track(airmass, night, maxAirmass) {
  const [width, height] = [148, 18];
  const x = scale(night.mjd[0], night.mjd.at(-1), 0, width);
  const y = (value) => scale(0, Math.PI / 2, height, 2)(Math.asin(1 / Math.max(value, 1)));
  const [dusk, dawn] = night.dark ?? [0, 0];
  const [from, to] = night.dark_left ?? [0, 0];
  const line = (wanted, attributes) => {
    const d = airmass.map((value, k) =>
      wanted(k) ? `${k && wanted(k - 1) ? "L" : "M"}${trace([[x(night.mjd[k]), y(value)]])}` : "",
    );
    return svg("path", { d: d.join(""), fill: "none", ...attributes });
  };
  const isUp = (k) => airmass[k] != null;
  const isGood = (k) =>
    isUp(k) && airmass[k] <= maxAirmass && night.mjd[k] >= from && night.mjd[k] <= to;
  const now = x(nowMjd());
  return svg(
    "svg",
    { class: "track", viewBox: `0 0 ${width} ${height}`, role: "img" },
    svg("title", {}, "Altitude from sunset to sunrise. Bold: dark, and under the airmass limit."),
    svg("rect", { width, height, fill: "var(--twilight)" }),
    night.dark &&
      svg("rect", { x: x(dusk), width: x(dawn) - x(dusk), height, fill: "var(--dark-sky)" }),
    line(isUp, { stroke: "var(--quiet)", "stroke-width": 0.7 }),
    line(isGood, { stroke: "var(--accent)", "stroke-width": 2.2, "stroke-linecap": "round" }),
    now > 0 &&
      now < width &&
      svg("line", { x1: now, x2: now, y1: 0, y2: height, stroke: "var(--warn)" }),
  );
}
