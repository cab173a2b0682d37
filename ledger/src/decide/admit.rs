//! The guard's question: does a pin, or a resize, that is about to be written fit?

use super::balances::Balances;
use super::charge::charged_sizes;
use super::demand::{Demand, own_holds};
use super::fit::Judge;
use super::{growth, resolve, wording};
use crate::bytes::{ByteSum, Bytes};
use crate::facts::Claim;
use crate::holds::sizes::PoolSizes;
use crate::id::{ClaimId, HoldId, NodeId, PodId};
use crate::inventory::claims::{ClaimRecord, History};
use crate::reason::Cause;
use crate::request::{EarlyOutcome, Outcome};
use crate::scheduling::ClaimWrite;
use crate::state::State;

/// A write that fits.
pub(crate) struct Admitted {
    /// The node of a pin.
    pub node: Option<NodeId>,
    pub size: Bytes,
    pub sizes: PoolSizes,
    /// The pod whose offer it is, if there is one.
    pub pod: Option<PodId>,
    /// That pod's other claims that await their pin, and what each takes on the node.
    pub companions: Vec<(Demand, PoolSizes)>,
}

/// A write that does not fit is `Outcome::Failed`. A pin is judged without the holds that are `left_out`.
pub(crate) fn admit(
    state: &State,
    write: &ClaimWrite,
    left_out: &[HoldId],
    may_grant: bool,
) -> Result<Admitted, EarlyOutcome> {
    // The claim is judged as the API server has it, which the watcher may not have delivered, and without its pin.
    let claim = Claim { selected_node: None, ..write.claim.clone() };
    let record = ClaimRecord::new(claim, write.version, None, History::default());
    resolve::await_provider(state.inventory(), &record, &write.looked_up)?;
    match &write.claim.selected_node {
        Some(node) if !write.is_resize() => admit_pin(state, write, &record, node, left_out, may_grant),
        _ => admit_resize(state, &record, may_grant),
    }
}

fn admit_pin(
    state: &State,
    write: &ClaimWrite,
    record: &ClaimRecord,
    name: &str,
    left_out: &[HoldId],
    may_grant: bool,
) -> Result<Admitted, EarlyOutcome> {
    let id = ClaimId::of(&record.claim.name);
    let mut own = resolve::demand_of(state, id, record, &write.details)?;
    // A claim may be made before its source. The provisioner then waits for that, and only the space matters here.
    own.rules.retain(|rule| rule.cause != Cause::SourceUnknown);
    if !may_grant {
        return Err(Outcome::Closed);
    }
    let pod = state.holds().get(id.into()).and_then(|hold| hold.offer.as_ref()).map(|offer| offer.pod);
    let mut demands = vec![own];
    demands.extend(pod.map(|pod| companions(state, pod, id)).unwrap_or_default());

    let node = state.inventory().nodes().find(name);
    let mut balances = Balances::without(state, own_holds(&demands).chain(left_out.iter().copied()));
    if Judge::new(state, &balances, &demands).judge(node, || name).is_err() {
        balances = balances.for_the_guard();
    }
    let mut judge = Judge::new(state, &balances, &demands);
    if let Err(refusal) = judge.judge(node, || name) {
        let demand = &demands[refusal.demand];
        let mut takes = judge.takes().iter().filter(|take| take.demand == refusal.demand);
        let shortfall = takes.find_map(|take| {
            let short =
                judge.needed(take.pool) - balances.for_class(demand.class.as_deref(), take.pool).available();
            (short > ByteSum::ZERO).then(|| (take.pool, short.clamped()))
        });
        let reason = wording::node_refused(state, demand, refusal.cause, node);
        return Err(Outcome::Failed(wording::pin_refused(state, reason, name, shortfall)));
    }
    let takes_of = |demand| {
        let takes = judge.takes().iter().filter(move |take| take.demand == demand);
        takes.map(|take| (take.pool, take.size)).collect::<PoolSizes>()
    };
    let companions = (1..demands.len()).map(|index| (demands[index].clone(), takes_of(index))).collect();
    Ok(Admitted { node: Some(node), size: demands[0].size, sizes: takes_of(0), pod, companions })
}

/// The demands of the pod's other claims that the scheduler is yet to pin.
fn companions(state: &State, pod: PodId, first: ClaimId) -> Vec<Demand> {
    let Some(attempt) = state.holds().attempts().get(pod) else { return Vec::new() };
    let awaits_pin = |id: ClaimId| {
        let offer = state.holds().get(id.into()).and_then(|hold| hold.offer.as_ref());
        id != first
            && offer.is_some_and(|offer| offer.pod == pod && offer.will_be_pinned && !offer.part.expired)
            && state.inventory().claims().get(id).is_some_and(|record| record.selected_node.is_none())
    };
    resolve::known_demands(state, attempt.pod.claim_ids().filter(|&id| awaits_pin(id)))
}

fn admit_resize(state: &State, record: &ClaimRecord, may_grant: bool) -> Result<Admitted, EarlyOutcome> {
    let driver = state.driver_of(record).ok_or(Outcome::Unmanaged)?;
    if !may_grant {
        return Err(Outcome::Closed);
    }
    let charged = charged_sizes(state, record.volume);
    let present = growth::present_sizes(state, record, &charged);
    let lacking = |&(pool, has)| (pool, growth::lacking(state, record, record.request(), pool, has));
    let sizes: PoolSizes = present.iter().map(lacking).collect();

    let balances = Balances::without(state, [ClaimId::of(&record.claim.name).into()]).for_the_guard();
    let class = state.inventory().class_of(record).map(|class| &**class);
    for (pool, size) in sizes.iter() {
        let short = size.widen() - balances.for_class(class, pool).available();
        if short > ByteSum::ZERO {
            return Err(Outcome::Failed(wording::resize_refused(
                state,
                driver,
                record,
                pool,
                short.clamped(),
            )));
        }
    }
    let size = sizes.largest().unwrap_or_default();
    Ok(Admitted { node: None, size, sizes, pod: None, companions: Vec::new() })
}
