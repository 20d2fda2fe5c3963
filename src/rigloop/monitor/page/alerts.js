import { button, el, keyedList } from "./dom.js";
import { acknowledge } from "./link.js";
import { rigOf, sessionLink } from "./overview.js";

function make(alert) {
  const who = [alert.subject, rigOf(alert)].filter(Boolean).join(" · ") || alert.pc || "Monitor";
  const simulated = alert.simulated ? " (simulated)" : "";
  const refusal = el("output.bad");
  const done = () =>
    acknowledge(alert.number).catch((error) => refusal.replaceChildren(error.message));
  return el(
    "li",
    el("time", `⚠ ${alert.time.slice(11, 19)}`),
    el("a", { href: alert.session ? sessionLink(alert) : "#overview" }, who + simulated),
    el("span"),
    refusal,
    button("Acknowledge", done),
  );
}

export const showAlerts = keyedList(
  document.querySelector("#alerts"),
  (alert) => `${alert.time} ${alert.number}`,
  make,
  (node, alert) => node.querySelector("span").replaceChildren(alert.sentence),
);
