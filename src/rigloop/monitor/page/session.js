// One session. A panel appears when there is first something to show in it.

import { acts, settings } from "./acts.js";
import * as behaviour from "./behaviour.js";
import { diagram } from "./diagram.js";
import { el, fill } from "./dom.js";
import { reportLink } from "./finished.js";
import * as imaging from "./imaging.js";
import { watch } from "./link.js";
import { badges, progress, rewards, rigOf, timing, warnings } from "./overview.js";
import { stimulus } from "./stimulus.js";
import { timeStretch } from "./stretch.js";

// Title, size, the monitor's name for its data, and what draws it.
const PANELS = [
  ["Screen", "small", "stimulus", stimulus],
  ["Mean image", "small", "field", imaging.field],
  ["PCA trajectory", "small", "pca", imaging.pca],
  ["Explained variance", "small", "pca", imaging.explained],
  ["Tuning of cell", "small", "tuning", imaging.tuning],
  ["ΔF/F", "wide", "heat", imaging.heat],
  ["Events", "wide", "raster", behaviour.raster],
  ["Running", "wide", "speed", imaging.speed],
  ["Motion", "wide", "motion", imaging.motion],
  ["States", "third", "states", diagram],
  ["Cumulative trials", "third", "trials", behaviour.cumulative],
  ["By trial", "third", "trials", behaviour.trialValues],
  ["Measures", "wide", "measures", behaviour.measures],
  ["Latest trials", "half", "trials", behaviour.latestTrials],
  ["Settings", "third", "settings", settings],
  ["Log", "third", "log", behaviour.log],
];

function lazyPanel([title, size, source, make], session) {
  const [heading, host] = [el("h3", el("span", title)), el("div")];
  const node = el(`section.${size}`, { hidden: true, label: title }, heading, host);
  let draw;
  const show = (data) => {
    node.hidden = false;
    draw ??= make(host, { ...session, heading });
    draw(data);
  };
  return { node, source, show };
}

function head(card) {
  return [
    el(
      "div.line",
      el("h1", card.subject),
      badges(card),
      el("span.quiet", [card.experiment, rigOf(card)].filter(Boolean).join(" · ")),
      el("span.quiet.line", rewards(card)),
      el("span.last", card.trials > 0 && el("span.quiet", `trial ${card.trials}`)),
      el("strong.state", card.state),
      el("span", timing(card)),
    ),
    progress(card),
    (card.reason || card.stored_as) &&
      el("p", `${card.reason} `, card.stored_as && reportLink(card.pc, card.stored_as, "Report")),
    ...warnings(card),
  ].filter(Boolean);
}

export function sessionView({ pc, session: id }) {
  const chosen = { cell: 0, plane: 0 };
  const look = () => watch(pc, { session: id ?? "", ...chosen, ...stretch.look() });
  const stretch = timeStretch(look);
  let [about, card, cardText] = [];
  const session = {
    pc,
    session: id,
    stretch,
    chosen,
    about: () => about,
    choose(change) {
      Object.assign(chosen, change);
      look();
    },
  };
  const panels = PANELS.map((panel) => lazyPanel(panel, session));
  const [top, buttons, trouble] = [el("div.head"), el("fieldset.acts"), el("p.warning")];
  const grid = el("div.panels", ...panels.map((panel) => panel.node));
  const node = el("div.session", top, trouble, el("div.tools", stretch.node, buttons), grid);
  const lock = () => {
    const isOver = card?.status !== "running" && card?.status !== "lost";
    for (const each of node.querySelectorAll(".acts")) each.disabled = isOver;
  };
  look();
  return {
    node,
    overview({ cards }) {
      card = cards.find((each) => each.pc === pc && each.session === id);
      if (JSON.stringify(card) === cardText) return;
      cardText = JSON.stringify(card);
      // With its card gone, as after the monitor's restart, nothing may say that it still runs.
      top.className = `head is-${card?.status}`;
      fill(top, card && head(card));
      lock();
    },
    news({ time_s, panels: changed, error }) {
      if (error || changed) trouble.textContent = error ?? "";
      if (!changed) return;
      if (card) stretch.hear(time_s, card);
      if (changed.about && !about) {
        about = changed.about;
        acts(buttons, session);
      }
      for (const { source, show } of panels) if (source in changed) show(changed[source]);
      if (changed.settings) lock();
    },
    close() {
      stretch.close();
      watch();
    },
  };
}
