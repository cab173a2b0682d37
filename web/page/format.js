// Figures as people read them.

const UNITS = ["B", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** @type {(count: number) => string} */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * A size as the commands write it: to two decimals, and in Ti or more only where that is exact, so that figures add up.
 * @param {number} bytes
 * @param {(value: number) => number} round Down for what there is and up for what is needed, so that
 *   acting on the figure works.
 */
export function size(bytes, round = Math.floor) {
  if (bytes === 0) return "0";
  const power = UNITS.findLastIndex((_, power) => {
    const value = Math.abs(bytes) / 1024 ** power;
    return value >= 1 && (power <= UNITS.indexOf("Gi") || Number.isInteger(value * 100));
  });
  return `${round((bytes / 1024 ** power) * 100) / 100}${UNITS[power]}`.replace("-", "−");
}

/** @param {number} seconds A whole number. */
export function span(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** @param {number} seconds */
export function latency(seconds) {
  if (seconds < 0.001) return `${Math.round(seconds * 1e6)} µs`;
  return seconds < 1 ? `${(seconds * 1e3).toFixed(1)} ms` : `${seconds.toFixed(1)} s`;
}

/** @type {(names: string[], count: number) => string} */
export const someOf = (names, count) =>
  names.join(", ") + (count > names.length ? ` and ${number(count - names.length)} more` : "");
