//! What-if questions. They are put to a copy of the ledger, with the code that filters.

use std::sync::Arc;

use crate::accounts::Accounts;
use crate::bytes::ByteSum;
use crate::decide::demand::Demand;
use crate::decide::{choose, explain, figures, resolve, wording};
use crate::details::Details;
use crate::facts::{Change, Claim, Class, DataSource, Fact};
use crate::holds::part::HoldState;
use crate::id::{ClaimId, ClassId, NodeId};
use crate::inventory::Inventory;
use crate::ledger::Ledger;
use crate::names::NodeNames;
use crate::reason::{Cause, Reason};
use crate::request::{Access, Outcome, Pod};
use crate::time::Time;
use crate::view::{ClaimView, ClassView, Explanation, PoolView};

/// A copy of the ledger at one moment, for what-if questions. Its time stands still.
pub struct Sketch {
    ledger: Ledger,
}

/// A node of one sketch, for a caller that asks about the same thousands again and again.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct NodeNumber(NodeId);

impl Ledger {
    /// Copies the nodes, pools, classes and holds, and of the claims and volumes only what `sources` lead to.
    /// Name each claim that will be asked about, and the source of each that will be supposed.
    ///
    /// Call [`Ledger::advance`] first where that is possible: if anything is due by `now`, the whole ledger
    /// has to be copied to let the time pass.
    pub fn sketch(&self, sources: &[DataSource], now: Time) -> Sketch {
        let excerpt = if self.state().has_work_due(now) {
            let mut advanced = self.clone();
            advanced.advance(now);
            advanced.state().excerpt(sources, now)
        } else {
            self.state().excerpt(sources, now)
        };
        Sketch { ledger: Self::from_state(excerpt) }
    }
}

impl Sketch {
    /// The ledger that was copied, for its views.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Its pools and holds, for [`Sketch::adopt`].
    #[doc(hidden)]
    pub fn accounts(&self) -> Accounts {
        Accounts::of(self.ledger.state())
    }

    /// Takes another ledger's pools and holds for its own.
    #[doc(hidden)]
    pub fn adopt(&mut self, accounts: &Accounts) {
        self.ledger.transaction(self.now(), |tx| accounts.impose_on(tx));
    }

    /// Every node that exists or has a pool, by name.
    pub fn node_names(&self) -> Vec<Arc<str>> {
        let nodes = self.inventory().nodes();
        let records = nodes.ids().map(|node| &nodes[node]);
        let real = records.filter(|node| !node.deleted && (node.labels.is_some() || !node.pools.is_empty()));
        let mut names: Vec<_> = real.map(|node| node.name.clone()).collect();
        names.sort_unstable();
        names
    }

    /// Whether the claim, as `namespace/name`, exists or has been supposed.
    pub fn has_claim(&self, name: &str) -> bool {
        self.claim(name).is_some()
    }

    /// The claim `namespace/name`, as it exists or has been supposed.
    pub fn claim(&self, name: &str) -> Option<&Claim> {
        self.inventory().claims().get(ClaimId::of(name)).map(|record| &record.claim)
    }

    /// The class of this name, as it exists or has been supposed.
    pub fn class(&self, name: &str) -> Option<&Class> {
        self.inventory().classes().get(ClassId::of(name)).map(|class| &***class)
    }

    /// Whether the class makes its volumes without waiting for a pod.
    #[doc(hidden)]
    pub fn is_immediate(&self, class: &str) -> bool {
        self.inventory().classes().get(ClassId::of(class)).is_some_and(|class| class.details.is_immediate)
    }

    /// The class that Kubernetes gives a claim that names none: the newest default, and of those the first by name.
    pub fn default_class(&self) -> Option<Arc<str>> {
        self.inventory().classes().default_class().map(|class| class.name.clone())
    }

    /// The managed classes by name, each with the largest claim that it can still take.
    pub fn classes(&mut self) -> Vec<ClassView> {
        self.classes_on(|_| true)
    }

