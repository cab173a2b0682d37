// The box that explains a pod: the verdict on each node, grouped by cause, with the arithmetic.

import { recall, remember } from "./address.js";
import { find, make, update } from "./dom.js";
import { counted, size } from "./format.js";
import { bar, doubtText, parts, writtenText } from "./pools.js";
import { Refused, fetchExplanation } from "./service.js";

/** @import { Explanation, Group, Need, Verdict } from "./service.js" */

/** `namespace/name`, or a name in the default namespace. */
const POD_NAME = /^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\/)?[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/;

export function startExplaining() {
  const form = /** @type {HTMLFormElement} */ (find("#explain"));
  const input = /** @type {HTMLInputElement} */ (find("#pod"));
  const [verdict, details, clear] = [find("#verdict"), find("#explanation"), find("[type=reset]", form)];
  // An answer to any question but the latest is dropped.
  let latest = 0;

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [question, pod] = [++latest, input.value.trim()];
    remember("pod", pod);
    update(verdict, make("span.quiet", "Asking…"));
    update(details);
    clear.hidden = false;
    try {
      const explanation = await fetchExplanation(pod);
      if (question !== latest) return;
      const badge = explanation.fits ? make("span.badge.good", "Fits") : make("span.badge.bad", "Does not fit");
      const time = make("small", `as of ${new Date().toLocaleTimeString()}`);
      update(verdict, badge, make("strong", explanation.summary), time);
      update(details, ...describe(explanation));
    } catch (error) {
      if (question === latest) update(verdict, make("span.problem", whyNoAnswer(pod, error)));
    }
  });

  form.addEventListener("reset", () => {
    latest++;
    remember("pod", false);
    update(verdict);
    update(details);
    clear.hidden = true;
    input.focus();
  });

  find("#decisions").addEventListener("click", ({ target }) => {
    const pod = target instanceof HTMLElement && target.dataset.pod;
    if (!pod) return;
    input.value = pod;
    form.requestSubmit();
    find(".primary", form).focus({ preventScroll: true });
    form.scrollIntoView();
  });

  input.value = recall("pod") ?? "";
  if (input.value) form.requestSubmit();
}

/**
 * @param {string} pod
 * @param {unknown} error
 */
function whyNoAnswer(pod, error) {
  if (!(error instanceof Refused)) return "Headroom cannot be reached.";
  if (POD_NAME.test(pod)) return error.message;
  return `“${pod}” is not a pod's name. Write namespace/pod in lower case, as in shop/db-0.`;
}

/** @param {Explanation} explanation */
function describe({ claims, groups, remedies, notes }) {
  const claimTags = claims.map((claim) => {
    const details = [claim.bound ? "bound" : size(claim.needed, Math.ceil), claim.class];
    return make("li.tag", make("bdi.name", claim.name), ` ${details.filter(Boolean).join(" · ")}`);
  });
  return [
    claims.length > 0 && make("ul.claims", ...claimTags),
    remedies.length > 0 &&
      make("div.remedies", make("h3", "What would make it fit"), make("ul", ...remedies.map((it) => make("li", it)))),
    ...groups.map(describeGroup),
    ...notes.map((note) => make("p.note.quiet", note)),
  ];
}

/** @param {Group} group */
function describeGroup({ message, count, nodes }) {
  const hasFigures = nodes.some((node) => node.needs.length > 0);
  return make(
    "div.group",
    make("h3", `${counted(count, "node")}: `, make("span", message ?? "fits")),
    ...(hasFigures ? nodes.map(describeNode) : [make("p", nodes.map(({ node }) => node).join(", "))]),
    count > nodes.length && make("small", `and ${counted(count - nodes.length, "other")}`),
  );
}

/** @param {Verdict} verdict */
function describeNode({ node, score, needs }) {
  return make(
    "div.node",
    make("div", make("bdi.name", node), score !== null && make("small", `score ${score}`)),
    make("div", ...needs.map(describeNeed)),
  );
}

/** @param {Need} need */
function describeNeed({ needed, shortBy, pool, heldBy }) {
  const taken = parts(pool).filter(({ name, bytes }) => name !== "Free" && name !== "Spare" && bytes > 0);
  const terms = [`${size(pool.total)} total`, ...taken.map(({ text, name }) => `${text} ${name.toLowerCase()}`)];
  if (pool.spare > 0) terms.push(`${size(pool.spare)} spare`);
  const holders = heldBy.map(({ id, state, size: bytes }) => `${id} (${size(bytes)}, ${state})`);
  const limits = [
    writtenText(pool),
    pool.maximumVolumeSize !== undefined && `largest volume ${size(pool.maximumVolumeSize)}`,
    doubtText(pool),
  ];
  return make(
    "div.need",
    make(
      "p",
      `Needs ${size(needed, Math.ceil)} in `,
      make("bdi", pool.name),
      " ",
      shortBy > 0 && make("span.badge.bad", `Short by ${size(shortBy, Math.ceil)}`),
      ...limits.flatMap((text) => (text ? [" ", make("span.badge", text)] : [])),
    ),
    bar(pool),
    make("small", `${terms.join(" − ")} = ${size(pool.available)} free`),
    holders.length > 0 && make("small", `Held for ${holders.join(", ")}`),
  );
}
