//! Questions that must change nothing: they are put to a copy of the ledger, with the code that filters.

use std::cmp::Reverse;
use std::sync::Arc;

use super::demand::Demand;
use super::fit::Judge;
use super::{Access, Lookup, Outcome, Pod};
use crate::bytes::clamp;
use crate::facts::{Change, Claim, Class, Fact, Placement, Provider, Source};
use crate::state::{Hold, NodeId, Slot};
use crate::view::{ClaimView, ClassView, Explanation, Need, NodeVerdict};
use crate::{Cause, HoldState, Id, Ledger, NodeNames, Reason, Time};

/// A copy of the ledger at one moment, for what-if questions. Its time stands still.
pub struct Sketch(Ledger);

impl Ledger {
    /// Copies the nodes, pools, classes and holds, and of the claims and volumes only what `sources` lead to.
    /// Name each claim that will be asked about, and the source of each that will be supposed.
    ///
    /// Call [`Ledger::advance`] first where that is possible: if anything is due by `now`, the whole ledger
    /// has to be copied to let the time pass.
    pub fn sketch(&self, sources: &[Source], now: Time) -> Sketch {
        if self.has_work_due(now) {
            let mut advanced = self.clone();
            advanced.advance(now);
            return advanced.excerpt(sources, now);
        }
        self.excerpt(sources, now)
    }

    fn excerpt(&self, sources: &[Source], now: Time) -> Sketch {
        let mut copy = Ledger::new(self.settings.clone());
        (copy.now, copy.listed) = (self.now.max(now), self.listed);
        (copy.replication, copy.snapshots_readable) = (self.replication, self.snapshots_readable);
        (copy.nodes, copy.pools) = (self.nodes.clone(), self.pools.frozen());
        (copy.classes, copy.holds) = (self.classes.clone(), self.holds.clone());
        if self.attachments.has_limits() {
            copy.attachments = self.attachments.clone();
            copy.claims.copy_pins_from(&self.claims);
            self.attachments.claims_in_use().for_each(|claim| copy.claims.copy_from(&self.claims, claim));
            // With their volumes, or a supposed class would pin them again and charge them twice.
            for claim in self.claims.pinned() {
                self.copy_source(Source::Claim(claim), &mut copy);
            }
        }
        sources.iter().for_each(|&source| self.copy_source(source, &mut copy));
        Sketch(copy)
    }
}

impl Sketch {
    /// Every node that exists or has a pool, by name.
    pub fn node_names(&self) -> Vec<Arc<str>> {
        let nodes = self.0.nodes.ids().map(|node| &self.0.nodes[node]);
        let real = nodes.filter(|node| !node.deleted && (node.labels.is_some() || !node.pools.is_empty()));
        let mut names: Vec<_> = real.map(|node| node.name.clone()).collect();
        names.sort_unstable();
        names
    }

    /// Whether the claim, as `namespace/name`, exists or has been supposed.
    pub fn has_claim(&self, name: &str) -> bool {
        self.0.claims.get(Id::of(name)).is_some()
    }

    /// The claim `namespace/name`, as it exists or has been supposed.
    pub fn claim(&self, name: &str) -> Option<&Claim> {
        self.0.claims.get(Id::of(name)).map(|record| &record.claim)
    }

    pub fn class(&self, name: &str) -> Option<&Class> {
        self.0.classes.get(Id::of(name)).map(|class| &**class)
    }

    /// The class that Kubernetes gives a claim that names none.
    pub fn default_class(&self) -> Option<Arc<str>> {
        let defaults = self.0.classes.iter().filter_map(|it| Some((Reverse(it.default_since?), &it.name)));
        defaults.min().map(|(_, name)| name.clone())
    }

    /// The pod's managed claims, or why it can go to no node at all.
    pub fn managed_claims(&mut self, pod: &Pod) -> Result<Vec<ClaimView>, Reason> {
        let demands =
            without_lookups(pod, |pod| self.0.demands(pod, true).map_or_else(|it| it, Outcome::Decided))?;
        Ok(demands.iter().flatten().map(|demand| claim_view(&self.0, demand)).collect())
    }

