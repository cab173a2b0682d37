// The two cards at the top: the cluster's space, and the actor's mailbox.

import { having, make } from "./dom.js";
import { counted, latency, number, size } from "./format.js";
import { bar, doubtText, parts } from "./pools.js";

/** @import { Latency, Mailbox, Status } from "./service.js" */

/** @param {Status} status */
export function spaceCard({ space, pools, unreadableKinds }) {
  const leftOut = pools.all - space.open;
  const scope = counted(space.open, "pool") + (leftOut > 0 ? `, without ${number(leftOut)} closed to new volumes` : "");
  const legend = parts(space)
    .filter((part) => part.bytes > 0 || !part.isRare)
    .map(({ name, text, style, meaning }) =>
      having(make("div", make("dt", make(`span.part.${style}`), name), make("dd", text)), { title: meaning }),
    );
  const doubt = doubtText(space);
  return [
    make("p.headline", make("strong", size(space.available)), ` free of ${size(space.total)} in ${scope}`),
    bar(space),
    make("dl.legend", ...legend),
    doubt && make("p.note.quiet", `${doubt}. That space may be free, and is withheld until the reports catch up.`),
    unreadableKinds.length > 0 &&
      make("p.problem", `Since the start, unreadable ${unreadableKinds.join(", ")} were left out. The log names them.`),
  ];
}

/** @param {Mailbox} mailbox */
export function mailboxCard({ depth, messages, queued, handling, timeouts, rejections }) {
  const [handled, peak] = [messages.reduce((sum, count) => sum + count, 0), Math.max(...messages)];
  const columns = messages.map((count) => {
    const column = make(count > 0 ? "span.busy" : "span");
    column.style.height = `${Math.round((100 * count) / Math.max(peak, 1))}%`;
    return column;
  });
  const label = `Messages in each second, ${number(peak)} at most`;
  /** @type {(name: string, times: Latency) => HTMLElement} */
  const timing = (name, { mean, longest }) =>
    make("div", make("dt", `${name}, mean`), make("dd", latency(mean), make("small", ` max ${latency(longest)}`)));
  return [
    make("p.headline", make("strong", number(depth)), ` waiting, ${number(handled)} handled`),
    having(make("div.pulse", ...columns), { role: "img", "aria-label": label, title: label }),
    make("dl.legend", timing("Wait", queued), timing("Handling", handling)),
    timeouts + rejections > 0 &&
      make("p.problem", `Since the start: ${number(timeouts)} timed out, ${number(rejections)} shed`),
  ];
}
