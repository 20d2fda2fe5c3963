// A study's morning: weigh a cohort, treat it, start it, and go on to the next.

import { badge, button, el, fill, form, keyedList, reporting, table, tableRow } from "./dom.js";
import { title } from "./finished.js";
import { ask } from "./link.js";
import { grams, measured, rewardCounts } from "./words.js";

const HEADINGS = ["Box", "Subject", "Today", "Weight (g)", "Treatments", "Rewards today", ""];
const cohortOf = (row) => `${row.study} ${row.cohort}`;

/** Its fields are made once. Redrawing one would record a weight that is only half typed. */
function animal({ box, subject }, { pc, load, start }) {
  const weight = el("input.narrow", { label: `Weight of ${subject}`, inputMode: "decimal" });
  const reason = el("input", { label: `Reason for ${subject}`, placeholder: "Reason to go ahead" });
  const [percent, warning, said] = [el("span.quiet"), el("p.warning"), el("output")];
  const [today, doses, rewards, state] = [el("div"), el("div"), el("span"), el("span")];
  const starter = button("Start", () => start([subject]));
  let weighed = Promise.resolve(true);

  async function act(type, fields) {
    const isDone = await reporting(said, "", () => ask(pc, type, { subject, ...fields() }));
    if (/reason/.test(said.textContent)) reason.hidden = false;
    await load();
    return isDone;
  }
  weight.onchange = () => {
    const fields = () => ({ weight_g: grams(weight.value), reason: reason.value });
    weighed = weight.value.trim() ? act("Weigh", fields) : Promise.resolve(true);
  };
  reason.onchange = () => said.className === "bad" && weight.onchange();

  function dose({ name, text, given }, isDue) {
    const say = (word, value) =>
      button(word, () => act("Give", () => ({ treatment: name, given: value })));
    const open = isDue && [say("Given", true), say("Skipped", false)];
    const outcome = given === null ? open : badge(given ? "given" : "skipped");
    return el("div.line", el("span", text || name), outcome);
  }

  const toTheNext = () => {
    const fields = [...document.querySelectorAll("input.narrow:enabled")];
    weight.blur();
    fields[fields.indexOf(weight) + 1]?.focus();
  };
  const weighing = [form(toTheNext, weight, percent), warning, reason, said];
  const cells = [box, el("strong", subject), today, weighing, doses, rewards, [starter, state]];
  return {
    node: tableRow(HEADINGS, cells),
    reason: () => reason.value,
    weighed: () => weighed,
    show(row) {
      const isDue = row.state === "due";
      const day = row.stage ? `${row.stage}, day ${row.day}` : "–";
      fill(today, day, el("p.quiet", [row.experiment, row.why].filter(Boolean).join(" · ")));
      Object.assign(weight, { defaultValue: row.weight_g ?? "", disabled: !isDue });
      fill(percent, row.weight_percent && `${row.weight_percent.toFixed(0)} % of baseline`);
      fill(warning, row.warning && `⚠ ${row.warning}`);
      reason.hidden = !(isDue && (row.needs_reason || reason.value));
      fill(doses, row.treatments.length ? row.treatments.map((each) => dose(each, isDue)) : "–");
      const water = row.rewards_today_ul != null && `, ${measured("_ul", row.rewards_today_ul)}`;
      fill(rewards, rewardCounts(row.rewards_today), water);
      fill(state, !isDue && badge(row.state));
      starter.hidden = !isDue;
    },
  };
}

export function morningView(where) {
  const { pc } = where;
  const [cohorts, heading, output] = [el("div.line.title"), el("h3"), el("output")];
  const [list, trouble] = [table(HEADINGS, []), el("p.empty")];
  const simulated = el("input", { type: "checkbox" });
  const due = () => rows.filter((row) => row.state === "due").map((row) => row.subject);
  const starter = button("", () => start(due()), "main");
  const foot = el("div.line", el("label.last", simulated, " Simulate"), starter);
  const body = el("section.form", { hidden: true }, heading, list, foot);
  const animals = new Map();
  let [today, rows, picked, statuses] = [];

  const showAnimals = keyedList(
    list.querySelector("tbody"),
    (row) => row.subject,
    (row) => animals.set(row.subject, animal(row, { pc, load, start })).get(row.subject).node,
    (_, row) => animals.get(row.subject).show(row),
  );
  const pick = (name) => {
    picked = name;
    show();
  };
  const showCohorts = keyedList(
    cohorts,
    (tab) => tab.name,
    (tab) => button("", () => pick(tab.name)),
    (node, { name, ...properties }) => Object.assign(node, properties),
  );

  async function start(only) {
    const { study, cohort } = rows[0];
    picked = cohortOf(rows[0]);
    const isStarted = await reporting(output, "Starting…", async () => {
      for (const name of only) {
        if (!(await animals.get(name).weighed())) throw new Error(`Correct ${name}'s weight.`);
      }
      const reasons = Object.fromEntries(only.map((name) => [name, animals.get(name).reason()]));
      const request = { study, cohort, only, reasons, simulated: simulated.checked };
      const errors = Object.entries(await ask(pc, "StartCohort", request));
      const failed = errors.map((each) => each.join(": "));
      if (failed.length) throw new Error(`Not started. ${failed.join(" ")}`);
      return `Started ${only.join(", ")}.`;
    });
    await load();
    if (isStarted && !due().length) pick(null); // The next can be weighed while this one runs.
  }

  function show() {
    const groups = Map.groupBy(today.rows, cohortOf);
    const shown = groups.has(picked) ? picked : (today.next?.join(" ") ?? [...groups.keys()][0]);
    showCohorts(
      [...groups].map(([name, members]) => {
        const has = (state) => members.some((row) => row.state === state);
        const mark = has("running") ? "● " : has("due") ? "" : "✔ ";
        const textContent = `${mark}Cohort ${members[0].cohort}`;
        return { name, textContent, title: members[0].study, ariaPressed: name === shown };
      }),
    );
    body.hidden = !shown;
    fill(trouble, !shown && ["No animal is in a study. See ", el("code", "rigloop study"), "."]);
    if (!shown) return;
    rows = groups.get(shown);
    showAnimals(rows);
    heading.textContent = `${rows[0].study} · cohort ${rows[0].cohort}`;
    starter.textContent = `Start cohort ${rows[0].cohort}`;
    foot.hidden = !due().length;
  }

  async function load() {
    try {
      today = await ask(pc, "Morning");
      show();
    } catch (error) {
      fill(trouble, el("span.bad", error.message));
    }
  }

  return {
    node: el("div", title("This morning", where), cohorts, trouble, body, output),
    overview({ cards }) {
      const now = cards.map((card) => card.session + card.status + card.stored_as).join();
      if (now !== statuses) load();
      statuses = now;
    },
  };
}
