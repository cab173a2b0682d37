//! Filter: check and hold in one step.

use super::demand::Demand;
use super::fit::{Judge, Miss};
use super::{Access, Outcome, Pod, Verdicts};
use crate::bitset::BitSet;
use crate::state::{Hold, NodeId, Part, Shares, SlotOffer};
use crate::{Cause, HoldState, Id, Ledger, NodeNames, OFFER_TTL, Time};

/// What judging every offered node gave.
struct Findings {
    verdicts: Verdicts,
    /// For each demand, its pools on the nodes that passed.
    shares: Vec<Shares>,
}

impl Ledger {
    /// Judges each node for the pod, and holds its claims' space on every node that passes.
    pub fn filter(&mut self, pod: &Pod, names: &NodeNames, access: Access, now: Time) -> Outcome<Verdicts> {
        self.advance(now);
        let demands = match self.demands(pod, access.may_grant) {
            Ok(demands) => demands,
            Err(outcome) => {
                if access.may_hold && matches!(outcome, Outcome::Failed(_)) {
                    self.withdraw_offers(pod, |_| true);
                    self.remember_refusal(pod, &self.find_nodes(names));
                }
                return outcome;
            }
        };
        let nodes = self.find_nodes(names);
        let mut own = self.lift_own(&demands);
        let Findings { verdicts, shares } = self.judge_all(&demands, &nodes, names);
        let refused = verdicts.passed() == 0;
        let waits = refused && access.may_wait && self.fits_once_settled(&demands, &nodes, names, &verdicts);
        let holds = access.may_hold && !waits;

        if holds && !refused {
            self.offer(pod, &demands, shares, &mut own);
        }
        self.put_own(&demands, own);
        if holds && refused {
            self.withdraw_offers(pod, |_| true);
            self.remember_refusal(pod, &nodes);
        } else if holds {
            self.offer_slots(pod, &demands, &nodes, &verdicts);
            demands.iter().for_each(|demand| self.ask_to_confirm(demand.id));
            self.waiting.forget(pod.id());
        }
        self.calibrate_changed();
        if waits { Outcome::Wait } else { Outcome::Decided(verdicts) }
    }

    /// Takes back what was offered to this pod, as when its caller has gone.
    pub fn withdraw(&mut self, pod: &Pod) {
        self.withdraw_offers(pod, |hold| hold.retried);
    }

    /// A pod comes back when one of its volumes fails. The pins of its other claims may not have been seen
    /// yet, so an offer that stands for an `earlier` attempt stays.
    fn withdraw_offers(&mut self, pod: &Pod, earlier: fn(&Hold) -> bool) {
        let pod_id = pod.id();
        let may_be_pinned = |hold: &Hold| pod.claims.len() > 1 && hold.will_be_pinned && earlier(hold);
        for id in pod.claims.iter().map(|claim| Id::of(&claim.name)) {
            let offered = self.holds.get(id).filter(|hold| hold.offer.is_some() && hold.pod == Some(pod_id));
            if offered.is_some_and(|hold| !may_be_pinned(hold)) {
                self.edit_hold(id, |hold| hold.offer = None);
            }
            if self.attachments.offers.get(&id).is_some_and(|offer| offer.pod == pod_id) {
                self.set_slot_offer(id, None);
                self.revision += 1;
            }
        }
        self.calibrate_changed();
    }

    pub(super) fn find_nodes(&self, names: &NodeNames) -> Vec<NodeId> {
        names.iter().map(|name| self.nodes.find(name)).collect()
    }

    /// A claim never competes with its own hold.
    pub(super) fn lift_own(&mut self, demands: &[Demand]) -> Vec<Option<Box<Hold>>> {
        // A bound claim's growth is not asked for again, so it stays in the way of the pod's new claims.
        demands.iter().map(|demand| if demand.needs_space { self.lift(demand.id) } else { None }).collect()
    }

