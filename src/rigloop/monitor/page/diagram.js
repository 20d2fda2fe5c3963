// The task's states on a ring, with the present one lit.

import { category } from "./charts.js";
import { fill, svg } from "./dom.js";

const [ANY, END] = ["(any state)", "(end)"];
const NODE_HEIGHT = 38;
const BEND = 26;

function places(names) {
  const radius = names.length > 1 ? Math.max(80, 21 * names.length) : 0;
  return new Map(
    names.map((name, index) => {
      const angle = (2 * Math.PI * index) / names.length - (names.length === 2 ? Math.PI / 2 : 0);
      const [x, y] = [1.6 * radius * Math.sin(angle), -radius * Math.cos(angle)];
      return [name, { x, y, width: Math.max(76, 8 * name.length + 22) }];
    }),
  );
}

/** Where the line from a node's centre towards a point leaves the node. */
function border(node, x, y) {
  const [dx, dy] = [x - node.x, y - node.y];
  const share = Math.min((node.width / 2 + 4) / Math.abs(dx), (NODE_HEIGHT / 2 + 4) / Math.abs(dy));
  return `${node.x + dx * share},${node.y + dy * share}`;
}

function arrow(from, to, label) {
  const drawn = (d, x, y) => [
    svg("path", { d, class: "arrow", "marker-end": "url(#head)" }),
    svg("text", { x, y, class: "condition" }, label.length > 30 ? `${label.slice(0, 29)}…` : label),
  ];
  if (from === to) {
    const out = from.y > 0 ? 1 : -1;
    const y = from.y + out * (NODE_HEIGHT / 2 + 3);
    return drawn(`M${from.x - 12},${y} c-12,${out * 30} 36,${out * 30} 24,0`, from.x, y + out * 32);
  }
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const aside = (by) => [
    (from.x + to.x) / 2 + (by * (to.y - from.y)) / length,
    (from.y + to.y) / 2 - (by * (to.x - from.x)) / length,
  ];
  const via = aside(BEND);
  return drawn(`M${border(from, ...via)} Q${via} ${border(to, ...via)}`, ...aside(BEND));
}

export function diagram(host, { about }) {
  const { states, transitions } = about().diagram;
  const links = transitions.map(({ source, target, label }) => ({
    from: source === "*" ? ANY : source,
    to: target === "*" ? END : target,
    label,
  }));
  const nodes = places([...new Set([...states, ...links.flatMap(({ from, to }) => [from, to])])]);
  const pairs = Map.groupBy(links, ({ from, to }) => `${from} ${to}`);
  const arrows = [...pairs.values()].map((same) => {
    const label = same.flatMap((link) => link.label || []).join(" | ");
    return arrow(nodes.get(same[0].from), nodes.get(same[0].to), label);
  });
  const boxes = [...nodes].map(([name, { x, y, width }]) => {
    const isState = states.includes(name);
    const count = svg("text", { x, y: y + 10, class: "count" });
    const place = { x: x - width / 2, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT };
    const title = svg("text", { x, y: isState ? y - 6 : y }, name);
    const box = svg("g", { class: "node" }, svg("rect", { ...place, rx: 9 }), title, count);
    if (isState) box.style.setProperty("--own", category(states.indexOf(name)));
    return { name, box, count, isState };
  });
  const tip = { viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6 };
  const head = svg(
    "marker",
    { id: "head", orient: "auto", ...tip },
    svg("path", { d: "M0,0 8,4 0,8" }),
  );
  const picture = svg(
    "svg",
    { class: "diagram", role: "img", "aria-label": "State diagram" },
    head,
    arrows.map(([path]) => path),
    boxes.map(({ box }) => box),
    arrows.map(([, label]) => label),
  );
  fill(host, picture);
  const { x, y, width, height } = picture.getBBox();
  const spare = Math.max(8, (300 - width) / 2);
  picture.setAttribute("viewBox", `${x - spare} ${y - 8} ${width + 2 * spare} ${height + 16}`);
  picture.style.height = `${Math.max(200, height + 16)}px`;
  return ([state, entries]) => {
    for (const { name, box, count, isState } of boxes) {
      box.classList.toggle("lit", name === state);
      if (isState) count.textContent = `× ${Object.hasOwn(entries, name) ? entries[name] : 0}`;
    }
  };
}
