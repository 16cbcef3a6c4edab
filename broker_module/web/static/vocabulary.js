// The classes, surveys and bands, as the server's tables have them. No script here names any.

import { html } from "./dom.js";
import { ask, queryOf } from "./state.js";

export const vocabulary = await ask("vocabulary");
const { classes, surveys, bands } = vocabulary;
const entry = (table, name) => (Object.hasOwn(table, name) ? table[name] : undefined);

/** The site, the night and the cuts, as the address has them. The server does all the choosing. */
export const planQuery = (...more) => queryOf([...vocabulary.parameters, ...more]);
export const filterLabel = (specs) =>
  entry(vocabulary.filters, specs.join(" ")) ?? specs.join(" or ");
export const filterRule = (spec) => entry(vocabulary.filter_rules, spec);

export const classNames = Object.keys(classes);
export const classLabel = (name) => classes[name].label;
export const classColour = (name) => `--class-${name}`;
/** The classes that a target's or a packet's forecast has, the likeliest first. */
export const rankedClasses = (target) =>
  classNames
    .filter((name) => target[`p_${name}`] != null)
    .sort((a, b) => target[`p_${b}`] - target[`p_${a}`]);

export const surveyName = (survey) => entry(surveys, survey)?.label ?? survey.toUpperCase();
export const colourName = (survey) => entry(surveys, survey)?.colour?.join(" − ") ?? "Colour";

// A packet may also have a band of its maker's own, which no table has.
const surveyOfBand = (band) => surveys[entry(bands, band)?.survey];
export const letter = (band) => entry(bands, band)?.letter ?? band?.split("_").at(-1) ?? "";
export const bandColour = (band) => `--band-${entry(bands, band) ? band : "other"}`;
export const bandShape = (band) => entry(bands, band)?.shape ?? "hexagon";
export const bandName = (band) =>
  band.includes("_") ? `${surveyName(band.split("_")[0])} ${letter(band)}` : band;
export const isOutlined = (band) => surveyOfBand(band)?.outlined ?? false;
/** The two bands of this one's survey whose forecasts are drawn in full. */
export const shadedBands = (band) => surveyOfBand(band)?.shaded ?? [];
const wavelength = (band) => entry(bands, band)?.wavelength ?? 0;
export const blueToRed = (a, b) => wavelength(a) - wavelength(b) || a.localeCompare(b);

function colours(theme) {
  const declare = (table, variable) =>
    Object.entries(table).map(([name, each]) => `${variable(name)}:${each.colours[theme]}`);
  return [...declare(classes, classColour), ...declare(bands, bandColour)].join(";");
}

document.head.append(
  html("style", {}, `:root{${colours("light")}} :root[data-theme="dark"]{${colours("dark")}}`),
);
