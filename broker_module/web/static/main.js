// Shows what the address asks for, and keeps it up to date without moving it.

import { setUpControls, showControls, showNight, showNotices } from "./controls.js";
import { action, byId, html, message } from "./dom.js";
import { listView } from "./list.js";
import { sourceView } from "./source.js";
import { address, addressWith, ask, go, visit, withoutCuts } from "./state.js";

const POLL_MILLISECONDS = 3000;
const CLOCK_MILLISECONDS = 60_000; // ages and the night move on even if no packet comes
const main = byId("view");
const news = byId("news");
let status;
let view;
let lastSource;
let checked;
let turn = 0;

function refusal(error) {
  const culprit = /^(site|night):/.exec(error.message)?.[1];
  if (culprit === "site") localStorage.removeItem("rainbow-site");
  const back = action("Back to the list", () =>
    go({ ...withoutCuts(), ...(culprit && { [culprit]: null }) }),
  );
  const why = html("p", { role: "alert" }, error.message);
  return { title: "Cannot be shown", content: [message("This cannot be shown", why, back)] };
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
  if (view.plan) showNight(view.plan);
  scrollTo(0, history.state?.scroll ?? 0);

  // The keyboard's place survives: the heading just pressed, or the row just returned to.
  const row = [...main.querySelectorAll("tbody tr")].find(
    ({ dataset }) => lastSource && dataset.id === lastSource,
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
    showNotices(status, error.message);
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
  const site = localStorage.getItem("rainbow-site") ?? status.site;
  if (site && !address().has("site"))
    history.replaceState(null, "", addressWith({ site, offset: address().get("offset") }));
  history.scrollRestoration = "manual";
  setUpControls(status);
  showNotices(status);
  addEventListener("popstate", show);
  addEventListener("keydown", onKey);
  addEventListener("click", onClick);
  news.addEventListener("click", show);
  byId("theme").addEventListener("click", () => {
    setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
    localStorage.setItem("rainbow-theme", document.documentElement.dataset.theme);
  });
  await show();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!document.hidden) await poll();
  }
}

start().catch((error) => main.replaceChildren(message("This cannot be shown", error.message)));
