// What can be done to a running session. The session itself checks each act, and stores it.

import { button, el, fill, form, reporting } from "./dom.js";
import { ask } from "./link.js";
import { typed } from "./words.js";

const SURE_MS = [400, 5000]; // A double click is not a confirmation.

const commander =
  ({ pc, session }, output) =>
  (command, value, done) =>
    reporting(output, "…", () => ask(pc, "Command", { session, command, value }).then(() => done));

function stopButton(stop) {
  let askedMs = null;
  const node = button(
    "Stop",
    () => {
      if (askedMs !== null) return performance.now() - askedMs > SURE_MS[0] && stop();
      [askedMs, node.textContent] = [performance.now(), "Really stop?"];
      setTimeout(() => {
        [askedMs, node.textContent] = [null, "Stop"];
      }, SURE_MS[1]);
    },
    "danger",
  );
  return node;
}

export function acts(host, session) {
  const output = el("output");
  const command = commander(session, output);
  const note = el("input", { placeholder: "Add a note", label: "Note", maxLength: 10000 });
  const addNote = async () => {
    if (await command("note", note.value, "Noted.")) note.value = "";
  };
  const reward = (port) =>
    button(`Reward: ${port}`, () => command("reward", { port }, `Asked for one from ${port}.`));
  fill(
    host,
    session.about().reward_ports.map(reward),
    form(addNote, note, el("button", "Note")),
    stopButton(() => command("stop", null, "")),
    output,
  );
}

export function settings(host, session) {
  const [rows, output] = [el("fieldset.settings.acts"), el("output")];
  const command = commander(session, output);
  const inputs = new Map();
  fill(host, rows, output);
  function row(key) {
    const input = el("input", { label: key });
    const set = () => command("set", { key, text: input.value }, `${key} is changed.`);
    rows.append(form(set, el("label", el("span", key), input), el("button", "Set")));
    return input;
  }
  return (values) => {
    for (const [key, value] of Object.entries(values)) {
      if (!inputs.has(key)) inputs.set(key, row(key));
      // Only a field whose setting has changed is rewritten, so typing in another is kept.
      const input = inputs.get(key);
      const text = value === null ? "" : typed(value);
      if (input.defaultValue !== text) input.value = input.defaultValue = text;
    }
  };
}
