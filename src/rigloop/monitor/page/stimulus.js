// A still sketch of what the screen shows. It does not drift or flash, as the room is dark.

import { el, fill } from "./dom.js";
import { measured } from "./words.js";

const [WIDTH, HEIGHT] = [320, 180];
const PX_PER_DEG = 3;
const grey = (level) => `hsl(0 0% ${Math.round(level * 60)}%)`;

function bars(ctx, { spatial_frequency_cpd, contrast, profile, phase_cycles }) {
  for (let x = -WIDTH; x < WIDTH; x += 2) {
    const wave = Math.cos(2 * Math.PI * ((x / PX_PER_DEG) * spatial_frequency_cpd - phase_cycles));
    ctx.fillStyle = grey(0.5 + 0.5 * contrast * (profile === "square" ? Math.sign(wave) : wave));
    ctx.fillRect(x, -WIDTH, 3, 2 * WIDTH);
  }
}

function checks(ctx, { width_deg, check_deg }) {
  const [width, side] = [width_deg * PX_PER_DEG, Math.max(2, check_deg * PX_PER_DEG)];
  for (let row = 0; row * side < 2 * WIDTH; row++) {
    ctx.fillStyle = grey(row % 2);
    ctx.fillRect(-width / 2, row * side - WIDTH, width, side);
  }
}

function sketch(ctx, showing) {
  ctx.reset();
  ctx.fillStyle = grey(showing.type === "dark" ? 0 : 0.5);
  ctx.fillRect(0, 0, WIDTH, HEIGHT);
  ctx.translate(WIDTH / 2, HEIGHT / 2);
  if (showing.diameter_deg) {
    ctx.translate(showing.azimuth_deg * PX_PER_DEG, -showing.elevation_deg * PX_PER_DEG);
    ctx.arc(0, 0, (showing.diameter_deg / 2) * PX_PER_DEG, 0, 7);
    ctx.clip();
  }
  ctx.rotate((-(showing.direction_deg ?? 0) * Math.PI) / 180);
  if (showing.type === "grating") bars(ctx, showing);
  if (showing.type === "bar") checks(ctx, showing);
  ctx.fillStyle = "#e69f00";
  if ("direction_deg" in showing) ctx.fill(new Path2D("M-30,-4 H10 V-13 L32,0 10,13 V4 H-30"));
  if (showing.type === "movie") ctx.fill(new Path2D("M-16,-22 22,0 -16,22"));
}

export function stimulus(host) {
  const canvas = el("canvas.screen", { width: WIDTH, height: HEIGHT });
  const [name, details] = [el("strong.state"), el("p.legend")];
  fill(host, canvas, name, details);
  return ({ value: showing }) => {
    sketch(canvas.getContext("2d"), showing);
    const keys = ["direction_deg", "spatial_frequency_cpd", "temporal_frequency_hz", "sweep_s"];
    const facts = keys.filter((key) => key in showing).map((key) => measured(key, showing[key]));
    name.textContent = showing.type;
    details.textContent = showing.file?.split(/[\\/]/).at(-1) ?? facts.join(" · ");
  };
}
