// The service's answers, and how to ask for them. Sizes are in bytes, times in seconds.

/**
 * @typedef {object} Space
 * @property {number} total
 * @property {number} volumes
 * @property {number} unaccounted With `doubt` and `thinPools`.
 * @property {number} [doubt]
 * @property {number | null} [doubtEndsInSeconds]
 * @property {number} [thinPools]
 * @property {number} held
 * @property {number} spare
 * @property {number} available Negative if more is charged than there is.
 */

/**
 * @template Row
 * @typedef {{rows: Row[], first: number, matching: number, all: number, page: number, pages: number}} Page
 */

/**
 * @typedef {object} PoolState
 * @property {string} name
 * @property {boolean} ready
 * @property {string} [problem]
 * @property {number} [maximumVolumeSize]
 * @property {number} [thinUsage] The percentage that is really written.
 * @property {number} [thinUsageLimit]
 * @property {boolean} [pastUsageLimit]
 */

/**
 * @typedef {Space & PoolState} Pool
 * @typedef {Pool & {nodes: string[], nodeCount: number, isUnreadable: boolean, isNearUsageLimit: boolean}} PoolRow
 * @typedef {{id: string, state: string, size: number}} Holder
 * @typedef {Holder & {pools: string[], poolCount: number, age: number, left: number | null}} Hold
 * @typedef {{reason: {cause: string, message: string}, nodes: number}} Refusal
 * @typedef {{pod: string, age: number, tries: number, passed: number, refusals: Refusal[]}} Decision
 * @typedef {{claim: string, size: number, reason: Refusal["reason"], age: number, times: number}} Misplaced
 * @typedef {{level: "warn" | "bad", title: string, text: string}} Notice
 * @typedef {{mean: number, longest: number}} Latency
 */

/**
 * @typedef {object} Mailbox
 * @property {number} depth
 * @property {number[]} messages How many in each second of the last minute, oldest first.
 * @property {Latency} queued
 * @property {Latency} handling
 * @property {number} timeouts
 * @property {number} rejections
 */

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {number} reading The ID of these figures, which is when they were read, in milliseconds since 1970.
 * @property {boolean} isSnapshot
 * @property {Notice[]} notices
 * @property {string[]} unreadableKinds Those of which an object has been left out since the start.
 * @property {string[]} stuckResizes In sentences.
 * @property {Space & {open: number, attention: number}} space
 * @property {{state: string, count: number}[]} holdCounts
 * @property {Mailbox} mailbox
 * @property {Page<PoolRow>} pools
 * @property {Page<Hold>} holds
 * @property {Page<Decision>} decisions
 * @property {{pins: number, misplaced: number} | null} observing Null while it enforces.
 * @property {Page<Misplaced>} misplaced
 */

/**
 * @typedef {{claims: string[], needed: number, shortBy: number, pool: Pool, heldBy: Holder[]}} Need
 * @typedef {{node: string, score: number | null, needs: Need[]}} Verdict
 * @typedef {{cause: string | null, message: string | null, count: number, nodes: Verdict[]}} Group
 */

/**
 * @typedef {object} Explanation
 * @property {string} verdict
 * @property {boolean} fits Of storage alone.
 * @property {boolean | null} schedulable Null if that is not known.
 * @property {string | null} placedOn
 * @property {{code: string, message: string, blocks: boolean}[]} causes
 * @property {string | null} schedulerMessage
 * @property {{name: string, class: string | null, bound: boolean, needed: number}[]} claims
 * @property {Group[]} usableGroups
 * @property {{message: string, count: number, nodes: {node: string}[]}[]} refusals By the scheduler itself.
 * @property {Record<string, string>} figures By node, the figure that caused its refusal.
 * @property {Record<string, Pool>} poolFigures By name, for the parts of `unaccounted`.
 * @property {string[]} steps
 * @property {string[]} unjudged
 * @property {string[]} notes
 */

/** A follower may wait 4 s for the leader, and then 4 s for its own actor. */
const TIMEOUT_MS = 10_000;

/** The service answered, but with an error. */
export class Refused extends Error {}

/** @type {(query: URLSearchParams) => Promise<Status>} */
export const fetchStatus = (query) => get(`page/status?${query}`);

/** @type {(pod: string) => Promise<Explanation>} */
export const fetchExplanation = (pod) => get(`v1/explain?${new URLSearchParams({ pod })}`);

/** @param {string} path Relative, so that the page works under a proxy's prefix. */
async function get(path) {
  const response = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  // A proxy's own error is often a whole page of markup.
  const isText = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Refused((isText && (await response.text()).trim()) || `HTTP status ${response.status}`);
}
