// What the plots share. Plotly is only loaded when the first is wanted.

import { html } from "./dom.js";
import { DAY, iso } from "./words.js";

const DATE_TICKS = [
  { dtickrange: [null, DAY - 1], value: "%H:%M\n%-d %b" },
  { dtickrange: [DAY, 27 * DAY], value: "%-d %b\n%Y" },
];
export const IS_TOUCHED = matchMedia("(pointer: coarse)").matches;
const TAP_PIXELS = 30;
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();
export const faded = (name, opacity) => {
  const hex = colour(name).slice(1);
  const full = hex.length === 3 ? hex.replace(/./g, "$&$&") : hex;
  return `rgba(${full.match(/../g).map((pair) => parseInt(pair, 16))},${opacity})`;
};

let loading;
export function plotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The plotting library could not be loaded."));
    };
    document.head.append(html("script", { src: "plotly.js", onload: resolve, onerror }));
  });
  return loading;
}

export function draw(element, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--quiet"), automargin: true };
  return Plotly.react(
    element,
    traces,
    {
      font: { family: "system-ui, sans-serif", size: 11, color: colour("--quiet") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 44, r: 8, t: 6, b: 30 },
      hovermode: "closest",
      hoverlabel: {
        bgcolor: colour("--panel"),
        bordercolor: colour("--line"),
        font: { color: colour("--text") },
      },
      dragmode: IS_TOUCHED ? false : "zoom", // a finger's drag must scroll the page
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0 },
      xaxis: { ...axis, type: "date", tickformatstops: DATE_TICKS, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...layout,
    },
    // Plotly takes a tap, and the click that follows it, for a double click that rescales the axes.
    {
      responsive: true,
      displayModeBar: false,
      showTips: false,
      doubleClick: !IS_TOUCHED && "reset",
    },
  );
}

/** Label the measurement that is nearest to a tap. Plotly would often pick a line beside it. */
export function labelTaps(element) {
  if (!IS_TOUCHED) return;
  element.onclick = ({ clientX, clientY }) => {
    const area = element.querySelector(".nsewdrag").getBoundingClientRect();
    const { xaxis, yaxis } = element.layout;
    const milliseconds = (date) => Date.parse(`${date.replace(" ", "T")}Z`);
    const share = (value, [start, end]) => (value - start) / (end - start);
    const dates = xaxis.range.map(milliseconds);
    let nearest = { pixels: TAP_PIXELS };
    for (const [curveNumber, trace] of element.data.entries()) {
      if (trace.mode !== "markers" || !trace.text || trace.visible === "legendonly") continue;
      for (const [pointNumber, date] of trace.x.entries()) {
        const x = area.left + area.width * share(milliseconds(date), dates);
        const y = area.bottom - area.height * share(trace.y[pointNumber], yaxis.range);
        const pixels = Math.hypot(x - clientX, y - clientY);
        if (pixels < nearest.pixels) nearest = { pixels, curveNumber, pointNumber };
      }
    }
    if ("curveNumber" in nearest) Plotly.Fx.hover(element, [nearest]);
  };
}

export const upright = (mjd, name, dash = "dot") => ({
  type: "line",
  yref: "paper",
  x0: iso(mjd),
  x1: iso(mjd),
  y0: 0,
  y1: 1,
  line: { color: colour(name), width: 1, dash },
});
export const shade = (start, end, fillcolor) => ({
  type: "rect",
  yref: "paper",
  x0: iso(start),
  x1: iso(end),
  y0: 0,
  y1: 1,
  fillcolor,
  line: { width: 0 },
  layer: "below",
});
export const caption = (mjd, text, y) => ({
  x: iso(mjd),
  y,
  yref: "paper",
  yanchor: y ? "top" : "bottom",
  xanchor: "left",
  text,
  showarrow: false,
});
export const ribbon = (x, low, high, fillcolor, more) => ({
  x: [...x, ...x.toReversed()],
  y: [...low, ...high.toReversed()],
  mode: "none",
  fill: "toself",
  fillcolor,
  hoverinfo: "skip",
  showlegend: false,
  ...more,
});
