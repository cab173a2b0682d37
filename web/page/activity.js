// The rows of the holds, of the recent decisions, and of what observe mode lists.

import { having, make } from "./dom.js";
import { counted, number, size, someOf, span } from "./format.js";

/** @import { Decision, Hold, Misplaced } from "./service.js" */

/** @type {Record<string, string>} */
const STATES = {
  offered: "Held in every pool that passed, until one is chosen",
  pinned: "The claim has its node, and its volume is awaited",
  narrowed: "The caller has chosen its pool, and the volume is awaited",
  growing: "A bound claim asks for more than its volume has",
};

/** @param {Hold} hold */
export function holdRow({ id, state, size: bytes, pools, poolCount, age, left }) {
  return make(
    "tr",
    having(make("th", make("bdi.name", id), make("small", someOf(pools, poolCount))), { scope: "row" }),
    make("td", having(make("span.tag", state), { title: STATES[state] ?? "" })),
    make("td.number", size(bytes)),
    make("td.number", span(age), left !== null && make("small", `${span(left)} left`)),
  );
}

/** @param {Decision} decision */
export function decisionRow({ pod, age, tries, passed, refusals }) {
  const offered = refusals.reduce((sum, refusal) => sum + refusal.nodes, passed);
  const verdict =
    passed > 0
      ? make("span.badge.good", `Fits ${number(passed)} of ${number(offered)}`)
      : make("span.badge.bad", "Refused");
  const explain = having(make("button.name.link", pod), { "data-pod": pod, title: "Explain this pod" });
  return make(
    "li",
    make("div.decision", explain, verdict, make("small", tries > 1 && `${number(tries)} tries, last `, `${span(age)} ago`)),
    ...refusals.map(({ reason, nodes }) => make("small", `${counted(nodes, "node")}: ${reason.message}`)),
  );
}

/** @param {Misplaced} misplaced */
export function misplacedRow({ claim, size: bytes, reason, age, times }) {
  const when = make("small", times > 1 && `${number(times)} times, last `, `${span(age)} ago`);
  return make(
    "li",
    make("div.decision", make("bdi.name", claim), make("span.tag", size(bytes)), when),
    make("small", reason.message),
  );
}
