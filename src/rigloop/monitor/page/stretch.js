// The stretch of a session's time that its scrolling plots show.

import { button, el } from "./dom.js";

const SPANS_S = { "30 s": 30, "2 min": 120, "10 min": 600, "Whole session": null };
const FRAME_MS = 40;

export function timeStretch(onChange) {
  let [spanS, endS, durationS] = [30, null, 1];
  let [heardS, heardMs, isMoving] = [0, 0, false];
  let drawnS = 0;
  const nowS = () => heardS + (isMoving ? Math.min(1, (performance.now() - heardMs) / 1000) : 0);
  // A session may be planned to last far longer than it has so far.
  const wholeS = () => {
    const roundS = 30 * 2 ** Math.max(0, Math.ceil(Math.log2((heardS + 1) / 30)));
    return Math.max(1, heardS > durationS + 1 ? roundS : Math.min(durationS, roundS));
  };
  const look = () => ({ span_s: spanS ?? wholeS(), end_s: spanS ? endS : null });
  const range = () => {
    const { span_s, end_s } = look();
    const start = spanS ? Math.max(0, (end_s ?? nowS()) - span_s) : 0;
    return [start, start + span_s];
  };

  const slider = el("input", { type: "range", min: 0, max: 1000, value: 1000, label: "Look back" });
  const live = button("Live", () => lookBack(1000));
  const spans = Object.entries(SPANS_S).map(([text, value]) => {
    const choose = () => {
      spanS = value;
      changed();
    };
    return [button(text, choose), value];
  });
  function mark() {
    for (const [node, value] of spans) node.ariaPressed = value === spanS;
    live.ariaPressed = look().end_s === null;
    slider.disabled = spanS === null;
  }
  function changed() {
    mark();
    onChange();
  }
  function lookBack(place) {
    slider.value = place;
    const firstS = Math.min(spanS ?? 0, heardS);
    endS = place < 1000 ? firstS + ((heardS - firstS) * place) / 1000 : null;
    changed();
  }
  slider.oninput = () => lookBack(slider.valueAsNumber);
  mark();

  const followers = new Map();
  const scrolling = setInterval(() => {
    const [start, end] = range();
    const edgeS = Math.min(end, nowS());
    if (document.hidden || Math.abs(edgeS - drawnS) < (end - start) / 2000) return;
    drawnS = edgeS;
    for (const [host, redraw] of followers) {
      const { top, bottom } = host.getBoundingClientRect();
      if (bottom > 0 && top < innerHeight) redraw();
    }
  }, FRAME_MS);

  return {
    node: el("div.stretch", el("div.choice", ...spans.map(([node]) => node)), slider, live),
    followers,
    range,
    look,
    nowS,
    hear(timeS, card) {
      const before = look().span_s;
      [heardS, heardMs, isMoving] = [timeS, performance.now(), card.status === "running"];
      durationS = card.duration_s;
      if (look().span_s !== before) onChange();
    },
    close: () => clearInterval(scrolling),
  };
}
