//! Every limit on what a caller may send, with its reason. `docs/api.md` lists them for users.

use std::time::Duration;

/// A scheduler without `nodeCacheCapable` sends whole Nodes: 5,000 of 25 KiB fit.
pub(crate) const SCHEDULER_BODY: usize = 128 << 20;

/// The Deckhouse extender's limit, and room for [`POOLS`] with long names.
pub(crate) const OTHER_BODY: usize = 10 << 20;

/// A claim before and after a write, each of the 3 MiB that the API server takes, and the rest of the review.
pub(crate) const ADMISSION_BODY: usize = 8 << 20;

/// The two shares of the API port's memory, and the most that a request of the first may take. The second is for
/// the largest body and the work on it.
pub(crate) const SMALL_REQUESTS_MEMORY: usize = 32 << 20;
pub(crate) const LARGE_REQUESTS_MEMORY: usize = SCHEDULER_BODY + (8 << 20);
pub(crate) const SMALL_REQUEST: usize = 4 << 20;

/// Each share of the admission port's own memory. Anyone may call there, and must not starve the API port.
pub(crate) const ADMISSION_MEMORY: usize = ADMISSION_BODY;

/// What it takes to copy the pools of the largest cluster out of the actor and encode them, for a report or a scrape.
pub(crate) const REPORT_MEMORY: usize = 8 << 20;

/// What `/cache` takes for 20,000 reservations with as many pools as it names.
pub(crate) const CACHE_MEMORY: usize = 56 << 20;

/// What a question takes for its manifests and its copy of the ledger.
pub(crate) const QUESTION_MEMORY: usize = 32 << 20;

/// Long enough for stalled callers to be cut off a few times over, and short enough to answer within the deadline.
pub(crate) const WAIT_FOR_MEMORY: Duration = Duration::from_secs(2);

/// A caller has stalled if it takes this long to move one step of the memory that it holds. At that pace it would
/// need [`BODY_TIME`] for all of it.
pub(crate) const STALLED_AFTER: Duration = Duration::from_millis(500);
pub(crate) const STEPS_OF_PROGRESS: usize = 20;

/// Real Pods and Nodes nest about 15 deep.
pub(crate) const NESTING: usize = 100;

pub(crate) const NODES: usize = 200_000;

/// All the node names of a request, which are copied: 30,000 of the longest, or [`NODES`] of 40 bytes.
pub(crate) const NAME_BYTES: usize = 8 << 20;

/// Any one string, which may be copied or quoted. No object is larger.
pub(crate) const STRING_BYTES: usize = POD_BYTES;

/// Each volume and condition of a Pod takes forty times the bytes of `{}`. Real Pods have some hundreds.
pub(crate) const MAPS_IN_POD: usize = 100_000;

/// The API server's have 36 bytes.
pub(crate) const UID_LENGTH: usize = 64;

pub(crate) const CLAIMS_PER_POD: usize = headroom_ledger::Pod::MAX_CLAIMS;

/// The API server takes no larger object.
pub(crate) const POD_BYTES: usize = 3 << 20;

/// Every pod of the largest supported cluster.
pub(crate) const VICTIMS: usize = 150_000;

/// Ten for each of 5,000 nodes.
pub(crate) const POOLS: usize = 50_000;

/// `namespace/claim` is at most 317 bytes.
pub(crate) const ID_LENGTH: usize = 512;

pub(crate) const TTL: Duration = Duration::from_secs(24 * 3600);

/// Thousands of pods and claims, as the commands send them to `/v1/explain` and `/v1/plan`.
pub(crate) const MANIFESTS: usize = 4 << 20;

/// Each question has its own copy of the ledger and takes a core, which scheduling must not go short of.
pub(crate) const QUESTIONS_AT_ONCE: usize = 2;

/// A search on the status page. No name in Kubernetes is longer than `namespace/name` can be.
pub(crate) const SEARCH_LENGTH: usize = ID_LENGTH;

pub(crate) const CONNECTIONS_PER_WORKER: usize = 2048;
pub(crate) const STREAMS_PER_CONNECTION: u32 = 128;

/// For the TLS handshake, and again for a request's head.
pub(crate) const HEAD_TIME: Duration = Duration::from_secs(5);
/// For a request's body, and for each chunk of a long answer.
pub(crate) const BODY_TIME: Duration = Duration::from_secs(10);

/// Longer than the 90 s for which Go keeps an idle connection, so that a POST never races our close.
pub(crate) const IDLE_TIME: Duration = Duration::from_secs(120);
