// What an observer must know before trusting a list. It stays in sight however far they scroll.

import { action, byId, html, present } from "./dom.js";
import { go } from "./state.js";
import { counted, day, iso, minute, mjdOf, nowMjd, SECONDS_A_DAY, span } from "./words.js";

const QUIET_SECONDS = 15 * 60;
let status;
let heardAt; // when that status came, by the browser's clock
let lost; // why the server has been silent since

/** Replace an element's content only if that changes it, so that a button keeps the focus. */
function show(element, content) {
  const fresh = html("div", {}, content);
  if (element.textContent !== fresh.textContent) element.replaceChildren(...fresh.childNodes);
}

const quietSeconds = () => status.quiet_seconds + (performance.now() - heardAt) / 1000;

/** The stream's state in a word, with a class that colours it. */
function state() {
  if (lost) return ["No answer", "dead"];
  if (status.trouble) return ["Stalled", "dead"];
  if (status.ended) return ["The demo has ended", "idle"];
  if (!status.topic && !status.simulated) return ["From files, not live", "idle"];
  if (status.quiet_seconds == null) return ["Waiting", "idle"];
  if (quietSeconds() > QUIET_SECONDS) return ["Quiet", "idle"];
  return [status.archive ? "Replay" : "Live", "live"];
}

function showPulse() {
  const [word, tone] = state();
  const isStream = status.topic || status.simulated;
  const { newest_mjd: newest, earliest_mjd: earliest } = status;
  const age = newest && nowMjd() - newest;
  const arrival =
    status.quiet_seconds == null
      ? "no packet yet"
      : `last packet ${span(quietSeconds() / SECONDS_A_DAY)} ago`;
  const parts = present([
    html("b", { class: tone }, word),
    isStream && html("span", {}, arrival),
    newest &&
      html("span", {}, age < 0 ? `newest alert ${day(newest)}` : `newest alert ${span(age)} old`),
    status.topic && earliest && html("span", {}, `looks back to ${minute(earliest)}`),
    status.simulated && html("span", { class: "warn" }, "simulated: do not point a telescope"),
    status.archive &&
      html("span", { class: "warn" }, `Not tonight's sky: alerts end ${day(newest)}`),
    !status.archive &&
      Math.abs(status.as_of_mjd - nowMjd()) > 1 &&
      html("span", { class: "warn" }, `Not tonight's sky: as known at ${minute(status.as_of_mjd)}`),
    status.n_private > 0 &&
      html("span", { class: "warn" }, "do not pass on sources marked Private"),
  ]);
  show(byId("pulse"), parts);
}

function showTroubles() {
  const trouble = (...content) => html("p", { class: "notice trouble" }, content);
  const days = status.topic && !status.archive && status.newest_mjd && nowMjd() - status.newest_mjd;
  const lastNight = () => go({ night: iso(status.newest_mjd).slice(0, 10) });
  show(byId("troubles"), [
    lost && trouble(`${lost} What is shown may be out of date.`),
    !lost && status.trouble && trouble(`The stream is stalled: ${status.trouble}`),
    !lost &&
      !status.trouble &&
      days > 1.5 &&
      trouble(
        "No alert is under a day old. If the surveys are observing, check the worker.",
        days > 3 && action(`See ${day(status.newest_mjd)}`, lastNight),
      ),
  ]);
}

/** An archive's nights with the most targets for the address's site and cuts. */
export function showNights(nights) {
  const button = ([night, count]) =>
    action(`${day(mjdOf(night))} (${counted(count, "target")})`, () => go({ night }));
  const buttons = Object.entries(nights).map(button);
  show(byId("nights"), ["Busiest nights:", buttons.length ? buttons : " none, with these cuts"]);
}

/** With the server's status, or else with the reason that there is none. */
export function showNotices(fresh, why) {
  if (fresh) [status, heardAt] = [fresh, performance.now()];
  lost = why;
  showPulse();
  showTroubles();
}

export function setUpNotices(first) {
  showNotices(first);
  setInterval(showPulse, 1000);
  // The table's headings stick below them.
  const box = byId("notices");
  const makeRoom = () =>
    document.documentElement.style.setProperty("--notices", `${box.offsetHeight}px`);
  new ResizeObserver(makeRoom).observe(box);
}
