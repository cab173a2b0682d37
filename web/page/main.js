// Asks the service for its status every two seconds while the page is in view, and shows it.

import { decisionRow, holdRow, misplacedRow } from "./activity.js";
import { find, inPlace, make, update } from "./dom.js";
import { startExplaining } from "./explain.js";
import { counted, number } from "./format.js";
import { Listing } from "./listing.js";
import { poolRow, stuckResize } from "./pools.js";
import { Refused, fetchStatus } from "./service.js";
import { mailboxCard, spaceCard } from "./summary.js";

/** @import { Notice, Status } from "./service.js" */

const POLL_MS = 2000;

const pools = new Listing("pools", {
  row: poolRow,
  key: ({ name }) => name,
  whenEmpty: "No driver reports a pool.",
  changed: refresh,
});
const holds = new Listing("holds", {
  row: holdRow,
  // A replicated volume has a narrowed hold in each of its pools.
  key: ({ id, state, pools }) => JSON.stringify([id, state === "narrowed" && pools]),
  whenEmpty: "No space is held.",
  changed: refresh,
});
const decisions = new Listing("decisions", {
  row: decisionRow,
  key: ({ pod }) => pod,
  whenEmpty: "No pod with a managed claim has been judged yet.",
  changed: refresh,
});
const misplaced = new Listing("misplaced", {
  row: misplacedRow,
  key: ({ claim }) => claim,
  whenEmpty: "No claim has gone where it does not fit.",
  changed: refresh,
});
const listings = [pools, holds, decisions, misplaced];

/** @type {"live" | "pausing" | "paused"} It is "paused" once the service keeps the reading that is shown. */
let mode = "live";
let nextPoll = 0;
/** An answer to any request but the latest is dropped. */
let latest = 0;
/** @type {Status | undefined} */
let shown;

async function refresh() {
  clearTimeout(nextPoll);
  const [request, query] = [++latest, new URLSearchParams()];
  listings.forEach((listing) => listing.addTo(query));
  if (mode !== "live") query.set("paused-at", `${shown?.reading ?? 0}`);
  /** @type {() => void} */
  const draw = await fetchStatus(query).then(
    (status) => () => show(status),
    (error) => () => showFailure(error),
  );
  if (request !== latest) return;
  inPlace(listings.map((listing) => listing.rowInUse).find(Boolean), draw);
  if (mode === "live" && !document.hidden) nextPoll = setTimeout(refresh, POLL_MS);
}

/** @param {Status} status */
function show(status) {
  const notices = [...status.notices];
  if (mode === "live" || status.reading !== shown?.reading) {
    showSummary(status);
    if (mode === "paused") {
      const text = `The service no longer has the figures that were paused. These are from ${timeOf(status)}.`;
      notices.push({ level: "warn", title: "Moved on", text });
    }
  }
  pools.show(status.pools);
  holds.show(status.holds);
  decisions.show(status.decisions);
  misplaced.show(status.misplaced);
  showNotices(notices, status.isSnapshot ? "Snapshot" : "Live");
  document.body.classList.remove("outdated");
  shown = status;
  if (mode === "pausing") mode = "paused";
}

/** @param {Status} status */
function showSummary(status) {
  const counts = status.holdCounts.filter(({ count }) => count > 0);
  update(find("#version"), status.version);
  update(find("#space"), ...spaceCard(status));
  update(find("#mailbox"), ...mailboxCard(status.mailbox));
  update(find("#attention"), number(status.space.attention));
  update(find("#stuck-resizes"), ...status.stuckResizes.map(stuckResize));
  const { observing } = status;
  find("#misplaced").hidden = !observing;
  // Observe mode decides nothing.
  find("#decisions").hidden = Boolean(observing);
  update(find("#misplaced-counts"), observing && `${counted(observing.misplaced, "claim")}, in ${counted(observing.pins, "placement")}`);
  update(find("#hold-counts"), counts.map(({ state, count }) => `${number(count)} ${state}`).join(", "));
}

/** @type {(status: Status) => string} */
const timeOf = ({ reading }) => new Date(reading).toLocaleTimeString();

/** @param {unknown} error */
function showFailure(error) {
  const [title, why] =
    error instanceof Refused
      ? ["Cannot update", error.message]
      : ["Unreachable", "Headroom does not answer. Check that it runs, and any port-forward to it"];
  const age = shown ? ` The figures are from ${timeOf(shown)}.` : "";
  showNotices([{ level: "bad", title, text: `${why}.${age}` }]);
  document.body.classList.add("outdated");
}

/**
 * @param {Notice[]} notices
 * @param {string} [whenWell]
 */
function showNotices(notices, whenWell) {
  const [worst] = notices;
  const boxes = notices.map(({ level, title, text }) => make(`p.notice.${level}`, make("strong", title), " ", text));
  update(find("#notices"), ...boxes);
  if (mode === "live") showState(worst?.title ?? whenWell, worst?.level ?? "good");
  document.title = worst ? `${worst.title} · Headroom` : "Headroom";
}

/** @type {(text: string | undefined, level: string) => void} */
function showState(text, level) {
  find("#state").className = `badge ${level}`;
  update(find("#state"), text);
}

find("#pause").addEventListener("click", () => {
  mode = mode === "live" ? "pausing" : "live";
  update(find("#pause"), mode === "live" ? "Pause" : "Resume");
  if (mode !== "live") showState("Paused", "warn");
  refresh();
});
document.addEventListener("visibilitychange", () => {
  if (mode !== "live") return;
  clearTimeout(nextPoll);
  if (!document.hidden) refresh();
});

// What is scrolled to, or gets the focus, must not end up under the header.
const header = find("#top");
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${header.offsetHeight}px`;
}).observe(header);

startExplaining();
refresh();
