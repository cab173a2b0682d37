//! The ledger's state, and how facts and time change it.

mod account;
mod attach;
mod claims;
mod classes;
mod derived;
mod holds;
mod nodes;
mod pools;
mod sources;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) use attach::{Attachments, SlotOffer};
pub(crate) use claims::{ClaimRecord, Claims};
pub(crate) use classes::{Choice, Classes, Layout, Slot};
pub use holds::HoldState;
pub(crate) use holds::{Hold, Holds, Part, Shares};
pub(crate) use nodes::{NodeId, Nodes};
pub(crate) use pools::{Balance, PoolId, Pools};
pub(crate) use sources::Origin;
pub(crate) use volumes::Volumes;

use crate::decide::Waiting;
use crate::facts::{Change, Fact, Feature, Link, Replica};
use crate::{Id, Map, Settings, Time};

/// How long an object that was read directly stands in for the watcher's copy.
const ASSUMED_FOR: Duration = Duration::from_secs(120);

/// Everything that Headroom knows and has promised.
#[derive(Clone)]
pub struct Ledger {
    pub(crate) settings: Settings,
    pub(crate) now: Time,
    pub(crate) nodes: Nodes,
    pub(crate) pools: Pools,
    pub(crate) volumes: Volumes,
    pub(crate) classes: Classes,
    pub(crate) claims: Claims,
    pub(crate) holds: Holds,
    pub(crate) attachments: Attachments,
    pub(crate) links: Map<Id, Link>,
    pub(crate) replicas: Map<Id, Vec<Replica>>,
    pub(crate) waiting: Waiting,
    /// `None` until the switch has been read.
    pub(crate) replication: Option<bool>,
    pub(crate) snapshots_readable: bool,
    /// False during the first listing, when the facts are incomplete and nothing is derived from them.
    pub(crate) listed: bool,
    /// Grows whenever an answer may have changed.
    pub(crate) revision: u64,
    /// The watches have delivered everything that was due by then.
    heard_through: Time,
    /// When each pool's next doubt can be settled.
    doubts: BTreeSet<(Time, PoolId)>,
    timers: BTreeSet<(Time, Timer)>,
    assumed: Map<(Assumed, Id), Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Hold(Id),
    Slots(Id),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Assumed {
    Claim,
    Binding,
    Class,
}

impl Assumed {
    fn kind_of(fact: &Fact) -> Option<Self> {
        match fact {
            Fact::Claim(_) => Some(Self::Claim),
            Fact::Binding(_) => Some(Self::Binding),
            Fact::Class(_) => Some(Self::Class),
            _ => None,
        }
    }

