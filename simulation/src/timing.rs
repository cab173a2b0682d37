//! The bounds on timing, in milliseconds. The simulation goes up to what Headroom assumes, and no further.

pub type Millis = u64;

pub const SECOND: Millis = 1000;
pub const NEVER: Millis = Millis::MAX;

/// How long a narrowed reservation or an offer of attachment slots lasts: what it stands for must be seen by then.
pub const HOLD: Millis = 60 * SECOND;
/// From a narrow to the write of the replica's volume resource.
pub const ACTING: Millis = 3499;
/// How long an offer of space lasts if its pod shows nothing. The waits below add up to less, with [`DELIVERY`].
pub const BIND_TIMEOUT: Millis = 600 * SECOND;
/// The longest wait at Permit, and that of each of the scheduler's writes with a backlog and without one.
pub const PERMIT: Millis = 60 * SECOND;
pub const BACKLOG: Millis = 220 * SECOND;
pub const PROMPT_WRITE: Millis = 1500;
/// From the guard's answer to the write.
pub const LANDING: Millis = 2 * SECOND;
/// An offer is in the store by this age.
pub const STORED_WITHIN: Millis = SECOND;
/// A pod that another extender refused last time is taken to be refused again if it has no pin by then.
pub const VETO_ASSUMED_AFTER: Millis = 2 * SECOND;
/// An offer keeps a pod out for this long at most once its own pod is gone or refused.
pub const OFFER_ENDS_WITHIN: Millis = 10 * SECOND;
/// From a write to its event, on a watch that works.
pub const DELIVERY: Millis = HOLD - ACTING - SECOND;
/// One step of a provisioner.
pub const PROVISIONING: Millis = 10 * SECOND;
/// From a PersistentVolume's creation to its claim's binding, where the binder is behind.
pub const SLOW_BINDING: Millis = 40 * SECOND;
/// How long the API's caller asks for its offer to last.
pub const CALLER_OFFER: Millis = 2 * SECOND;

/// The longest that a list takes, and that a call for the store or for the Lease takes each way.
pub const LISTING: Millis = 5 * SECOND;
pub const CALLING_STORE: Millis = 200;
pub const CALLING_LEASE: Millis = 1500;

/// The service grants nothing for this long after its first listing.
pub const PAUSE: Millis = 3 * SECOND;
/// The default of the config key `max-staleness`.
pub const MAX_STALENESS: Millis = 45 * SECOND;
/// How far behind a watch may be when it breaks, so that granting stops before a hold runs out unseen.
pub const BEHIND_AT_BREAK: Millis = DELIVERY - MAX_STALENESS;
pub const WATCH_LASTS: Millis = headroom_actors::core::WATCH_LASTS.as_millis() as Millis;
pub const WATCH_GRACE: Millis = headroom_actors::core::WATCH_GRACE.as_millis() as Millis;
/// How long an HTTP handler waits, how long its request may be parked, and how often it looks for a leader.
pub const DEADLINE: Millis = headroom_actors::DEADLINE.as_millis() as Millis;
pub const WAITING: Millis = 3500;
pub const LOOK_FOR_LEADER: Millis = 250;
/// Between ticks while a request waits, and once nothing has happened for `CALM_AFTER`.
pub const TICK: Millis = 100;
pub const CALM_TICK: Millis = 7 * SECOND;
pub const CALM_AFTER: Millis = 20 * SECOND;
/// For this long, a volume that turns up may explain a report that came before it.
pub const OVERTAKING: Millis = 2 * SECOND;

/// A driver's count of volumes stays in force for this long after its entry has left the CSINode.
pub const LIMIT_OUTLASTS_ENTRY: Millis = 600 * SECOND;

/// kube-scheduler tries a refused pod again after this long, woken or not.
pub const RETRY: Millis = 300 * SECOND;
pub const LOOK_FOR_OVERDUE: Millis = 30 * SECOND;
/// With nothing happening for this long, every hold has ended and every report has had its time.
pub const QUIET: Millis = 270 * SECOND;
