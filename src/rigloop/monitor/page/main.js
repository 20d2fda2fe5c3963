// Chooses the view from the address, and hands it the news.
// A view is {node, overview?(overview), news?(news), close?()}.

import { showAlerts } from "./alerts.js";
import { closeCharts } from "./charts.js";
import { fill } from "./dom.js";
import { finishedView } from "./finished.js";
import { connect } from "./link.js";
import { morningView } from "./morning.js";
import { overviewView } from "./overview.js";
import { sessionView } from "./session.js";
import { startView } from "./start.js";

const VIEWS = new Map([
  ["session", sessionView],
  ["start", startView],
  ["morning", morningView],
  ["finished", finishedView],
]);
const find = (selector) => document.querySelector(selector);
let view;
let overview;

function showView() {
  if (!overview) return;
  const [name, query] = location.hash.slice(1).split("?");
  const where = Object.fromEntries(new URLSearchParams(query));
  const pcs = overview.pcs.map((pc) => pc.name);
  view?.close?.();
  closeCharts();
  view = (VIEWS.get(name) ?? overviewView)({ pc: pcs[0], ...where, pcs });
  fill(find("main"), view.node);
  view.overview?.(overview);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name || "overview"}` ? "page" : null;
  }
}

function showOverview(latest) {
  overview = latest;
  view ? view.overview?.(overview) : showView();
  showAlerts(overview.alerts);
  document.title = overview.alerts.length ? `⚠ ${overview.alerts.length} · rigloop` : "rigloop";
  const notices = [
    !overview.may_act && "View only",
    overview.dropped > 0 && `${overview.dropped} bad messages dropped`,
  ];
  find("#notice").textContent = notices.filter(Boolean).join(" · ");
}

function showOutage(isOut) {
  if (document.body.classList.contains("cut-off") === isOut) return;
  document.body.classList.toggle("cut-off", isOut);
  find("#outage").hidden = !isOut;
  find("#outage").textContent = overview
    ? "The monitor does not answer, so this page is out of date. Sessions go on without it."
    : "Cannot reach the monitor. Open the whole address that `rigloop monitor` printed.";
  if (isOut) document.title = "⚠ Monitor lost · rigloop";
  else if (overview) showOverview(overview);
}

const root = document.documentElement.dataset;
root.theme = localStorage.getItem("theme") ?? "dark";
find("#theme").onclick = () => {
  root.theme = root.theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
  if (location.hash.startsWith("#session")) showView(); // Plots are painted in the theme.
};
addEventListener("hashchange", showView);
connect(
  (news) => {
    showOutage(false);
    if (news.overview) showOverview(news.overview);
    view?.news?.(news);
  },
  () => showOutage(true),
);
