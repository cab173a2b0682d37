//! The bounds on timing, in milliseconds. The simulation goes up to what Headroom assumes, and no further.

pub type Millis = u64;

pub const SECOND: Millis = 1000;
pub const NEVER: Millis = Millis::MAX;

/// How long an offer or a narrowed reservation lasts: what it stands for must be seen by then.
pub const HOLD: Millis = 60 * SECOND;
/// From a grant to the write that acts on it: a claim's pin, or a replica's volume resource.
pub const ACTING: Millis = 2 * SECOND;
/// From a write to its event, on a watch that works.
pub const DELIVERY: Millis = HOLD - ACTING - SECOND;
/// One step of a provisioner.
pub const PROVISIONING: Millis = 10 * SECOND;
/// How long the API's caller asks for its offer to last.
pub const CALLER_OFFER: Millis = 2 * SECOND;

/// The service grants nothing for this long after a start.
pub const PAUSE: Millis = 3 * SECOND;
/// The service grants nothing once a watch has been broken for this long.
pub const STALE: Millis = 45 * SECOND;
/// The longest that a filter waits for offers to settle.
pub const WAITING: Millis = 3500;
/// For this long, a volume that turns up may explain a report that came before it.
pub const OVERTAKING: Millis = 2 * SECOND;
pub const SWEEP: Millis = 30 * SECOND;

/// kube-scheduler tries a refused pod again after this long, woken or not.
pub const RETRY: Millis = 300 * SECOND;
/// With nothing happening for this long, every hold has ended and every report has had its time.
pub const QUIET: Millis = 270 * SECOND;