    pub(super) fn put_own(&mut self, demands: &[Demand], own: Vec<Option<Box<Hold>>>) {
        for (demand, hold) in demands.iter().zip(own) {
            hold.into_iter().for_each(|hold| self.put(demand.id, hold));
        }
    }

    fn judge_all(&self, demands: &[Demand], nodes: &[NodeId], names: &NodeNames) -> Findings {
        let mut judge = Judge::new(self, demands);
        let mut shares = vec![Shares::default(); demands.len()];
        let mut verdicts = Verdicts { codes: Vec::with_capacity(nodes.len()), reasons: Vec::new() };
        let mut misses: Vec<Miss> = Vec::new();
        let (pools, plain) = (self.pools.len(), judge.plain_demand());
        for (index, &node) in nodes.iter().enumerate() {
            if let Some((pool, size)) = plain.and_then(|demand| judge.plain_fit(demand, node)) {
                shares[0].add(pool, size, pools);
                verdicts.codes.push(0);
                continue;
            }
            let code = match judge.judge(node, || names.get(index)) {
                Ok(()) => {
                    for take in judge.takes.iter().filter(|take| take.size > 0) {
                        shares[take.demand].add(take.pool, take.size, pools);
                    }
                    0
                }
                Err(miss) => {
                    let position = misses.iter().position(|&other| other == miss).unwrap_or_else(|| {
                        misses.push(miss);
                        verdicts.reasons.push((self.describe(&demands[miss.demand], miss.cause, node), 0));
                        misses.len() - 1
                    });
                    verdicts.reasons[position].1 += 1;
                    position as u16 + 1
                }
            };
            verdicts.codes.push(code);
        }
        Findings { verdicts, shares }
    }

    /// Whether some node would pass if the offers that are about to settle were not counted.
    fn fits_once_settled(
        &mut self,
        demands: &[Demand],
        nodes: &[NodeId],
        names: &NodeNames,
        verdicts: &Verdicts,
    ) -> bool {
        let hopeful = |cause| matches!(cause, Cause::SpaceOffered | Cause::AttachLimit);
        if !verdicts.reasons.iter().any(|(reason, _)| hopeful(reason.cause)) {
            return false;
        }
        let settling = self.holds.settling(self.now);
        let lifted: Vec<_> = settling.into_iter().filter_map(|id| Some((id, self.lift(id)?))).collect();
        let mut judge = Judge::new(self, demands);
        judge.count_settling_slots = false;
        let fits =
            nodes.iter().enumerate().any(|(index, &node)| judge.judge(node, || names.get(index)).is_ok());
        lifted.into_iter().for_each(|(id, hold)| self.put(id, hold));
        fits
    }

    fn offer(&mut self, pod: &Pod, demands: &[Demand], shares: Vec<Shares>, own: &mut [Option<Box<Hold>>]) {
        self.revision += 1;
        for ((demand, shares), own) in
            demands.iter().zip(shares).zip(own).filter(|((it, _), _)| it.needs_space)
        {
            let hold = own.get_or_insert_with(|| self.lift_or_new(demand.id, &demand.name));
            hold.offer =
                Some(Part::new(HoldState::Offered, demand.size, shares, self.now, self.now + OFFER_TTL));
            hold.pod = Some(pod.id());
            hold.will_be_pinned = !demand.hint && !demand.bound;
            hold.retried = self.claims.attempt(demand.id);
        }
    }

    fn offer_slots(&mut self, pod: &Pod, demands: &[Demand], nodes: &[NodeId], verdicts: &Verdicts) {
        if !self.attachments.has_limits() {
            return;
        }
        let passed = nodes.iter().zip(verdicts.iter()).filter(|(_, reason)| reason.is_none());
        let passed: BitSet = passed.map(|(node, _)| node.index()).collect();
        for demand in demands {
            let offer =
                SlotOffer { driver: demand.driver, pod: pod.id(), nodes: passed.clone(), made: self.now };
            self.set_slot_offer(demand.id, Some(offer));
        }
    }
}
