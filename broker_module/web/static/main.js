// Shows what the address asks for, and keeps it up to date without moving it.

import { setUpControls, showControls, showPlan } from "./controls.js";
import { action, byId, html, message } from "./dom.js";
import { listView } from "./list.js";
import { setUpNotices, showNights, showNotices } from "./notices.js";
import { sourceView } from "./source.js";
import { address, addressWith, ask, go, visit, withoutCuts } from "./state.js";
import { planQuery } from "./vocabulary.js";

const POLL_MILLISECONDS = 3000;
const CLOCK_MILLISECONDS = 60_000; // ages and the night move on even if no packet comes
const main = byId("view");
const news = byId("news");
let status;
let view;
let lastSource;
let checked;
let turn = 0;

/** A refusal begins with the parameter at fault. Only that one is offered for dropping. */
function refusal(error) {
  const [, name, words] = /^(\w+): (.*)/s.exec(error.message) ?? [];
  let way = action("Try again", show);
  if (address().has(name)) {
    const label =
      name === "night" ? "Show the latest" : `Go on without ${name}=${address().get(name)}`;
    way = action(label, () => go({ [name]: name === "site" ? status.site : null }));
  } else if (address().has("source")) way = action("Back to the list", () => go({ source: null }));
  const reset = action("Reset all cuts", () => go(withoutCuts()));
  const why = html("p", { role: "alert" }, name === "night" ? words : error.message);
  const content = message("This cannot be shown", why, way, name !== "night" && reset);
  return { title: "Cannot be shown", content: [content] };
}

/** They come after the list, into a line that is kept for them so that nothing moves. */
async function offerNights(mine) {
  const isList = !["source", "view", "search"].some((name) => address().has(name));
  byId("nights").hidden = !(status.archive && isList && view.plan);
  if (byId("nights").hidden) return;
  const query = planQuery();
  query.delete("night");
  const answer = await ask("status", query).catch(() => null);
  if (answer && mine === turn) showNights(answer.busiest_nights);
}

async function show() {
  const mine = ++turn;
  const source = address().get("source");
  view = null;
  news.hidden = true;
  main.setAttribute("aria-busy", true);
  showControls(status);
  const started = { revision: status.revision, time: Date.now() };
  const next = await (source ? sourceView() : listView(status)).catch(refusal);
  if (mine !== turn) return; // the address has changed again
  view = next;
  checked = started;
  document.title = `${view.title} · rainbow-broker`;
  const column = document.activeElement.closest("th")?.className;
  for (const plot of main.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  main.replaceChildren(...view.content);
  if (view.plan) showPlan(view.plan);
  offerNights(mine);
  scrollTo(0, history.state?.scroll ?? 0);

  // The keyboard's place survives: the heading just pressed, or the row just returned to.
  const row = [...main.querySelectorAll(".list tbody tr")].find(({ dataset }) =>
    dataset.ids.split(" ").includes(lastSource),
  );
  if (column) main.querySelector(`th.${column} button`)?.focus();
  else if (source && source !== lastSource)
    main.querySelector("h1")?.focus({ preventScroll: true });
  else row?.querySelector("a").focus();
  lastSource = source;
  await view.draw?.();
  if (mine === turn) main.setAttribute("aria-busy", false);
}

async function poll() {
  try {
    status = await ask("status");
    showNotices(status);
    const current = view;
    if (
      !current?.refresh ||
      (status.revision === checked.revision && Date.now() - checked.time < CLOCK_MILLISECONDS)
    )
      return;
    if (current.isEmpty && !document.activeElement.matches("input, select")) return await show();
    checked = { revision: status.revision, time: Date.now() };
    const change = await current.refresh();
    if (view === current) Object.assign(news, { hidden: !change, textContent: `${change}: show` });
  } catch (error) {
    showNotices(null, error.message);
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select"))
    return;
  const rows = [...main.querySelectorAll(".list tbody tr")];
  const row = document.activeElement.closest(".list tbody tr");
  const move = (step) => rows[row ? rows.indexOf(row) + step : 0]?.querySelector("a").focus();
  const keys = {
    j: () => move(1),
    k: () => move(-1),
    s: () => (row ?? main.querySelector(".title"))?.querySelector(".star").click(),
    "/": () => byId("cuts").search.focus(),
    Escape: () => byId("back")?.click(),
    ...(row && { ArrowDown: () => move(1), ArrowUp: () => move(-1) }),
  };
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

function onClick(event) {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.href);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
  view?.draw?.();
}

async function start() {
  setTheme(document.documentElement.dataset.theme);
  status = await ask("status");
  // The address alone decides the list, so that it is the same for everybody.
  if (status.site && !address().has("site")) {
    const named = addressWith({ site: status.site, offset: address().get("offset") });
    history.replaceState(null, "", named);
  }
  history.scrollRestoration = "manual";
  setUpControls(status);
  setUpNotices(status);
  addEventListener("popstate", show);
  addEventListener("keydown", onKey);
  addEventListener("click", onClick);
  news.addEventListener("click", show);
  byId("theme").addEventListener("click", () => {
    setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
    localStorage.setItem("rainbow-theme", document.documentElement.dataset.theme);
  });
  show();
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!document.hidden) await poll();
  }
}

start().catch((error) => main.replaceChildren(message("This cannot be shown", error.message)));
