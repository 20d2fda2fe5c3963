// Panels that any task has. Each takes its element and the session, and returns how to show data.

import {
  category,
  chart,
  colour,
  fromZero,
  line,
  ranked,
  steps,
  timeChart,
  WHOLE,
} from "./charts.js";
import { el, fill, option, table } from "./dom.js";
import { clock, measured, nameAndUnit, shown, withUnit } from "./words.js";

const LANE_PX = 26;

export function legend(labels, order = labels) {
  return order
    .filter((label) => labels.includes(label))
    .map((label) => {
      const swatch = el("i");
      swatch.style.background = category(order.indexOf(label));
      return el("span", swatch, label);
    });
}

const colourOrder = (lane) => (lane.kind === "stimulus" ? ranked(lane.labels) : lane.labels);

/** The state and the screen use the same colours, so each key says whose it is. */
const laneKey = (lane) =>
  lane.labels.length
    ? [el("strong", `${lane.name}:`), ...legend(lane.labels, colourOrder(lane))]
    : [];

function paintLane(ctx, lane, x, top, bottom, nowS) {
  const [times, levels] = lane.steps;
  const order = colourOrder(lane);
  const colours = lane.labels.map((label) => category(order.indexOf(label)));
  const leastPx = (times.length < 400 ? 2.5 : 1) * devicePixelRatio;
  levels.forEach((level, at) => {
    if (!level) return;
    const from = x(times[at]);
    ctx.fillStyle = colours[level - 1] ?? colour(lane.kind);
    ctx.fillRect(from, top, Math.max(leastPx, x(times[at + 1] ?? nowS) - from), bottom - top);
  });
}

export function raster(host, { stretch }) {
  const [key, counts] = [el("p.legend"), el("p.legend.counts")];
  const plot = el("div");
  let lanes = [];
  const paint = (ctx, x, y) => {
    lanes.forEach((lane, index) => {
      const half = lane.kind === "state" ? 0.14 : 0.34;
      paintLane(ctx, lane, x, y(-index + half), y(-index - half), stretch.nowS());
    });
  };
  fill(host, plot, el("div.line", counts, key));
  const y = {
    range: () => [0.5 - Math.max(1, lanes.length), 0.5],
    splits: () => lanes.map((_, index) => index + 1 - lanes.length),
    values: () => lanes.map((lane) => lane.name.slice(0, 15)).reverse(),
  };
  const height = () => 48 + LANE_PX * lanes.length;
  const redraw = timeChart(plot, stretch, { y, paint, height });
  return (latest) => {
    lanes = latest;
    redraw();
    const counted = lanes.filter((lane) => lane.kind !== "state" && lane.kind !== "stimulus");
    fill(counts, ...counted.map((lane) => el("span", `${lane.name} × ${lane.onsets}`)));
    fill(key, ...lanes.map(laneKey));
  };
}

const sinceTheStart = ({ stretch }) => ({
  label: "time (s)",
  range: () => [0, Math.max(10, stretch.nowS())],
});

/** A value holds until the present. */
const untilNow = ([times, values], { stretch }) =>
  times.length
    ? [
        [...times, Math.max(times.at(-1), stretch.nowS())],
        [...values, values.at(-1)],
      ]
    : [[]];

export function cumulative(host, session) {
  const y = { label: "trials begun (count)", incrs: WHOLE };
  const show = chart(host, { x: sinceTheStart(session), y, series: [steps()], height: 200 });
  return ({ cumulative: [times, counts] }) =>
    show(
      untilNow(
        [
          [0, ...times],
          [0, ...counts],
        ],
        session,
      ),
    );
}

export function trialValues(host, { choose, heading }) {
  const choice = el("select", {
    label: "Column",
    onchange: () => choose({ column: choice.value }),
  });
  heading.append(choice);
  let column = "";
  const dots = line(1, { paths: () => null, points: { show: true, size: 5, fill: category(1) } });
  const show = chart(host, {
    x: { label: "trial (number)", incrs: WHOLE, range: (_, __, high) => [0, high + 1] },
    y: { label: () => withUnit(column), range: fromZero },
    series: [dots],
    height: 200,
  });
  return (trials) => {
    column = trials.column ?? "";
    if (choice.length !== trials.columns.length) {
      fill(choice, ...trials.columns.map((name) => option(name, withUnit(name))));
      choice.value = column;
    }
    show(trials.values);
  };
}

export const latestTrials =
  (host) =>
  ({ latest }) => {
    const names = [...new Set(latest.flatMap(Object.keys))].filter((name) => name !== "cut_off");
    const cell = (name, value) =>
      /^(start|stop)_s$|_(on|off)_s$/.test(name) && value?.toFixed
        ? value.toFixed(2)
        : shown(value);
    const rows = latest.map((trial) => names.map((name) => cell(name, trial[name])));
    fill(host, table(names.map(withUnit), rows));
  };

export function measures(host, session) {
  const tiles = new Map();
  function tile(key) {
    const [value, plot] = [el("strong"), el("div")];
    const [name, unit] = nameAndUnit(key);
    host.append(el("div.tile", el("span.quiet", name), value, plot));
    // With no unit, a measure is a count for as long as it stays whole, and else a pure number.
    let isCount = true;
    const y = { label: () => unit || (isCount ? "count" : "no unit"), size: 32 };
    const show = chart(plot, { x: sinceTheStart(session), y, series: [steps()], height: 110 });
    return (measure) => {
      isCount = measure.history[1].every(Number.isInteger);
      value.textContent = measured(key, measure.value);
      show(untilNow(measure.history, session));
    };
  }
  host.classList.add("tiles");
  return (all) => {
    for (const [key, measure] of Object.entries(all)) {
      if (!tiles.has(key)) tiles.set(key, tile(key));
      tiles.get(key)(measure);
    }
  };
}

export const log = (host) => (lines) => {
  const item = ([timeS, kind, text]) =>
    el(`li.is-${kind}`, el("time", clock(timeS)), el("span.quiet", kind), el("span", text));
  fill(host, el("ol.log", lines.toReversed().map(item)));
};
