// A pod's explanation: plain causes first, then the verdict on each node, grouped by cause, with the arithmetic.

import { make } from "./dom.js";
import { counted, size, someOf } from "./format.js";
import { bar, doubtText, parts, writtenText } from "./pools.js";

/** @import { Explanation, Group, Need, Verdict } from "./service.js" */

/**
 * Green only if the whole answer is known, and nothing is wrong.
 * @param {Explanation} explanation
 */
export function badge({ placedOn, schedulable, fits, causes, claims }) {
  if (schedulable === false) return make("span.badge.bad", fits ? "Cannot be scheduled" : "Does not fit");
  const tone = causes.length > 0 ? "warn" : "good";
  if (placedOn) return make(`span.badge.${tone}`, "Placed");
  if (claims.length === 0) return make("span.badge", "No managed claim");
  if (schedulable) return make(`span.badge.${tone}`, "Fits");
  return make(causes.length > 0 ? "span.badge.warn" : "span.badge", "Storage fits");
}

/** @param {Explanation} explanation */
export function describe(explanation) {
  const { causes, schedulerMessage, claims, steps, usableGroups, refusals, unjudged, notes } = explanation;
  const claimTags = claims.map((claim) => {
    const details = [claim.bound ? "bound" : size(claim.needed, Math.ceil), claim.class];
    return make("li.tag", make("bdi.name", claim.name), ` ${details.filter(Boolean).join(" · ")}`);
  });
  // With no managed claim every node passes, which says nothing.
  const groups = usableGroups.filter(({ cause }) => cause || claims.length > 0);
  const remarks = [...notes, ...unjudged].filter((text) => causes.every(({ message }) => message !== text));
  return [
    ...causes.map(({ message, blocks }) => make(`p.cause.${blocks ? "bad" : "warn"}`, message)),
    schedulerMessage && make("p.note", make("strong", "The scheduler says: "), make("q", schedulerMessage)),
    claims.length > 0 && make("ul.claims", ...claimTags),
    steps.length > 0 &&
      make("div.remedies", make("h3", "What would help"), make("ul", ...steps.map((step) => make("li", step)))),
    ...groups.map((group) => describeGroup(group, explanation)),
    ...refusals.map(({ message, count, nodes }) => groupOf(count, message, namesOf(nodes, count))),
    ...remarks.map((remark) => make("p.note.quiet", remark)),
  ];
}

/** @type {(count: number, message: string, ...content: (HTMLElement | false)[]) => HTMLElement} */
const groupOf = (count, message, ...content) =>
  make("div.group", make("h3", `${counted(count, "node")}: `, make("span", message)), ...content);

/** @type {(nodes: {node: string}[], count: number) => HTMLElement} */
const namesOf = (nodes, count) => make("p", someOf(nodes.map(({ node }) => node), count));

/**
 * @param {Group} group
 * @param {Explanation} explanation
 */
function describeGroup({ message, count, nodes }, explanation) {
  const heading = message ?? "storage fits";
  if (nodes.every(({ needs }) => needs.length === 0)) return groupOf(count, heading, namesOf(nodes, count));
  const rest = count > nodes.length && make("small", `and ${counted(count - nodes.length, "other")}`);
  return groupOf(count, heading, ...nodes.map((node) => describeNode(node, explanation)), rest);
}

/**
 * @param {Verdict} verdict
 * @param {Explanation} explanation
 */
function describeNode({ node, score, needs }, { figures, poolFigures }) {
  /** @type {(need: Need) => Need} A need's own figures leave out the pod's holds, so they win. */
  const withNamedParts = (need) => ({ ...need, pool: { ...poolFigures[need.pool.name], ...need.pool } });
  return make(
    "div.node",
    make("div", make("bdi.name", node), score !== null && make("small", `score ${score}`)),
    make(
      "div",
      Object.hasOwn(figures, node) && make("p.problem", `Refused because ${figures[node]}.`),
      ...needs.map(withNamedParts).map(describeNeed),
    ),
  );
}

/** @param {Need} need */
function describeNeed({ needed, shortBy, pool, heldBy }) {
  const taken = parts(pool).filter(({ name, bytes }) => name !== "Free" && name !== "Spare" && bytes > 0);
  const terms = [`${size(pool.total)} total`, ...taken.map(({ text, name }) => `${text} ${name.toLowerCase()}`)];
  if (pool.spare > 0) terms.push(`${size(pool.spare)} spare`);
  const details = [
    `${terms.join(" − ")} = ${size(pool.available)} free`,
    writtenText(pool),
    pool.maximumVolumeSize !== undefined && `largest volume ${size(pool.maximumVolumeSize)}`,
  ];
  const holders = heldBy.map(({ id, state, size: bytes }) => `${id} (${size(bytes)}, ${state})`);
  const doubt = doubtText(pool);
  return make(
    "div.need",
    make(
      "p",
      `Needs ${size(needed, Math.ceil)} in `,
      make("bdi", pool.name),
      " ",
      shortBy > 0 && make("span.badge.bad", `Short by ${size(shortBy, Math.ceil)}`),
      " ",
      doubt && make("span.badge", doubt),
    ),
    bar(pool),
    make("small", details.filter(Boolean).join(" · ")),
    holders.length > 0 && make("small", `Held for ${holders.join(", ")}`),
  );
}
