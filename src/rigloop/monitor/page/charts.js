// uPlot, in the page's theme.

const open = new Set();
const CATEGORIES = 8;
export const LEFT_PX = 92; // Plots against time are stacked, so they share one margin.

const styles = new Map();
export function colour(name) {
  if (!styles.has(name)) {
    styles.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  }
  return styles.get(name);
}

export const category = (index) => colour(`category-${index % CATEGORIES}`);

/** Labels in the order of their colours, so that a direction's colour is the same each day. */
export const ranked = (labels) =>
  labels.toSorted((a, b) => a.localeCompare(b, "en", { numeric: true }));

export function closeCharts() {
  for (const close of open) close();
  open.clear();
  styles.clear();
}

const axis = (own) => ({
  stroke: colour("quiet"),
  font: "11px system-ui, sans-serif",
  labelFont: "11px system-ui, sans-serif",
  labelSize: 16,
  gap: 3,
  grid: { stroke: colour("grid"), width: 1 },
  ticks: { show: false },
  ...own,
});

export const fromZero = (_, low, high) => [Math.min(0, low ?? 0), high > 0 ? high * 1.1 : 1];

export const line = (index = 0, own = {}) => ({
  stroke: category(index),
  width: 1.5,
  points: { show: false },
  ...own,
});

export const steps = () => line(0, { paths: uPlot.paths.stepped({ align: 1 }) });

export const WHOLE = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 5e4, 1e5, 1e6];

/**
 * `x` and `y` are uPlot's options for an axis, with its `range`. `paint` draws inside the axes.
 * Returns a function that shows new columns, or with no argument follows the ranges.
 */
export function chart(host, { x, y, height = 170, series = [{}], paint }) {
  const nothing = [[0], ...series.map(() => [null])];
  const heightPx = () => height.call?.() ?? height;
  const size = () => ({ width: Math.max(host.clientWidth, 120), height: heightPx() });
  const clipped = (plot) => {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    const toPixels = (scale) => (value) => plot.valToPos(value, scale, true);
    paint(ctx, toPixels("x"), toPixels("y"));
    ctx.restore();
  };
  const plot = new uPlot(
    {
      ...size(),
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: x.range },
        y: { range: y.range ?? fromZero, dir: y.dir ?? 1 },
      },
      axes: [axis({ size: 20, space: 45, ...x }), axis({ size: 36, space: 24, ...y })],
      series: [{}, ...series],
      hooks: paint ? { draw: [clipped] } : {},
    },
    nothing,
    host,
  );
  const resizing = new ResizeObserver(() => plot.setSize(size()));
  resizing.observe(host);
  open.add(() => {
    resizing.disconnect();
    plot.destroy();
  });
  return (columns = plot.data) => {
    if (plot.height !== heightPx()) plot.setSize(size());
    plot.setData(columns[0].length ? columns : nothing);
  };
}

/** A chart of the stretch of time that the page is looking at. */
export function timeChart(host, stretch, { y, ...own }) {
  const x = { label: "time (s)", range: stretch.range, space: 70 };
  const show = chart(host, { ...own, x, y: { size: LEFT_PX - (y.label ? 16 : 0), ...y } });
  stretch.followers.set(host, show);
  return show;
}

export const bytes = (base64) => {
  const text = atob(base64);
  const array = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) array[at] = text.charCodeAt(at);
  return array;
};
