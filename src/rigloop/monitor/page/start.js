// One table sets up every box. The browser remembers it from day to day.

import { button, el, fill, option, reporting, table } from "./dom.js";
import { title } from "./finished.js";
import { ask } from "./link.js";
import { grams, typed } from "./words.js";

const HEADINGS = ["Rig", "Subject", "Experiment", "Weight (g)", "Settings", "Simulate", ""];
const SETTING = /(?:"[^"]*"|'[^']*'|[^;"'])+|["'].*/g; // A ; inside quotes is part of the value.

function box(pc, choices, saved) {
  const select = (label, names, value, ...first) => {
    // A file that has gone is refused at the start. Another must never take its place unasked.
    const gone = value && !names.includes(value) && option(value, `${value} (missing)`);
    const node = el("select", { label }, first, gone || null, ...names.map((name) => option(name)));
    node.value = value ?? "";
    return node;
  };
  const rig = select("Rig", choices.rigs, saved.rig, option("", "none (simulation)"));
  const experiment = select("Experiment", choices.experiments, saved.experiment ?? "holebox");
  const subject = el("input", { label: "Subject", placeholder: "ID", value: saved.subject ?? "" });
  subject.setAttribute("list", "subjects");
  const weight = el("input.narrow", { label: "Weight", inputMode: "decimal" });
  const reason = el("input", { label: "Reason", placeholder: "Reason to go ahead", hidden: true });
  const placeholder = "name=value; name=value";
  const settings = el("input", { label: "Settings", placeholder, value: saved.settings ?? "" });
  const simulated = el("input", { type: "checkbox", label: "Simulate", checked: saved.simulated });
  const [output, defaults] = [el("output"), el("output")];
  const values = () => ({
    rig: rig.value,
    subject: subject.value.trim(),
    experiment: experiment.value,
    settings: settings.value,
    simulated: simulated.checked,
  });
  const showDefaults = () =>
    reporting(defaults, "Reading…", async () => {
      const all = await ask(pc, "Defaults", { experiment: experiment.value });
      const lines = Object.entries(all).map(([key, value]) => `${key}=${typed(value ?? "")}`);
      return lines.join("; ");
    });
  experiment.onchange = () => fill(defaults);
  async function start() {
    starter.disabled = true;
    const following = setInterval(async () => {
      const said = await ask(pc, "Starting", { subject: values().subject }).catch(() => "");
      if (said && output.className === "waiting") output.textContent = said;
    }, 500);
    await reporting(output, "Starting…", async () => {
      await ask(pc, "Start", {
        ...values(),
        settings: (settings.value.match(SETTING) ?? []).map((each) => each.trim()).filter(Boolean),
        weight_g: grams(weight.value),
        reason: reason.value,
      });
      [weight.value, reason.value] = ["", ""];
      return "Started.";
    });
    clearInterval(following);
    reason.hidden = !(reason.value || /reason/.test(output.textContent));
    starter.disabled = false;
  }
  const starter = button("Start", start);
  const cells = [
    rig,
    subject,
    experiment,
    [weight, reason],
    [el("div.together", settings, button("Defaults", showDefaults)), defaults],
    simulated,
    [starter, output],
  ];
  return { cells, values, start: () => values().subject && !starter.disabled && start() };
}

export function startView(where) {
  const { pc } = where;
  const [body, output] = [el("section.form", { hidden: true }), el("output")];
  let boxes = [];
  const save = () =>
    localStorage.setItem(`boxes ${pc}`, JSON.stringify(boxes.map((each) => each.values())));
  body.onchange = save;
  reporting(output, "Reading the lab's folder…", async () => {
    const choices = await ask(pc, "Choices");
    const saved = JSON.parse(localStorage.getItem(`boxes ${pc}`));
    const usual = choices.rigs.length
      ? choices.rigs.map((rig) => ({ rig }))
      : [{ simulated: true }];
    boxes = (saved ?? usual).map((each) => box(pc, choices, each));
    const change = (changed) => {
      boxes = changed;
      save();
      show();
    };
    const another = () => box(pc, choices, { ...boxes.at(-1)?.values(), rig: "", subject: "" });
    const startAll = () => {
      const started = boxes.filter((each) => each.start()).length;
      output.textContent = started ? "" : "Type a subject for each box that should start.";
    };
    function show() {
      const rows = boxes.map((each) => each.cells);
      fill(
        body,
        table(HEADINGS, rows),
        el("datalist", { id: "subjects" }, ...choices.subjects.map((name) => option(name))),
        el(
          "div.line",
          button("Add a box", () => change([...boxes, another()])),
          boxes.length > 1 && button("Remove the last", () => change(boxes.slice(0, -1))),
          el("span.quiet", `Rigs and experiments come from ${choices.folder}`),
          button("Start all", startAll, "main.last"),
        ),
      );
      body.hidden = false;
    }
    show();
  });
  return { node: el("div", title("Start sessions", where), body, output) };
}
