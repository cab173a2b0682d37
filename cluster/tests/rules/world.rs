//! A ledger, its clock, and watchers' events. Lists of nodes, pools and verdicts are words in one string.

use std::time::Duration;

use headroom_cluster::snapshot::Snapshot;
use headroom_cluster::{Drivers, Identity, Kind};
use headroom_ledger::facts::Change;
use headroom_ledger::{Access, Ledger, NodeNames, Outcome, Pod, Settings, Time, Verdicts};

use crate::objects::*;

pub const DRY_RUN: Access = Access { may_hold: false, ..Access::NOW };

pub struct World {
    pub ledger: Ledger,
    pub drivers: Drivers,
    pub now: Time,
    version: u64,
}

pub fn names(nodes: &str) -> NodeNames {
    nodes.split_whitespace().collect()
}

pub fn snapshot(objects: impl IntoIterator<Item = Value>) -> Snapshot {
    let list = json!({"kind": "List", "items": objects.into_iter().collect::<Value>()});
    Snapshot::parse(list.to_string().as_bytes()).unwrap()
}

impl World {
    pub fn new(objects: impl IntoIterator<Item = Value>) -> Self {
        Self::configured(&[], Settings::default(), objects)
    }

    pub fn configured(
        drivers: &[&str],
        settings: Settings,
        objects: impl IntoIterator<Item = Value>,
    ) -> Self {
        let (drivers, now) = (Drivers::new(drivers).unwrap(), Time(1000));
        let (ledger, unreadable) = snapshot(objects).ledger(&drivers, settings, now);
        assert_eq!(unreadable, []);
        Self { ledger, drivers, now, version: 100 }
    }

    fn identify(&self, object: &Value) -> (&'static Kind, Identity) {
        let is_its = |kind: &&Kind| object["kind"] == kind.name && object["apiVersion"] == kind.api_version();
        (self.drivers.kinds().into_iter().find(is_its).unwrap(), Identity::of(&object.to_string()).unwrap())
    }

    /// The facts of the object as the API server would have it now.
    pub fn read(&mut self, object: Value) -> Vec<Change> {
        self.version += 1;
        let object = object.with(json!({"metadata": {"resourceVersion": self.version.to_string()}}));
        let (kind, identity) = self.identify(&object);
        kind.changes(&self.drivers, &identity, &object.to_string(), WALL_CLOCK.parse().ok()).unwrap()
    }

    pub fn deliver(&mut self, changes: Vec<Change>) {
        changes.into_iter().for_each(|change| self.ledger.apply(change, self.now));
    }

    pub fn apply(&mut self, object: Value) {
        let changes = self.read(object);
        self.deliver(changes);
    }

    pub fn delete(&mut self, object: Value) {
        self.version += 1;
        let (kind, identity) = self.identify(&object);
        self.deliver(kind.removals(&self.drivers, kind.id(&identity), self.version));
    }

    pub fn pass(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.ledger.advance(self.now);
    }

    /// Filters as if every direct read found nothing.
    pub fn outcome(&mut self, pod: &Pod, nodes: &str, access: Access) -> Outcome<Verdicts> {
        let mut pod = pod.clone();
        loop {
            match self.ledger.filter(&pod, &names(nodes), access, self.now) {
                Outcome::Lookup(lookups) => pod.looked_up.extend(lookups),
                outcome => return outcome,
            }
        }
    }

    /// `ok` or a reason's code for each node, or one word for the whole pod.
    pub fn verdicts(&mut self, pod: &Pod, nodes: &str, access: Access) -> String {
        match self.outcome(pod, nodes, access) {
            Outcome::Decided(verdicts) => {
                let word = |node| verdicts.reason(node).map_or("ok".into(), |reason| reason.cause.code());
                (0..names(nodes).len()).map(word).collect::<Vec<_>>().join(" ")
            }
            Outcome::Failed(reason) => reason.cause.code(),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    pub fn filter(&mut self, claims: &str, nodes: &str) -> String {
        self.verdicts(&pod(claims), nodes, Access::NOW)
    }

    /// As `filter`, but holds nothing.
    pub fn ask(&mut self, claims: &str, nodes: &str) -> String {
        self.verdicts(&pod(claims), nodes, DRY_RUN)
    }

    pub fn message(&mut self, claims: &str, node: &str) -> String {
        match self.outcome(&pod(claims), node, DRY_RUN) {
            Outcome::Decided(verdicts) => verdicts.reason(0).unwrap().message.clone(),
            Outcome::Failed(reason) => reason.message,
            other => panic!("{other:?} has no message"),
        }
    }

    pub fn scores(&mut self, claims: &str, nodes: &str) -> Vec<u8> {
        match self.ledger.prioritize(&pod(claims), &names(nodes), Access::NOW, self.now) {
            Outcome::Decided(scores) => scores,
            other => panic!("{other:?} has no scores"),
        }
    }

    /// The pools that are granted, best first.
    pub fn reserve(&mut self, id: &str, size: i64, pools: &str, seconds: u64) -> String {
        let pools: Vec<&str> = pools.split(' ').collect();
        let grants =
            self.ledger.reserve(&id.into(), size * GI, &pools, Duration::from_secs(seconds), self.now);
        grants.unwrap().iter().map(|grant| pools[grant.index]).collect::<Vec<_>>().join(" ")
    }

    pub fn narrow(&mut self, id: &str, pool: &str, seconds: u64) -> bool {
        self.ledger.narrow(id, pool, Duration::from_secs(seconds), self.now)
    }

    #[track_caller]
    pub fn available(&self, pool: &str) -> i64 {
        whole_gi(self.ledger.pool(pool).unwrap().available)
    }

    /// What each of the pools holds.
    #[track_caller]
    pub fn held(&self, pools: &str) -> Vec<i64> {
        pools.split(' ').map(|pool| whole_gi(self.ledger.pool(pool).unwrap().held)).collect()
    }
}

#[track_caller]
fn whole_gi(bytes: i64) -> i64 {
    assert_eq!(bytes % GI, 0, "{bytes} bytes");
    bytes / GI
}