    /// [`Sketch::classes`], counting only the nodes whose name `is_chosen`.
    #[doc(hidden)]
    pub fn classes_on(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<ClassView> {
        figures::class_views(self.ledger.state(), &is_chosen)
    }

    /// The pod's managed claims, or why it can go to no node at all.
    pub fn managed_claims(&mut self, pod: &Pod) -> Result<Vec<ClaimView>, Reason> {
        let demands = self.demands(pod)?;
        Ok(self.claim_views(&demands))
    }

    /// On how many nodes each of the pod's claims will bind to a volume that exists. Claims with none are left out.
    #[doc(hidden)]
    pub fn existing_volumes(&mut self, pod: &Pod) -> Vec<(Arc<str>, usize)> {
        let demands = self.demands(pod).unwrap_or_default();
        let served = demands.into_iter().filter(|demand| !demand.bound && !demand.at_hand.is_empty());
        served.map(|demand| (demand.name, demand.at_hand.len())).collect()
    }

    /// The pools that the pod's new volumes would go to on the node, were they ready.
    #[doc(hidden)]
    pub fn unready_pools(&mut self, pod: &Pod, node: &str) -> Vec<PoolView> {
        let demands = self.demands(pod).unwrap_or_default();
        let node = self.inventory().nodes().find(node);
        let mut unready = Vec::new();
        for demand in demands.iter().filter(|demand| demand.needs_space) {
            for &pool in demand.choice_on(node).pools() {
                unready.extend(figures::pool_view(self.ledger.state(), pool).filter(|pool| !pool.ready));
            }
        }
        unready
    }

    /// The percentage of a thin pool that may be written before it takes no more volumes.
    #[doc(hidden)]
    pub fn thin_usage_limit(&self) -> Option<u8> {
        self.ledger.state().settings().thin_usage_limit
    }

    /// Whether some node passes.
    pub fn fits(&mut self, pod: &Pod, names: &NodeNames) -> bool {
        let (now, dry_run) = (self.now(), Access { may_hold: false, ..Access::NOW });
        match without_lookups(pod, |pod| self.ledger.filter(pod, names, dry_run, now)) {
            Ok(Some(verdicts)) => verdicts.passed() > 0,
            Ok(None) => !names.is_empty(),
            Err(_) => false,
        }
    }

    /// Whether some node would pass, were the rules lifted that give the causes which are `waived`.
    #[doc(hidden)]
    pub fn fits_despite(&mut self, pod: &Pod, names: &NodeNames, waived: impl Fn(Cause) -> bool) -> bool {
        let Ok(mut demands) = self.demands(pod) else { return false };
        demands.iter_mut().for_each(|demand| demand.rules.retain(|rule| !waived(rule.cause)));
        explain::node_verdicts(self.ledger.state(), &demands, names).iter().any(|it| it.reason.is_none())
    }

    /// The verdict on each node, with the figures behind it.
    pub fn explain(&mut self, pod: &Pod, names: &NodeNames) -> Explanation {
        let resolved = self.demands(pod);
        let demands = resolved.as_deref().unwrap_or_default();
        let mut nodes = explain::node_verdicts(self.ledger.state(), demands, names);
        if let Err(reason) = &resolved {
            for verdict in &mut nodes {
                verdict.reason = Some(reason.clone());
                verdict.score = None;
            }
        }
        Explanation { pod: pod.name.clone(), claims: self.claim_views(demands), nodes }
    }

    /// Adds or replaces a claim or a class, or takes a node away.
    pub fn suppose(&mut self, change: Change) {
        if matches!(
            change.fact,
            Fact::Claim(_)
                | Fact::Class(_)
                | Fact::Node(None)
                | Fact::Details(Details::Claim(_) | Details::Class(_))
        ) {
            self.ledger.apply(Change { version: u64::MAX, ..change }, self.now());
        }
    }

    /// Places the pod on the best of the nodes and keeps its space there, so that the next pod finds it taken.
    /// Returns the node's position in `names`, or `None` if the pod fits on none. Among equal scores, the
    /// first wins.
    pub fn place(&mut self, pod: &Pod, names: &NodeNames) -> Option<usize> {
        let numbers: Vec<NodeNumber> = names.iter().map(|name| self.number_of(name)).collect();
        self.place_among(pod, numbers.into_iter(), |position| names.get(position))
    }

    /// The number of the node of this name.
    #[doc(hidden)]
    pub fn number_of(&self, node: &str) -> NodeNumber {
        NodeNumber(self.inventory().nodes().find(node))
    }

    /// [`Sketch::place`] by number. `name_at` gives the name of the node at a position.
    #[doc(hidden)]
    pub fn place_among<'n>(
        &mut self,
        pod: &Pod,
        mut nodes: impl Iterator<Item = NodeNumber>,
        name_at: impl Fn(usize) -> &'n str,
    ) -> Option<usize> {
        let (now, demands) = (self.now(), self.demands(pod));
        let best = match &demands {
            Ok(demands) if demands.is_empty() => return nodes.next().map(|_| 0),
            Ok(demands) => choose::best_node(self.ledger.state(), demands, nodes.map(|it| it.0), &name_at),
            Err(_) => None,
        };
        // With no node, this takes back what the pod was offered before.
        let only_there: NodeNames = best.map(&name_at).into_iter().collect();
        without_lookups(pod, |pod| self.ledger.filter(pod, &only_there, Access::NOW, now)).ok()?;
        self.settle_claims(pod, name_at(best?));
        best
    }

