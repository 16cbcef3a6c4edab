// How to read the list, in words that a finger and the keyboard reach too.

import { html } from "./dom.js";
import { maxAirmass } from "./facts.js";
import { filterLabel, filterRule } from "./vocabulary.js";

let isOpen = false; // it stays as it was left, from one list to the next

const entry = (term, ...meaning) => html("div", {}, html("dt", {}, term), html("dd", {}, meaning));

function rules(specs) {
  const rule = (spec) =>
    html(
      "li",
      {},
      html("b", {}, filterLabel([spec])),
      filterRule(spec) && `: ${filterRule(spec)}.`,
    );
  return [
    specs.length > 1 && "A source that passes any of these:",
    html("ul", {}, specs.map(rule)),
  ];
}

export function key(list) {
  const ontoggle = ({ target }) => {
    isOpen = target.open;
  };
  return html(
    "details",
    { id: "key", open: isOpen ? "" : null, ontoggle },
    html("summary", {}, "What is listed, and how to read it"),
    html(
      "dl",
      {},
      entry("The filter", rules(list.filter)),
      entry(
        "Light curve",
        "Magnitude against date. Triangles are limits, shading is the forecast, and the dashed " +
          "line is the night.",
      ),
      entry("Class", "The two likeliest, with their probabilities. The bar shows them all."),
      entry(
        "Age",
        "From the first detection to the middle of the night. “Unseen (>19.9) 2.9 d earlier” " +
          "means that 2.9 days before that detection, an image that reached 19.9 mag showed nothing.",
      ),
      entry(
        "Peak",
        "The forecast date and magnitude of maximum light. “Likely” gives the range that holds " +
          "two times in three.",
      ),
      entry(
        "Mag",
        "The forecast for the middle of the night, and its band. With a limit, “in reach to” " +
          "gives the last evening on which it is bright enough.",
      ),
      entry(
        "Observable",
        `The dark hours in which it is under airmass ${maxAirmass()}; during the night, those ` +
          "that are left. The picture is its altitude from sunset to sunrise, bold in those " +
          "hours. “Best” is when it is highest, and the Moon's distance is for that time.",
      ),
      entry("Notes", "Doubts are in orange. A source's own page explains each note."),
    ),
  );
}
