//! Copying as much of the inventory as a sketch needs.

use super::claims::ClaimRecord;
use super::tables::Inventory;
use crate::facts::DataSource;
use crate::id::{ClaimId, VolumeId};

/// How far a data source is followed. The longest real chain is snapshot, content, LVM snapshot, volume, and the
/// bound also ends a cycle.
pub(crate) const MAX_SOURCE_STEPS: u8 = 6;

impl Inventory {
    /// The nodes, pools and classes, and of the claims and volumes only what `sources` and pins lead to, what
    /// attachment limits are checked against, and the volumes that can be bound.
    pub fn excerpt(&self, sources: &[DataSource]) -> Self {
        let mut copy = Self {
            nodes: self.nodes.clone(),
            reports: self.reports.excerpt(),
            classes: self.classes.clone(),
            layouts: self.layouts.clone(),
            bindables: self.bindables.clone(),
            replication_off: self.replication_off,
            snapshots_readable: self.snapshots_readable,
            listed: self.listed,
            ..Self::default()
        };
        for id in self.bindables.ids() {
            match self.persistent_volumes.get(id).filter(|_| !self.is_claimed(id)) {
                Some(volume) => copy.persistent_volumes.insert(id, volume.clone()),
                None => _ = copy.bindables.remove(id),
            }
            copy.set_replicas(id, self.replicas.get(&id).cloned());
        }
        if self.attachments.has_limits() {
            copy.attachments = self.attachments.clone();
            for claim in self.attachments.in_use_under_limits() {
                self.copy_claim(claim, &mut copy);
            }
        }
        // Supposing a class, or that a node is gone, derives pins anew. A pinned claim whose volume had been left out
        // would then be held again, on top of that volume's charge in the balance.
        copy.claims.copy_pins_from(&self.claims);
        for claim in self.claims.pinned() {
            self.copy_source(DataSource::Claim(claim.0), MAX_SOURCE_STEPS, &mut copy);
        }
        for &source in sources {
            self.copy_source(source, MAX_SOURCE_STEPS, &mut copy);
        }
        copy
    }

    /// Copies a claim and its PersistentVolume.
    fn copy_claim(&self, id: ClaimId, copy: &mut Self) -> Option<&ClaimRecord> {
        let record = copy.claims.copy_record_from(&self.claims, id)?;
        if let Some(volume) = self.persistent_volumes.get(record.volume) {
            copy.persistent_volumes.insert(record.volume, volume.clone());
        }
        Some(record)
    }

    /// Copies `source`, and whatever it leads to within `steps`.
    fn copy_source(&self, source: DataSource, steps: u8, copy: &mut Self) {
        let mut onward = Vec::new();
        match source {
            DataSource::Claim(id) => {
                if let Some(record) = self.copy_claim(ClaimId(id), copy) {
                    onward.push(DataSource::Volume(record.volume.0));
                    onward.extend(record.claim.source.as_deref());
                    for partner in self
                        .claims
                        .primes_of(record)
                        .chain(self.claims.filled_by(self.claims.details(ClaimId(id))))
                    {
                        self.copy_claim(partner, copy);
                    }
                }
            }
            DataSource::Volume(name) => {
                let name = VolumeId(name);
                for (id, record) in self.volumes.with_replicas(name) {
                    copy.volumes.insert(id, record.clone());
                    copy.volumes.set_correction(id, self.volumes.correction(id));
                }
                copy.set_replicas(name, self.replicas.get(&name).cloned());
            }
            DataSource::Link(id) => {
                onward.extend(self.snapshots.link(id).into_iter().flat_map(|link| &link.to));
                copy.snapshots.copy_link_from(&self.snapshots, id);
            }
        }
        if let Some(steps) = steps.checked_sub(1) {
            for next in onward {
                self.copy_source(next, steps, copy);
            }
        }
    }
}