    /// Whether some node passes.
    pub fn fits(&mut self, pod: &Pod, names: &NodeNames) -> bool {
        let (now, dry_run) = (self.0.now, Access { may_hold: false, ..Access::NOW });
        without_lookups(pod, |pod| self.0.filter(pod, names, dry_run, now))
            .is_ok_and(|verdicts| verdicts.map_or(names.len(), |it| it.passed()) > 0)
    }

    /// Adds or replaces a claim or a class, or takes a node away.
    pub fn suppose(&mut self, change: Change) {
        if matches!(change.fact, Fact::Claim(_) | Fact::Class(_) | Fact::Node(None)) {
            self.0.apply(Change { version: u64::MAX, ..change }, self.0.now);
        }
    }

    /// The verdict on each node, with the figures behind it.
    pub fn explain(&mut self, pod: &Pod, names: &NodeNames) -> Explanation {
        let ledger = &mut self.0;
        let (demands, failure) = match without_lookups(pod, |pod| {
            ledger.demands(pod, true).map_or_else(|it| it, Outcome::Decided)
        }) {
            Ok(demands) => (demands.unwrap_or_default(), None),
            Err(reason) => (Vec::new(), Some(reason)),
        };
        let nodes = ledger.find_nodes(names);
        let own = ledger.lift_own(&demands);
        let scores = if demands.is_empty() { vec![0; nodes.len()] } else { ledger.scores(&demands, &nodes) };
        let (mut judge, holders) = (Judge::new(ledger, &demands), ledger.holders());
        let mut verdicts = Vec::with_capacity(nodes.len());
        for ((&node, name), score) in nodes.iter().zip(names.iter()).zip(scores) {
            let miss = judge.judge(node, || name).err();
            let reason =
                miss.map(|miss| ledger.describe(&demands[miss.demand], miss.cause, node)).or(failure.clone());
            let mut needs: Vec<Need> = Vec::new();
            for take in judge.takes.iter().filter(|take| !take.covered) {
                let (pool, claim) = (
                    ledger.pool_view_on(take.pool, vec![name.into()]),
                    demands[take.demand].short_name().to_owned(),
                );
                if let Some(need) = needs.iter_mut().find(|need| need.pool.name == pool.name) {
                    need.claims.push(claim);
                    continue;
                }
                let needed = judge.needed(take.pool);
                let short_by = clamp((needed - i128::from(pool.available)).max(0));
                let held_by = holders[take.pool.index()].clone();
                needs.push(Need { claims: vec![claim], needed: clamp(needed), short_by, pool, held_by });
            }
            verdicts.push(NodeVerdict {
                node: name.into(),
                score: reason.is_none().then_some(score),
                reason,
                needs,
            });
        }
        ledger.put_own(&demands, own);
        let claims = demands.iter().map(|demand| claim_view(ledger, demand)).collect();
        Explanation { pod: pod.name.clone(), claims, nodes: verdicts }
    }

    /// Places the pod on the best of the nodes and keeps its space there, so that the next pod finds it taken.
    /// Returns the node's position in `names`, or `None` if the pod fits on none. Among equal scores, the
    /// first wins.
    pub fn place(&mut self, pod: &Pod, names: &NodeNames) -> Option<usize> {
        let (now, ledger) = (self.0.now, &mut self.0);
        let Some(verdicts) = without_lookups(pod, |pod| ledger.filter(pod, names, Access::NOW, now)).ok()?
        else {
            return (!names.is_empty()).then_some(0);
        };
        let passed: Vec<usize> = (0..names.len()).filter(|&index| verdicts.reason(index).is_none()).collect();
        let mut prioritize = |nodes: &[usize]| {
            let names = nodes.iter().map(|&index| names.get(index)).collect();
            without_lookups(pod, |pod| ledger.prioritize(pod, &names, Access::NOW, now)).ok().flatten()
        };
        let (_, &best) =
            prioritize(&passed)?.into_iter().zip(&passed).rev().max_by_key(|(score, _)| *score)?;
        prioritize(&[best]);
        // As the scheduler would, so that another pod with one of these claims follows this one.
        for id in pod.claims.iter().map(|claim| Id::of(&claim.name)) {
            if let Some(record) = self.0.claims.get(id).filter(|record| record.claim.bound_to.is_none()) {
                let claim = Claim { selected_node: Some(names.get(best).into()), ..record.claim.clone() };
                self.suppose(Change { id, version: 0, fact: Fact::Claim(Some(claim)) });
            }
        }
        Some(best)
    }

