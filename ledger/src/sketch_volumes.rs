//! What-if questions about volumes that exist: where they lie, and whether they can grow. Sizes are in bytes.

use std::sync::Arc;

use crate::bytes::{ByteSum, Bytes};
use crate::decide::balances::Balances;
use crate::decide::charge::{charge_of, charged_sizes};
use crate::decide::growth;
use crate::holds::part::{HoldPart, HoldState};
use crate::id::{ClaimId, Id, PoolId, VolumeId};
use crate::sketch::Sketch;
use crate::state::State;
use crate::time::Time;

/// A logical volume in its pool.
#[derive(Debug, Clone)]
pub struct VolumeCopy {
    /// The pool's name.
    pub pool: Arc<str>,
    /// The nodes that can use the pool.
    pub nodes: Vec<Arc<str>>,
    /// What it is charged there.
    pub size: i64,
}

/// What a growth asks of one pool.
#[derive(Debug, Clone)]
pub struct PoolGrowth {
    /// The pool's name.
    pub pool: Arc<str>,
    /// The nodes that can use the pool.
    pub nodes: Vec<Arc<str>>,
    /// Whether the pool can be changed at all.
    pub ready: bool,
    /// What the volume would take more, as its driver rounds it.
    pub needed: i64,
    /// How much of that is not available.
    pub short_by: i64,
}

#[doc(hidden)]
impl Sketch {
    /// The logical volume of this name, or each replica of it. Empty if its driver shows none.
    pub fn copies_of(&self, volume: Id) -> Vec<VolumeCopy> {
        let state = self.ledger().state();
        let mut copies = Vec::new();
        for (id, record) in state.inventory().volumes().with_replicas(VolumeId(volume)) {
            // One that may be in any of several pools is charged in each, but is there only once.
            if let Some(&pool) = record.pools().first() {
                copies.push(VolumeCopy {
                    pool: state.inventory().reports()[pool].name.clone(),
                    nodes: nodes_of(state, pool),
                    size: charge_of(state, id, record, pool).size.0,
                });
            }
        }
        copies
    }

    /// The nodes that have the data of the PersistentVolume of this name. Empty if its driver does not say.
    pub fn nodes_with_data(&self, volume: Id) -> Vec<Arc<str>> {
        let mut nodes: Vec<Arc<str>> = match self.ledger().state().inventory().replicas(VolumeId(volume)) {
            Some(replicas) => replicas.iter().map(|replica| Arc::from(&*replica.node)).collect(),
            None => self.copies_of(volume).into_iter().flat_map(|copy| copy.nodes).collect(),
        };
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// Judges the growth of the bound claim `namespace/name` to `size`, as the guard would. If every pool can give
    /// it, the space is kept, so that the next question finds it taken.
    ///
    /// Empty if the volume is in no pool whose space is known. A pool whose nodes are gone is left out.
    pub fn grow(&mut self, claim: &str, size: i64) -> Vec<PoolGrowth> {
        let (id, state) = (ClaimId::of(claim), self.ledger().state());
        let Some(record) = state.inventory().claims().get(id).filter(|it| state.driver_of(it).is_some())
        else {
            return Vec::new();
        };
        let class = state.inventory().class_of(record).map(|class| &**class);
        let balances = Balances::without(state, [id.into()]);
        let (mut growths, mut sizes) = (Vec::new(), Vec::new());
        for (pool, has) in growth::present_sizes(state, record, &charged_sizes(state, record.volume)) {
            let (report, nodes) = (&state.inventory().reports()[pool], nodes_of(state, pool));
            if nodes.is_empty() {
                continue;
            }
            let needed = growth::lacking(state, record, Bytes(size), pool, has);
            let available = balances.for_class(class, pool).available();
            let short_by = if needed > Bytes::ZERO { needed.widen() - available } else { ByteSum::ZERO };
            sizes.push((pool, needed));
            growths.push(PoolGrowth {
                pool: report.name.clone(),
                nodes,
                ready: report.is_ready(),
                needed: needed.0,
                short_by: short_by.max(ByteSum::ZERO).clamped().0,
            });
        }
        if !growths.is_empty() && growths.iter().all(|growth| growth.ready && growth.short_by == 0) {
            let (name, now) = (record.claim.name.clone(), state.now());
            let part =
                HoldPart::new(HoldState::Growing, Bytes(size), sizes.into_iter().collect(), now, Time::NEVER);
            self.ledger_mut().transaction(now, |tx| {
                tx.edit_or_add_hold(id.into(), &name, |hold| hold.derived = Some(part))
            });
        }
        growths
    }
}

fn nodes_of(state: &State, pool: PoolId) -> Vec<Arc<str>> {
    let nodes = state.inventory().reports()[pool].nodes.iter().map(|&node| &state.inventory().nodes()[node]);
    nodes.filter(|node| !node.deleted).map(|node| node.name.clone()).collect()
}