    fn removal(self) -> Fact {
        match self {
            Self::Claim => Fact::Claim(None),
            Self::Binding => Fact::Binding(None),
            Self::Class => Fact::Class(None),
        }
    }
}

impl Ledger {
    /// An empty ledger. Apply what exists, then call [`Ledger::finish_listing`].
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            now: Time::default(),
            nodes: Nodes::default(),
            pools: Pools::default(),
            volumes: Volumes::default(),
            classes: Classes::default(),
            claims: Claims::default(),
            holds: Holds::default(),
            attachments: Attachments::default(),
            links: Map::default(),
            replicas: Map::default(),
            waiting: Waiting::default(),
            replication: None,
            snapshots_readable: false,
            listed: false,
            revision: 0,
            heard_through: Time::NEVER,
            doubts: BTreeSet::new(),
            timers: BTreeSet::new(),
            assumed: Map::default(),
        }
    }

    /// Takes in a watcher's event.
    pub fn apply(&mut self, change: Change, now: Time) {
        self.advance(now);
        if matches!(change.fact, Fact::Claim(_)) && !self.claims.admit_watched(&change) {
            // The claim that was read is a newer one of that name, and the watcher no longer knows the name.
            if matches!(change.fact, Fact::Claim(None)) {
                self.assumed.insert((Assumed::Claim, change.id), self.now + ASSUMED_FOR);
            }
            return;
        }
        if let Some(kind) = Assumed::kind_of(&change.fact).filter(|_| !self.assumed.is_empty()) {
            self.assumed.remove(&(kind, change.id));
        }
        self.store(change);
    }

    /// Takes in a claim, PersistentVolume or class that was read directly, until the watcher catches up.
    pub fn assume(&mut self, change: Change, now: Time) {
        self.advance(now);
        let Some(kind) = Assumed::kind_of(&change.fact) else { return };
        let (known, wanted) = match kind {
            Assumed::Claim => (self.claims.get(change.id).is_some(), self.claims.admit_read(&change)),
            Assumed::Binding => (false, self.claims.binding(change.id).is_none()),
            Assumed::Class => (false, self.classes.get(change.id).is_none()),
        };
        // An object that the watcher knows of will get its deletion from the watcher too.
        if (wanted && !known) || self.assumed.contains_key(&(kind, change.id)) {
            self.assumed.insert((kind, change.id), self.now + ASSUMED_FOR);
        }
        if wanted {
            self.store(change);
        }
    }

    /// Whether only a direct read vouches for the claim.
    pub(crate) fn is_only_assumed(&self, claim: Id) -> bool {
        self.assumed.contains_key(&(Assumed::Claim, claim))
    }

    fn store(&mut self, Change { id, version, fact }: Change) {
        self.revision += 1;
        match fact {
            Fact::Node(node) => self.set_node(id, node),
            Fact::Report(pools) => self.set_report(id, pools),
            Fact::Volume(volume) => self.set_volume(id, volume),
            Fact::Claim(claim) => self.set_claim(id, version, claim),
            Fact::Binding(binding) => self.set_binding(id, binding),
            Fact::Class(class) => self.change_classes(|classes, pools| classes.set(id, class, pools)),
            Fact::Link(link) => set(&mut self.links, id, link),
            Fact::AttachLimits(limits) => self.set_attach_limits(id, limits),
            Fact::Mounts(mounts) => self.set_mounts(id, mounts),
            Fact::Publishes(driver, on) => {
                self.change_classes(|classes, _| classes.set_publishes(driver, on))
            }
            Fact::Feature(Feature::Snapshots, on) => self.snapshots_readable = on,
            Fact::Feature(Feature::Replication, on) => {
                self.replication = Some(on);
                self.change_classes(|_, _| ());
            }
            Fact::ReplicaClass(class) => {
                self.change_classes(|classes, _| classes.set_replica_class(id, class))
            }
            Fact::ReplicaPool(pool) => {
                self.change_classes(|classes, pools| classes.set_replica_pool(id, pool, pools));
            }
            Fact::Replicas(replicas) => set(&mut self.replicas, id, replicas),
        }
        self.calibrate_changed();
    }

    /// Says that every kind has been listed once, and derives the holds and the free space.
    pub fn finish_listing(&mut self, now: Time) {
        self.advance(now);
        if std::mem::replace(&mut self.listed, true) {
            return;
        }
        self.classes.forget_layouts();
        for id in self.claims.ids() {
            self.refresh_claim_as_listed(id);
        }
        self.calibrate_changed();
        self.revision += 1;
    }

    /// Lets time pass: expired holds stop counting, and reports that have had their time are believed.
    /// Every call that takes `now` does this first.
    pub fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        while let Some(&(due, timer)) = self.timers.first().filter(|(due, _)| *due <= self.now) {
            self.timers.remove(&(due, timer));
            self.revision += 1;
            match timer {
                Timer::Hold(id) => self.expire_hold(id),
                Timer::Slots(id) => self.set_slot_offer(id, None),
            }
        }
        while let Some(&(due, pool)) = self.doubts.first().filter(|(due, _)| *due <= self.settled_through()) {
            self.doubts.remove(&(due, pool));
            self.revision += 1;
            self.pools.mark_changed(pool);
        }
        self.calibrate_changed();
    }

    /// Whether [`Ledger::advance`] would do more than set the clock.
    pub(crate) fn has_work_due(&self, now: Time) -> bool {
        self.timers.first().is_some_and(|&(due, _)| due <= now)
            || self.doubts.first().is_some_and(|&(due, _)| due <= now.min(self.heard_through))
    }

    fn settled_through(&self) -> Time {
        self.now.min(self.heard_through)
    }

    /// Clears what has expired.
    pub fn sweep(&mut self, now: Time) {
        self.advance(now);
        self.clear_expired_holds();
        self.claims.forget_unused_values();
        let mut lapsed: Vec<_> =
            self.assumed.extract_if(|_, until| *until <= now).map(|(key, _)| key).collect();
        lapsed.sort_unstable();
        for (kind, id) in lapsed {
            self.store(Change { id, version: 0, fact: kind.removal() });
        }
    }

    /// Says that the watches have delivered everything that was due by `time`. The default is for ever.
    ///
    /// A pool's doubts are settled only up to that time, because a watch that has died in silence must not
    /// make a volume look reported. Those that it makes due are settled at once.
    pub fn set_heard_through(&mut self, time: Time) {
        self.heard_through = time;
        self.advance(self.now);
    }

    /// [`Ledger::set_heard_through`] for a caller that knows only whether a watch is broken.
    pub fn set_reports_delayed(&mut self, delayed: bool) {
        self.set_heard_through(if delayed { Time::default() } else { Time::NEVER });
    }

    /// Whether any node limits the volumes of a managed driver, so that pods must be watched.
    pub fn has_attach_limits(&self) -> bool {
        self.attachments.has_limits()
    }

    /// Grows whenever an answer may have changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }
}

fn set<V>(map: &mut Map<Id, V>, id: Id, value: Option<V>) {
    match value {
        Some(value) => map.insert(id, value),
        None => map.remove(&id),
    };
}
