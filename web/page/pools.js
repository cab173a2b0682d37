// A pool's space as a stacked bar, and as a row of the table.

import { having, make } from "./dom.js";
import { number, size, someOf, span } from "./format.js";

/** @import { Pool, PoolRow, Space } from "./service.js" */

/**
 * What is left of the unaccounted space once its named parts are taken out.
 * @param {Space} space
 */
const unexplained = ({ unaccounted, thinPools = 0, doubt = 0 }) => unaccounted - thinPools - doubt;

/**
 * The parts in the order of the bar. They add up to the total, or to more if it is overcommitted.
 * @param {Space} space
 */
export function parts(space) {
  const { total, volumes, unaccounted, thinPools = 0, doubt = 0, held, spare, available } = space;
  const unsettled = total - volumes - unaccounted - held - spare - available;
  return [
    { name: "Volumes", bytes: volumes, meaning: "Volumes that Kubernetes knows of" },
    { name: "Thin pools", bytes: thinPools, meaning: "What a group's own thin pools take of it", isRare: true },
    { name: "Unaccounted", bytes: unexplained(space), meaning: "Taken outside Kubernetes" },
    { name: "Unsettled", bytes: unsettled, meaning: "Reported as taken, but not yet explained", isRare: true },
    { name: "Doubt", bytes: doubt, meaning: "May be free, and is withheld until the reports catch up", isRare: true },
    { name: "Held", bytes: held, meaning: "Promised to volumes that have not appeared yet" },
    { name: "Spare", bytes: spare + Math.min(available, 0), meaning: "Kept back by a setting", isRare: true },
    { name: "Free", bytes: available, meaning: "What new claims can have" },
  ].map((part) => ({
    ...part,
    bytes: Math.max(part.bytes, 0),
    text: size(Math.max(part.bytes, 0)),
    style: part.name.toLowerCase().replace(" ", "-"),
  }));
}

/** @param {Space} space */
export function doubtText({ doubt = 0, doubtEndsInSeconds }) {
  const end = typeof doubtEndsInSeconds === "number" ? `, which ends within ${span(doubtEndsInSeconds)}` : "";
  return doubt > 0 && `${size(doubt)} in doubt${end}`;
}

/** @param {Pool} pool */
export function writtenText({ thinUsage, thinUsageLimit }) {
  const limit = thinUsageLimit === undefined ? "" : `, limit ${thinUsageLimit}%`;
  return thinUsage !== undefined && `${thinUsage}% written${limit}`;
}

/** @param {Space} space */
export function bar(space) {
  const shown = parts(space).filter((part) => part.bytes > 0);
  const sum = shown.reduce((sum, part) => sum + part.bytes, 0);
  /** @type {(element: HTMLElement, bytes: number) => HTMLElement} */
  const sized = (element, bytes) => {
    element.style.width = `${((100 * bytes) / sum).toFixed(2)}%`;
    return element;
  };
  const segments = shown.map(({ name, bytes, text, style }) =>
    sized(having(make(`span.part.${style}`), { title: `${name}: ${text}` }), bytes),
  );
  const debt = -(space.available + space.spare + (space.doubt ?? 0));
  const excess = debt > 0 && sized(make("span.excess"), debt);
  const label = shown.map(({ name, text }) => `${name} ${text}`).join(", ");
  return having(make("div.bar", ...segments, excess), { role: "img", "aria-label": label || "No space" });
}

/**
 * The worst that is to be said of the pool. Doubt is no shortage, as it ends by itself.
 * @param {PoolRow} pool
 */
function warning(pool) {
  const { spare, total } = pool;
  const free = pool.available + (pool.doubt ?? 0);
  if (pool.isUnreadable) return make("span.badge.bad", "Unreadable");
  if (!pool.ready) return make("span.badge.bad", "Not ready");
  if (pool.pastUsageLimit) return make("span.badge.bad", "Past its usage limit");
  if (free + spare < 0) return make("span.badge.bad", `Overcommitted by ${size(-free - spare, Math.ceil)}`);
  if (pool.isNearUsageLimit) {
    return make("span.badge.warn", pool.thinUsageLimit === undefined ? "Almost all written" : "Near its usage limit");
  }
  if (free <= 0) return make("span.badge.warn", free < 0 ? "Using its spare" : "Full");
  if (free * 10 < total) return make("span.badge.warn", "Almost full");
  return pool.available * 10 < total && make("span.badge", "Awaiting reports");
}

/** @param {PoolRow} pool */
export function poolRow(pool) {
  const isOpen = pool.ready && !pool.pastUsageLimit;
  /** @type {(label: string, bytes: number) => HTMLElement} */
  const figure = (label, bytes) => {
    const cell = having(make("td.number", pool.isUnreadable ? "?" : size(bytes)), { "data-label": label });
    cell.classList.toggle("quiet", bytes === 0 || !isOpen);
    return pool.isUnreadable ? cell : having(cell, { title: `${number(bytes)} bytes` });
  };
  const details = [
    someOf(pool.nodes, pool.nodeCount) || "no node",
    pool.thinUsage !== undefined && `thin, ${writtenText(pool)}`,
    pool.thinPools && `${size(pool.thinPools)} in thin pools`,
    doubtText(pool),
    pool.spare > 0 && `${size(pool.spare)} spare`,
  ];
  const name = make("bdi.name", pool.name);
  return make(
    isOpen ? "tr" : "tr.closed",
    having(make("th", name, " ", warning(pool), make("small", details.filter(Boolean).join(" · "))), { scope: "row" }),
    make("td.usage", pool.problem ? make("span.problem", pool.problem) : bar(pool)),
    figure("Volumes", pool.volumes),
    figure("Unaccounted", unexplained(pool)),
    figure("Held", pool.held),
    figure("Free", pool.available),
    figure("Total", pool.total),
  );
}

/** @param {string} sentence */
export const stuckResize = (sentence) => make("p.notice.warn", make("strong", "Stuck resize"), " ", sentence);
