//! Where the data of a clone or a restore lies.

use std::sync::Arc;

use super::{ClaimRecord, Ledger, NodeId, PoolId};
use crate::facts::Source;
use crate::labels::Selector;

/// The longest real chain is snapshot, content, LVM snapshot, volume. The bound also ends a cycle.
const MAX_STEPS: u8 = 6;

#[derive(Debug, Clone)]
pub(crate) enum Origin {
    Pools(Vec<PoolId>),
    Node(NodeId),
    Affinity(Arc<Selector>),
    Unknown,
}

impl Ledger {
    /// `None` for a claim with no source, or with one of a kind that cannot be read.
    pub(crate) fn origin_of(&self, record: &ClaimRecord) -> Option<Origin> {
        let source = *record.claim.source.as_deref()?;
        let readable = self.snapshots_readable || !matches!(source, Source::Link(_));
        self.trace(source, MAX_STEPS).or(readable.then_some(Origin::Unknown))
    }

    fn trace(&self, source: Source, steps: u8) -> Option<Origin> {
        let steps = steps.checked_sub(1)?;
        match source {
            Source::Claim(id) => {
                let record = self.claims.get(id).filter(|record| record.claim.bound_to.is_some())?;
                self.trace(Source::Volume(record.volume()), steps)
            }
            Source::Volume(name) => match self.volumes.pools_of(name) {
                pools if pools.is_empty() => {
                    self.claims.binding(name)?.affinity.clone().map(Origin::Affinity)
                }
                pools => Some(Origin::Pools(pools)),
            },
            Source::Link(id) => {
                let link = self.links.get(&id)?;
                let onward = link.to.iter().find_map(|&next| self.trace(next, steps));
                onward.or_else(|| Some(Origin::Node(self.nodes.find(link.node.as_deref()?))))
            }
        }
    }

    /// Copies into `copy` whatever is needed to trace `source` there.
    pub(crate) fn copy_source(&self, source: Source, copy: &mut Ledger) {
        let mut open = vec![(source, MAX_STEPS)];
        while let Some((source, steps)) = open.pop() {
            let mut follow = |next| open.extend(steps.checked_sub(1).map(|steps| (next, steps)));
            match source {
                Source::Claim(id) => {
                    copy.claims.copy_from(&self.claims, id);
                    if let Some(record) = self.claims.get(id) {
                        follow(Source::Volume(record.volume()));
                        record.claim.source.as_deref().copied().map(follow);
                    }
                }
                Source::Volume(name) => {
                    copy.volumes.copy_from(&self.volumes, name);
                    copy.replicas.extend(self.replicas.get(&name).map(|replicas| (name, replicas.clone())));
                }
                Source::Link(id) => {
                    if let Some(link) = self.links.get(&id) {
                        link.to.iter().copied().for_each(follow);
                        copy.links.insert(id, link.clone());
                    }
                }
            }
        }
    }
}
