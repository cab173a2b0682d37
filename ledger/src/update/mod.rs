//! Changes: each function carries one fact or one decision through to everything that it affects.
//!
//! They all take a `Transaction`, so none has to think of time, calibration or the revision. A fact enters at
//! `intake` and goes down this list, never up:
//!
//! 1. `topology`: a node or a report changes which pools a node has.
//! 2. `volumes`, `snapshots` and `claims`: a volume changes its pools' accounts, and a claim changes what should be held.
//! 3. `refresh`: a hold is made to agree with its claim and its volume.
//! 4. `implied`: a claim or a PersistentVolume stands for a volume that has no resource.
//! 5. `charging`: a logical volume is stored and charged in one step.
//!
//! `offers`, `reservations` and `admissions` record what was granted to the scheduler, to callers of the reservation API
//! and through the guard. `attempts` ends a pod's offers, and `stored_offers` hands them to a successor. `names` forgets the
//! nodes and pools that nothing refers to.

pub(crate) mod admissions;
pub(crate) mod attempts;
mod charging;
mod claims;
mod implied;
pub(crate) mod intake;
pub(crate) mod names;
pub(crate) mod offers;
mod refresh;
pub(crate) mod reservations;
mod snapshots;
pub(crate) mod stored_offers;
mod topology;
pub(crate) mod volumes;
