// A source's points: as the plot draws them, and as a table.

import { html } from "./dom.js";
import { bandName, vocabulary } from "./vocabulary.js";
import { counted, iso, whole } from "./words.js";

const MIN_SNR = 3; // below which a flux is drawn as a limit among magnitudes
export const magOf = (flux) => (flux > 0 ? vocabulary.zero_point - 2.5 * Math.log10(flux) : null);
export const fluxOf = (mag) => 10 ** (0.4 * (vocabulary.zero_point - mag));

/** Every exposure, in magnitudes or in µJy. `y` is null for a negative flux among magnitudes. */
export function measurements({ packet, set_aside: reasons }, inMags) {
  const columns = packet.photometry;
  return columns.mjd.map((mjd, k) => {
    const flux = columns.flux[k];
    const error = columns.flux_err[k];
    const listedAsLimit = columns.kind[k] === "limit";
    const isLimit = listedAsLimit || (inMags && Math.abs(flux) < MIN_SNR * error);
    const level = isLimit && !listedAsLimit ? 5 * error : flux;
    const y = inMags ? magOf(level) : level / 1000;
    const spread = inMags ? (1.0857 * error) / Math.abs(flux) : error / 1000;
    const unit = inMags ? "mag" : "µJy";
    let reading = `${y?.toFixed(2)} ± ${spread.toFixed(2)} ${unit}`;
    if (y == null) reading = `negative: ${(flux / 1000).toFixed(2)} µJy`;
    else if (isLimit) reading = `${inMags ? "fainter than" : "under"} ${y.toFixed(2)} ${unit}`;
    return {
      mjd,
      band: columns.band[k],
      kind: columns.kind[k],
      detected: columns.detected[k],
      y,
      spread,
      isLimit,
      reading,
      aside: reasons?.[k] ?? null,
    };
  });
}

/** How many points were set aside for each reason, the commonest first. */
export function asideWords({ set_aside: reasons }) {
  if (!reasons) return "Which points were set aside is known only to the packet's maker.";
  const counts = new Map();
  for (const reason of reasons.filter(Boolean)) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  if (!counts.size) return "No point was set aside.";
  const parts = [...counts].sort((a, b) => b[1] - a[1]).map(([why, n]) => `${why} (${whole(n)})`);
  return `Set aside: ${parts.join("; ")}.`;
}

/** Its rows are only made once it is opened: there can be thousands. */
export function pointsTable(source) {
  const points = measurements(source, true).reverse();
  const cells = (tag, texts, more) => texts.map((text) => html(tag, more, text));
  const row = ({ mjd, band, reading, kind, aside }) =>
    html(
      "tr",
      { class: aside ? "aside" : null },
      cells("td", [iso(mjd).slice(0, 16), bandName(band), reading, kind, aside ?? ""]),
    );
  const body = html("tbody");
  const only = html("input", { type: "checkbox" });
  const fill = () =>
    body.replaceChildren(...points.filter(({ aside }) => aside || !only.checked).map(row));
  only.addEventListener("change", fill);
  const nAside = points.filter(({ aside }) => aside).length;
  const heads = cells("th", ["UT", "Band", "Measured", "Kind", "Why set aside"], { scope: "col" });
  return html(
    "details",
    { id: "points", class: "panel across", ontoggle: fill },
    html(
      "summary",
      {},
      `Table of ${counted(points.length, "point")}`,
      nAside > 0 && `, ${whole(nAside)} set aside`,
    ),
    nAside > 0 && html("label", {}, only, " Only those set aside"),
    html(
      "div",
      { class: "scrolls", tabindex: 0, role: "region", "aria-label": "Points, the newest first" },
      html("table", { class: "numbers" }, html("thead", {}, html("tr", {}, heads)), body),
    ),
  );
}
