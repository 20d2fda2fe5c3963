// Stored sessions and their reports.

import { badge, el, fill, option, reporting, table } from "./dom.js";
import { ask, token } from "./link.js";
import { clock, rewardCounts } from "./words.js";

export const reportLink = (pc, session, text) =>
  el(
    "a",
    { href: `report?${new URLSearchParams({ pc, session, token })}`, target: "_blank" },
    text,
  );

/** A view's title, with the choice of PC where there is one. */
export function title(text, { pc, pcs }, ...more) {
  const choice = el("select", { label: "PC" }, ...pcs.map((name) => option(name)));
  choice.value = pc;
  choice.onchange = () => {
    location.hash = `${location.hash.split("?")[0]}?${new URLSearchParams({ pc: choice.value })}`;
  };
  return el("div.line.title", el("h1", text), pcs.length > 1 && choice, more);
}

const HEADINGS = [
  "Subject",
  "Started",
  "Experiment",
  "Length",
  "Status",
  "Rewards",
  "Warnings",
  "",
];

const row = (pc, each) => [
  el("strong", each.subject),
  each.started.slice(0, 16).replace("T", " "),
  each.experiment,
  clock(each.duration_s),
  el(
    "span.line",
    badge(each.status),
    each.simulated && badge("simulated"),
    each.excluded && badge("excluded"),
  ),
  rewardCounts(each.rewards),
  each.warnings ? el("span.warning", `⚠ ${each.warnings}`) : "–",
  reportLink(pc, each.folder, "Report"),
];

export function finishedView(where) {
  const [list, output] = [el("div"), el("output")];
  const placeholder = "Subject, experiment, date or status";
  const search = el("input.last.search", { type: "search", placeholder, label: "Search" });
  let typing;
  const load = () =>
    reporting(output, "Looking…", async () => {
      const wanted = search.value;
      const { sessions, found, notes } = await ask(where.pc, "Finished", { search: wanted });
      if (wanted !== search.value) return "Looking…";
      const rows = sessions.map((each) => row(where.pc, each));
      fill(
        list,
        notes.map((note) => el("p.warning.title", `⚠ ${note}`)),
        found ? el("section", table(HEADINGS, rows)) : el("p.empty", "No session was found."),
      );
      return found > sessions.length ? `The newest ${sessions.length} of ${found}.` : "";
    });
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(load, 250);
  };
  load();
  return { node: el("div", title("Finished sessions", where, search), output, list) };
}
