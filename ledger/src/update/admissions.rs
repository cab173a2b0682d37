//! The life of a write that the guard has admitted: it is held until its claim is seen to have changed, or the write
//! can no longer land.

use std::collections::BTreeMap;
use std::time::Duration;

use super::attempts;
use crate::bytes::Bytes;
use crate::decide::admit::Admitted;
use crate::holds::guard::AdmittedWrite;
use crate::holds::part::{HoldPart, HoldState};
use crate::id::{ClaimId, Id, PoolId};
use crate::scheduling::ClaimWrite;
use crate::state::Transaction;
use crate::time::Time;

/// The API server abandons a write after 34 s.
const LANDS_WITHIN: Duration = Duration::from_secs(35);

/// A write that has not been seen is looked for this often.
const READ_EVERY: Duration = Duration::from_secs(5);

/// The last resort, should no read succeed. Grants have stopped long before, as the view is stale.
const HELD_AT_MOST: Duration = Duration::from_secs(120);

pub(crate) fn hold(tx: &mut Transaction<'_>, write: &ClaimWrite, admitted: Admitted) {
    let (name, now) = (&write.claim.name, tx.now());
    let id = ClaimId::of(name);
    let known =
        tx.inventory().claims().get(id).filter(|record| record.claim.own_volume == write.claim.own_volume);
    let version = write.version.max(known.map_or(0, |record| record.version));
    let Admitted { node, size, sizes, pod, companions } = admitted;
    let state = if node.is_some() { HoldState::Pinned } else { HoldState::Growing };
    let part = HoldPart::new(state, size, sizes, now, now + HELD_AT_MOST);
    let new = AdmittedWrite {
        name: name.clone(),
        own_volume: write.claim.own_volume,
        node,
        version,
        part,
        read_at: now,
    };
    // The offer goes first. A hold with both would have to compare them in each of thousands of pools.
    if node.is_some() {
        tx.edit_hold(id.into(), |hold| hold.offer = None);
    }
    edit_writes(tx, id, |writes| {
        let is_repeated =
            |it: &AdmittedWrite| it.own_volume == new.own_volume && it.node == node && it.part.size <= size;
        writes.retain(|earlier| !is_repeated(earlier));
        writes.push(new);
    });
    if let (Some(pod), Some(node)) = (pod, node) {
        for (demand, sizes) in companions {
            tx.edit_hold(demand.claim.into(), |hold| {
                hold.offer.iter_mut().for_each(|it| it.part.sizes = sizes.clone())
            });
        }
        attempts::commit(tx, pod, node);
    }
}

/// Takes in that the claim has a new state. Whatever a write has brought about, that state now holds by itself.
pub(super) fn follow_claim(tx: &mut Transaction<'_>, id: ClaimId) {
    let Some(record) = tx.inventory().claims().get(id) else { return };
    let (own_volume, version) = (record.claim.own_volume, record.version);
    release(tx, id, |write| write.own_volume == own_volume && write.version < version);
}

/// Takes in that a claim is gone. Other writes may be for a new one of its name, which the watcher is yet to deliver.
pub(super) fn follow_deletion(tx: &mut Transaction<'_>, id: ClaimId, own_volume: Id) {
    release(tx, id, |write| write.own_volume == own_volume);
}

/// Takes in a direct read of the claim that began at `read_at`, and has not shown the writes.
pub(crate) fn follow_read(tx: &mut Transaction<'_>, id: ClaimId, read_at: Time) {
    release(tx, id, |write| write.part.made + LANDS_WITHIN <= read_at);
}

/// Has the claims read whose write is overdue, and forgets the writes that nothing could be learnt of.
pub(crate) fn review(tx: &mut Transaction<'_>) {
    let now = tx.now();
    let overdue = tx.holds().guard().all_admitted().filter(|(_, write)| write.read_at + READ_EVERY <= now);
    for (id, name) in BTreeMap::from_iter(overdue.map(|(id, write)| (id, write.name.clone()))) {
        tx.ask_to_confirm(name);
        tx.guard_mut().edit_admitted(id, |writes| writes.iter_mut().for_each(|write| write.read_at = now));
        release(tx, id, |write| write.part.expires <= now);
    }
}

fn release(tx: &mut Transaction<'_>, id: ClaimId, is_settled: impl Fn(&AdmittedWrite) -> bool) {
    if tx.holds().guard().admitted(id).iter().any(&is_settled) {
        edit_writes(tx, id, |writes| writes.retain(|write| !is_settled(write)));
    }
}

/// Changes the claim's admitted writes, and holds in each pool the most that any of them would take there.
fn edit_writes(tx: &mut Transaction<'_>, id: ClaimId, edit: impl FnOnce(&mut Vec<AdmittedWrite>)) {
    tx.guard_mut().edit_admitted(id, edit);
    let writes = tx.holds().guard().admitted(id);
    let Some(latest) = writes.last() else { return tx.edit_hold(id.into(), |hold| hold.admitted = None) };
    let mut most: BTreeMap<PoolId, Bytes> = BTreeMap::new();
    for (pool, size) in writes.iter().flat_map(|write| write.part.sizes.iter()) {
        most.entry(pool).and_modify(|most| *most = size.max(*most)).or_insert(size);
    }
    let (name, part) =
        (latest.name.clone(), HoldPart { sizes: most.into_iter().collect(), ..latest.part.clone() });
    tx.edit_or_add_hold(id.into(), &name, |hold| hold.admitted = Some(part));
}
