// Dates and numbers as an observer reads them.

import { vocabulary } from "./vocabulary.js";

const MJD_OF_1970 = vocabulary.mjd_of_unix_epoch;
export const SECONDS_A_DAY = vocabulary.seconds_a_day;
export const DAY = 1000 * SECONDS_A_DAY; // in milliseconds
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const moment = (mjd) =>
  new Date(Math.max(-4e12, Math.min(8e12, Math.round((mjd - MJD_OF_1970) * DAY))));
export const iso = (mjd) => moment(mjd).toISOString().slice(0, 19).replace("T", " ");
export const mjdOf = (date) => Date.parse(date) / DAY + MJD_OF_1970;
export const nowMjd = () => Date.now() / DAY + MJD_OF_1970;
export const clock = (mjd) => iso(mjd + 30 / SECONDS_A_DAY).slice(11, 16);

/** Such as "4 Jul"; with its year unless it is within months of the MJD `near`. */
export function day(mjd, near = -Infinity) {
  const date = moment(mjd);
  const year = Math.abs(mjd - near) > 150 ? ` ${date.getUTCFullYear()}` : "";
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year}`;
}

export const minute = (mjd) => `${day(mjd)} ${iso(mjd).slice(11, 16)} UT`;

export function dayRange(start, end) {
  if (end - start > 140) return `unsure by ${Math.round((end - start) / 30.4)} months`;
  const [first, last] = [day(start, start), day(end, start)];
  if (first === last) return first;
  return iso(start).slice(0, 7) === iso(end).slice(0, 7)
    ? `${parseInt(first, 10)}–${last}`
    : `${first} – ${last}`;
}

export function span(days) {
  if (days < 1 / 1440) return `${Math.max(0, Math.floor(days * SECONDS_A_DAY))} s`;
  if (days < 1 / 24) return `${Math.round(days * 1440)} min`;
  if (days < 1) return `${Math.round(days * 24)} h`;
  return days < 365 ? `${days.toFixed(days < 10 ? 1 : 0)} d` : `${(days / 365.25).toFixed(1)} yr`;
}

/** Rounded outwards, so that a narrow interval never reads as none. */
export const magRange = (bright, faint) =>
  `${(Math.floor(bright * 10 + 1e-3) / 10).toFixed(1)}–${(Math.ceil(faint * 10 - 1e-3) / 10).toFixed(1)}`;
export const trend = (rate) =>
  Math.abs(rate) < 0.005
    ? "steady"
    : `${rate > 0 ? "rising" : "fading"} ${Math.abs(rate).toFixed(2)} mag/d`;
export const signed = (value, digits) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits);
export const percent = (p) => (p > 0.995 ? ">99%" : p < 0.005 ? "<1%" : `${Math.round(100 * p)}%`);
export const whole = (n) => Math.round(n).toLocaleString("en");
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
