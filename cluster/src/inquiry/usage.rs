//! The answer to `usage`: who has the space, and what can be reclaimed. Sizes are in bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use headroom_ledger::Sketch;
use serde::{Deserialize, Serialize};

use super::holdings::{Holding, Holdings};
use super::residents::namespace_of;
use super::wording::{RoundedSize, counted};

/// The volumes of the managed drivers, and their sums.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// The answer in one sentence.
    pub summary: String,
    /// What all the volumes take.
    pub size: i64,
    /// How much of that nothing uses.
    pub reclaimable: i64,
    /// The largest first.
    pub namespaces: Vec<Share>,
    /// The largest first.
    pub workloads: Vec<Share>,
    /// The largest first.
    pub volumes: Vec<Holding>,
    /// What to bear in mind about the answer.
    pub notes: Vec<String>,
}

/// The volumes of one namespace or one workload.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    /// A workload's kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// A namespace, or a workload's `namespace/name`. `None` for the volumes that are of no namespace.
    pub name: Option<String>,
    /// How many volumes it has.
    pub volume_count: usize,
    /// What they take.
    pub size: i64,
    /// How much of that nothing uses.
    pub reclaimable: i64,
}

impl Holding {
    /// That of its claim, present or former.
    pub fn namespace(&self) -> Option<&str> {
        self.claim.as_deref().map(namespace_of)
    }
}

impl Usage {
    /// Sums up the volumes that are `wanted`. The sketch must include [`Holdings::sources`].
    pub fn new(holdings: &Holdings<'_>, sketch: &Sketch, wanted: impl Fn(&Holding) -> bool) -> Self {
        let mut volumes = holdings.list(sketch);
        volumes.retain(wanted);
        let (mut namespaces, mut workloads) = (BTreeMap::new(), BTreeMap::new());
        let mut all = Share::new(None, None);
        for volume in &volumes {
            all.add(volume);
            let namespace = volume.namespace();
            namespaces.entry(namespace).or_insert_with(|| Share::new(None, namespace)).add(volume);
            if let Some(name) = volume.workload.as_deref() {
                let kind = volume.workload_kind.as_deref();
                workloads.entry((name, kind)).or_insert_with(|| Share::new(kind, Some(name))).add(volume);
            }
        }
        let notes = holdings.notes();
        Self {
            summary: summary(&all, notes.is_empty()),
            size: all.size,
            reclaimable: all.reclaimable,
            namespaces: largest_first(namespaces.into_values()),
            workloads: largest_first(workloads.into_values()),
            volumes,
            notes,
        }
    }
}

impl Share {
    fn new(kind: Option<&str>, name: Option<&str>) -> Self {
        let (kind, name) = (kind.map(String::from), name.map(String::from));
        Self { kind, name, volume_count: 0, size: 0, reclaimable: 0 }
    }

    fn add(&mut self, volume: &Holding) {
        self.volume_count += 1;
        self.size = self.size.saturating_add(volume.size);
        if volume.state.is_reclaimable() {
            self.reclaimable = self.reclaimable.saturating_add(volume.size);
        }
    }
}

fn largest_first(shares: impl Iterator<Item = Share>) -> Vec<Share> {
    let mut shares: Vec<Share> = shares.collect();
    shares.sort_by_key(|share| Reverse(share.size));
    shares
}

fn summary(all: &Share, is_complete: bool) -> String {
    if all.volume_count == 0 {
        return "Found no volume of a driver that Headroom manages.".into();
    }
    let (size, volumes) = (RoundedSize::Down(all.size), counted(all.volume_count, "volume"));
    let reclaimable = match (all.reclaimable, is_complete) {
        (0, true) => "Nothing can be reclaimed".into(),
        (0, false) => "What can be reclaimed is not known".into(),
        (bytes, true) => format!("{} can be reclaimed", RoundedSize::Down(bytes)),
        (bytes, false) => format!("At least {} can be reclaimed", RoundedSize::Down(bytes)),
    };
    format!("{size} is in {volumes}. {reclaimable}.")
}
