// A study's morning: weigh a cohort, treat it, start it, and go on to the next.

import { badge, button, el, fill, form, reporting, table } from "./dom.js";
import { title } from "./finished.js";
import { ask } from "./link.js";
import { grams } from "./words.js";

const HEADINGS = ["Box", "Subject", "Today", "Weight (g)", "Treatments", "Rewards today", ""];
const cohortOf = (row) => `${row.study} ${row.cohort}`;

export function morningView(where) {
  const { pc } = where;
  const [cohorts, body, output] = [el("div.line.title"), el("div"), el("output")];
  const simulated = el("input", { type: "checkbox" });
  // These outlive a redraw, so that a half-typed weight or a refusal is never wiped.
  const fields = new Map();
  let [today, picked, statuses] = [];

  function own({ subject }) {
    if (!fields.has(subject)) {
      fields.set(subject, {
        weight: el("input.narrow", { label: `Weight of ${subject}`, inputMode: "decimal" }),
        reason: el("input", { label: `Reason for ${subject}`, placeholder: "Reason to go ahead" }),
        said: el("output"),
      });
    }
    return fields.get(subject);
  }

  async function act(row, type, makeFields) {
    const request = () => ask(pc, type, { subject: row.subject, ...makeFields() });
    const isDone = await reporting(own(row).said, "…", request);
    await load();
    return isDone;
  }

  function weighing(row, next) {
    const { weight, reason, said } = own(row);
    const percent = row.weight_percent && `${row.weight_percent.toFixed(0)} % of baseline`;
    if (row.state !== "due") return [`${row.weight_g ?? "–"} `, el("span.quiet", percent)];
    weight.defaultValue = row.weight_g ?? "";
    weight.onchange = () =>
      weight.value.trim() &&
      act(row, "Weigh", () => ({ weight_g: grams(weight.value), reason: reason.value }));
    reason.onchange = () => row.weight_g === null && weight.onchange();
    const wantsReason = row.needs_reason || reason.value || /reason/.test(said.textContent);
    return [
      form(
        () => (next ? own(next).weight.focus() : weight.blur()),
        weight,
        el("span.quiet", percent),
      ),
      row.warning && el("p.warning", `⚠ ${row.warning}`),
      wantsReason ? reason : null,
    ];
  }

  function treatment(row, { name, text, given }) {
    const say = (word, value) =>
      button(word, () => act(row, "Give", () => ({ treatment: name, given: value })));
    const open = row.state === "due" ? [say("Given", true), say("Skipped", false)] : null;
    const outcome =
      given === null ? open : badge(given ? "complete" : "stopped", given ? "given" : "skipped");
    return el("div.line", el("span", text || name), outcome);
  }

  async function start(rows) {
    const { study, cohort } = rows[0];
    const reasons = Object.fromEntries(rows.map((row) => [row.subject, own(row).reason.value]));
    const request = { study, cohort, reasons, only: Object.keys(reasons) };
    picked = cohortOf(rows[0]);
    await reporting(output, "Starting…", async () => {
      const errors = await ask(pc, "StartCohort", { ...request, simulated: simulated.checked });
      const failed = Object.entries(errors).map((each) => each.join(": "));
      if (failed.length) throw new Error(`Not started. ${failed.join(" ")}`);
      return `Started ${request.only.join(", ")}.`;
    });
    picked = null; // The next cohort can be weighed while this one runs.
    await load();
  }

  const cells = (row, index, rows) => [
    row.box,
    el("strong", row.subject),
    [
      row.stage ? `${row.stage}, day ${row.day}` : "–",
      el("p.quiet", [row.experiment, row.why].filter(Boolean).join(" · ")),
    ],
    [
      ...weighing(
        row,
        rows.slice(index + 1).find((each) => each.state === "due"),
      ),
      own(row).said,
    ],
    row.treatments.length ? row.treatments.map((dose) => treatment(row, dose)) : "–",
    Object.entries(row.rewards_today)
      .map(([port, count]) => `${count} ${port}`)
      .join(", ") || "–",
    row.state === "due" ? button("Start", () => start([row])) : badge(row.state),
  ];

  function show() {
    const groups = Map.groupBy(today.rows, cohortOf);
    const name = groups.has(picked) ? picked : (today.next?.join(" ") ?? [...groups.keys()][0]);
    const tab = ([key, rows]) => {
      const has = (state) => rows.some((row) => row.state === state);
      const mark = has("running") ? "● " : has("due") ? "" : "✔ ";
      const node = button(`${mark}Cohort ${rows[0].cohort}`, () => {
        picked = key;
        show();
      });
      return Object.assign(node, { ariaPressed: key === name, title: rows[0].study });
    };
    fill(cohorts, [...groups].map(tab));
    if (!name) {
      const how = el("code", "rigloop study");
      return fill(body, el("p.empty", "No animal is in a study. See ", how, "."));
    }
    const rows = groups.get(name);
    const due = rows.filter((row) => row.state === "due");
    const focused = document.activeElement;
    const foot = el(
      "div.line",
      el("label.last", simulated, " Simulate"),
      button(`Start cohort ${rows[0].cohort}`, () => start(due), "main"),
    );
    const heading = el("h3", `${rows[0].study} · cohort ${rows[0].cohort}`);
    fill(
      body,
      el("section.form", heading, table(HEADINGS, rows.map(cells)), due.length > 0 && foot),
    );
    focused?.focus();
  }

  async function load() {
    try {
      today = await ask(pc, "Morning");
      show();
    } catch (error) {
      fill(body, el("p.bad", error.message));
    }
  }

  return {
    node: el("div", title("This morning", where), cohorts, body, output),
    overview({ cards }) {
      const now = cards.map((card) => card.session + card.status + card.stored_as).join();
      if (now !== statuses) load();
      statuses = now;
    },
  };
}
