// How names, numbers and times are written.

const UNITS = {
  cm_s: "cm/s",
  s: "s",
  ms: "ms",
  cm: "cm",
  px: "px",
  hz: "Hz",
  deg: "°",
  cpd: "cycles/°",
  ul: "µl",
  g: "g",
};
const CAPITALS = { iti: "ITI", pca: "PCA", gosi: "gOSI", gdsi: "gDSI", rms: "RMS" };

/** "response_time_s" is ["response time", "s"]. */
export function nameAndUnit(key) {
  const suffix = Object.keys(UNITS).find((each) => key.endsWith(`_${each}`));
  const words = (suffix ? key.slice(0, -suffix.length - 1) : key).split("_");
  const name = words.map((word) => (Object.hasOwn(CAPITALS, word) ? CAPITALS[word] : word));
  return [name.join(" "), UNITS[suffix] ?? ""];
}

export function withUnit(key) {
  const [name, unit] = nameAndUnit(key);
  return unit ? `${name} (${unit})` : name;
}

/** Missing is a dash, never zero. */
export function shown(value) {
  if (value == null) return "–";
  if (typeof value !== "number") return typed(value);
  const isWhole = Number.isInteger(value) || Math.abs(value) >= 100;
  return String(isWhole ? Math.round(value) : Number(value.toPrecision(3)));
}

export const measured = (key, value) =>
  value == null ? "–" : `${shown(value)} ${nameAndUnit(key)[1]}`.trim().replace(" °", "°");

/** As it would be typed after `--set`. */
export const typed = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function clock(timeS) {
  const whole = Math.max(0, Math.floor(timeS));
  const two = (part) => String(part).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const head = minutes >= 60 ? `${Math.floor(minutes / 60)}:${two(minutes % 60)}` : minutes;
  return `${head}:${two(whole % 60)}`;
}

/** A weight as typed, with a point or a comma. Empty is null. */
export function grams(text) {
  if (!text.trim()) return null;
  if (!/^\d+([.,]\d+)?$/.test(text.trim())) throw new Error(`'${text}' is not a weight in grams.`);
  return Number(text.replace(",", "."));
}

export const rewardCounts = (byPort) =>
  Object.entries(byPort)
    .map(([port, count]) => `${count} ${port}`)
    .join(", ") || "–";