    /// What the pod's claims hold in the states that `count`: each claim once, and rounded as in its pool.
    pub fn held_by(&self, pod: &Pod, count: impl Fn(HoldState) -> bool) -> i64 {
        let mut held = ByteSum::ZERO;
        for hold in pod.claim_ids().filter_map(|claim| self.ledger.state().holds().get(claim.into())) {
            let parts = hold.counted().into_iter().filter(|part| count(part.state));
            held += parts.filter_map(|part| part.added.largest()).max().unwrap_or_default();
        }
        held.clamped().0
    }

    pub(crate) fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn inventory(&self) -> &Inventory {
        self.ledger.state().inventory()
    }

    fn now(&self) -> Time {
        self.ledger.state().now()
    }

    /// Empty for a pod with no managed claim.
    fn demands(&mut self, pod: &Pod) -> Result<Vec<Demand>, Reason> {
        self.ledger.cache_layouts(pod);
        let demands = without_lookups(pod, |pod| match resolve::demands(self.ledger.state(), pod, true) {
            Ok(demands) => Outcome::Decided(demands),
            Err(early) => early.into_outcome(),
        })?;
        Ok(demands.unwrap_or_default())
    }

    fn claim_views(&self, demands: &[Demand]) -> Vec<ClaimView> {
        demands.iter().map(|demand| explain::claim_view(self.ledger.state(), demand)).collect()
    }

    /// Binds or pins the pod's unbound claims as the scheduler would, so that another pod with one of them follows it.
    fn settle_claims(&mut self, pod: &Pod, node: &str) {
        let demands = self.demands(pod).unwrap_or_default();
        let here = self.inventory().nodes().find(node);
        for id in pod.claim_ids() {
            let Some(record) = self.inventory().claims().get(id).filter(|record| !record.is_bound()) else {
                continue;
            };
            let chosen = demands.iter().find(|it| it.claim == id).and_then(|it| it.existing.chosen_on(here));
            let existing = chosen.and_then(|slot| self.inventory().unclaimed(slot));
            let claim = match existing {
                Some(volume) => Claim { bound_to: Some(volume.details.name.clone()), ..record.claim.clone() },
                None => Claim { selected_node: Some(node.into()), ..record.claim.clone() },
            };
            self.suppose(Change { id: id.0, version: 0, fact: Fact::Claim(Some(claim)) });
        }
    }
}

/// Asks as if every direct read had found nothing. `Ok(None)` is a pod with no managed claim.
fn without_lookups<T>(pod: &Pod, mut ask: impl FnMut(&Pod) -> Outcome<T>) -> Result<Option<T>, Reason> {
    let mut pod = pod.clone();
    loop {
        match ask(&pod) {
            Outcome::Decided(value) => return Ok(Some(value)),
            Outcome::Unmanaged => return Ok(None),
            Outcome::Failed(reason) => return Err(reason),
            Outcome::Lookup(lookups) => pod.looked_up.extend(lookups),
            Outcome::Wait | Outcome::Closed => return Err(wording::not_listed()),
        }
    }
}
