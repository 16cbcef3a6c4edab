// The smaller plots of a source's page.

import { colour, draw, faded, ribbon, shade, upright } from "./plotting.js";
import { classColour, classLabel, classNames } from "./vocabulary.js";
import { clock, iso, nowMjd } from "./words.js";

export function temperature(element, { model, packet }) {
  const traces = [
    {
      x: model.mjd.map(iso),
      y: model.temperature,
      mode: "lines",
      line: { color: colour("--quiet"), width: 1.5 },
      hovertemplate: "%{y:,.0f} K<br>%{x|%e %b %Y}<extra></extra>",
    },
  ];
  if (packet.temperature != null) {
    traces.push({
      x: [iso(packet.temperature_mjd ?? packet.mjd)],
      y: [packet.temperature],
      mode: "markers",
      marker: { color: colour("--accent"), size: 7 },
      error_y: {
        array: [packet.temperature_err ?? 0],
        color: colour("--accent"),
        thickness: 1,
        width: 0,
      },
      hovertemplate: "%{y:,.0f} K at the last colour<extra></extra>",
    });
  }
  return draw(element, traces, {
    xaxis: { nticks: 5 },
    yaxis: { rangemode: "tozero", title: { text: "K" } },
  });
}

export function classHistory(element, forecasts) {
  const x = forecasts.map(({ mjd }) => iso(mjd));
  const traces = classNames
    .filter((name) => forecasts.some((forecast) => forecast[`p_${name}`] >= 0.05))
    .map((name) => ({
      x,
      y: forecasts.map((forecast) => forecast[`p_${name}`]),
      name: classLabel(name),
      mode: "lines+markers",
      marker: { size: 4 },
      line: { color: colour(classColour(name)), width: 1.8 },
      hovertemplate: "%{y:.0%}",
    }));
  return draw(element, traces, {
    showlegend: true,
    hovermode: "x unified",
    xaxis: { nticks: 5 },
    yaxis: { range: [-0.03, 1.03], tickformat: ".0%" },
  });
}

export function peakHistory(element, forecasts) {
  const column = (name) => forecasts.map((forecast) => iso(forecast[name]));
  const [x, y, early, late] = ["mjd", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi"].map(column);
  const text = x.map(
    (date, k) =>
      `Alert of ${date.slice(0, 16)}<br>Peak ${y[k].slice(0, 10)} (${early[k].slice(5, 10)} to ${late[k].slice(5, 10)})`,
  );
  const median = {
    x,
    y,
    text,
    hoverinfo: "text",
    mode: "lines+markers",
    marker: { size: 4 },
    line: { color: colour("--accent"), width: 1.8 },
  };
  return draw(element, [ribbon(x, early, late, faded("--accent", 0.18)), median], {
    xaxis: { nticks: 5 },
    yaxis: { type: "date", tickformat: "%e %b", nticks: 6 },
  });
}

export function airmass(element, { night, target }, limit) {
  const x = night.mjd.map(iso);
  const moon = night.moon_altitude.map((degrees) =>
    degrees > 0 ? 1 / Math.sin((degrees * Math.PI) / 180) : null,
  );
  const line = (name, y, style) => ({
    x,
    y,
    name,
    text: night.mjd.map(clock),
    mode: "lines",
    line: style,
    hovertemplate: `${name} at airmass %{y:.2f}, %{text} UT<extra></extra>`,
  });
  const shapes = [
    {
      type: "line",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: limit,
      y1: limit,
      line: { color: colour("--quiet"), width: 1, dash: "dot" },
    },
  ];
  if (night.dark) shapes.push(shade(...night.dark, colour("--dark-sky")));
  if (nowMjd() > night.mjd[0] && nowMjd() < night.mjd.at(-1))
    shapes.push(upright(nowMjd(), "--warn", "solid"));
  const traces = [
    line("Source", target.airmass, { color: colour("--accent"), width: 2.2 }),
    line("Moon", moon, { color: colour("--moon"), width: 1.3, dash: "dash" }),
  ];
  return draw(element, traces, {
    showlegend: true,
    shapes,
    xaxis: { range: [x[0], x.at(-1)], nticks: 7 },
    yaxis: { range: [Math.max(3, limit + 0.3), 0.95] },
  });
}