    /// What the pod's claims hold in the states that `count`: each claim once, and rounded as in its pool.
    pub fn held_by(&self, pod: &Pod, count: impl Fn(HoldState) -> bool) -> i64 {
        let largest_charge = |hold: &Hold| {
            let mut largest = 0;
            hold.charges(|part, _, size| largest = largest.max(if count(part.state) { size } else { 0 }));
            largest
        };
        let holds = pod.claims.iter().filter_map(|claim| self.0.holds.get(Id::of(&claim.name)));
        holds.map(largest_charge).fold(0, i64::saturating_add)
    }

    /// The managed classes by name, each with the largest claim that it can still take.
    pub fn classes(&mut self) -> Vec<ClassView> {
        let ledger = &mut self.0;
        let mut classes: Vec<_> =
            ledger.classes.iter().filter(|it| it.provider != Provider::Other).cloned().collect();
        classes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let view = |class: Arc<Class>| {
            let layout = ledger.classes.layout(Id::of(&class.name), &ledger.nodes, &ledger.pools);
            let allowed = |node: &NodeId| {
                let (node, topologies) = (&ledger.nodes[*node], class.allowed_topologies.as_ref());
                topologies.is_none_or(|selector| selector.allows(&node.name, node.labels.as_deref()))
            };
            let sizes = ledger
                .nodes
                .ids()
                .filter(allowed)
                .filter_map(|node| Some((ledger.largest_in(&class, &layout[node.index()])?, node)));
            let best = sizes.max_by_key(|&(size, node)| (size, Reverse(&ledger.nodes[node].name)));
            let metered = match class.placement {
                Placement::Anywhere | Placement::Unmetered(_) => false,
                Placement::Published { .. } => ledger.classes.publishes(class.provider),
                Placement::Replicated => ledger.replication != Some(false),
                _ => true,
            };
            let best = best.filter(|_| metered);
            ClassView {
                name: class.name.clone(),
                metered,
                largest_claim: best.map(|(size, _)| class.sizing.largest_request(size)),
                node: best.map(|(_, node)| ledger.nodes[node].name.clone()),
                problem: if let Placement::Invalid(why) = &class.placement {
                    Some(why.clone())
                } else {
                    None
                },
            }
        };
        classes.into_iter().map(view).collect()
    }

    /// The ledger that was copied, for its views.
    pub fn ledger(&self) -> &Ledger {
        &self.0
    }
}

impl Ledger {
    fn largest_in(&self, class: &Class, slot: &Slot) -> Option<i64> {
        let sizes = slot.pools().iter().map(|&pool| {
            let balance = self.pools.balance(pool);
            let largest = if self.is_only_shared(class, pool) { i64::MAX } else { balance.largest };
            let size = clamp(balance.available()).min(largest).max(0);
            size - size % balance.extent.max(1)
        });
        match slot {
            Slot::Open | Slot::Closed(..) => None,
            Slot::Several(choice) if matches!(**choice, crate::state::Choice::Tightest(_)) => sizes.max(),
            _ => sizes.min(),
        }
    }
}

/// Asks as if every direct read had found nothing. `Ok(None)` is a pod with no managed claim.
fn without_lookups<T>(pod: &Pod, mut ask: impl FnMut(&Pod) -> Outcome<T>) -> Result<Option<T>, Reason> {
    let mut pod = pod.clone();
    loop {
        let lookups: Vec<Lookup> = match ask(&pod) {
            Outcome::Decided(value) => return Ok(Some(value)),
            Outcome::Unmanaged => return Ok(None),
            Outcome::Failed(reason) => return Err(reason),
            Outcome::Lookup(lookups) => lookups,
            Outcome::Wait | Outcome::Closed => {
                return Err(Reason::new(Cause::Unavailable, "the cluster's state has not been read yet"));
            }
        };
        pod.looked_up.extend(lookups);
    }
}

fn claim_view(ledger: &Ledger, demand: &Demand) -> ClaimView {
    ClaimView {
        name: demand.short_name().to_owned(),
        class: demand.class.as_ref().map(|class| class.name.clone()),
        driver: ledger.settings.drivers[usize::from(demand.driver.0)].label.clone(),
        bound: demand.bound,
        needed: if demand.needs_space { demand.size } else { 0 },
    }
}
