//! The ledger's methods for telling how placement turns out: which pins appear, what waits and for how long, and what
//! is managed. They change no answer. Only Headroom's own crates use them.

use std::sync::Arc;
use std::time::Duration;

use crate::decide::{admit, figures, resolve};
use crate::facts::{Change, Claim, Fact, Placement, Provider};
use crate::holds::part::HoldState;
use crate::id::{ClaimId, ClassId, Id};
use crate::ledger::Ledger;
use crate::reason::Reason;
use crate::request::{Lookup, Outcome, Pod};
use crate::scheduling::{ClaimWrite, NewPin};
use crate::settings::DriverId;
use crate::time::Time;
use crate::view::ClassView;

/// Pins.
#[doc(hidden)]
impl Ledger {
    /// The pin that this change is the first to show, if a volume that takes managed space is to come of it. Ask
    /// before the change is applied.
    pub fn new_pin(&self, change: &Change) -> Option<NewPin> {
        let (inventory, id) = (self.state().inventory(), ClaimId(change.id));
        let Fact::Claim(Some(claim)) = &change.fact else { return None };
        let node = claim.selected_node.clone().filter(|_| claim.bound_to.is_none() && !claim.deleting)?;
        let is_known = inventory.claims().get(id).is_some_and(|known| {
            let has_that_pin = known.claim.own_volume == claim.own_volume
                && known.claim.selected_node == claim.selected_node;
            has_that_pin || known.version > change.version
        });
        let class = inventory.classes().get(ClassId::of(claim.class.as_deref()?))?;
        let takes_space = self.manages(class.provider)
            && !matches!(class.placement, Placement::Anywhere)
            && !inventory.classes().is_unpublished(class);
        (inventory.is_listed() && takes_space && !is_known).then(|| NewPin {
            claim: claim.name.clone(),
            own_volume: claim.own_volume,
            node,
            size: claim.request,
            is_of_populator: inventory.claims().filled_by(inventory.claims().details(id)).is_some(),
        })
    }

    /// Why the guard would deny the pin that this claim has, had it also denied the earlier `misplaced` ones. Ask
    /// before the claim is applied.
    pub fn objection_to_pin<'a>(
        &mut self,
        claim: &Claim,
        misplaced: impl Iterator<Item = &'a NewPin>,
    ) -> Option<Reason> {
        let id = ClaimId::of(&claim.name);
        self.cache_layout_of(id);
        let details = self.state().inventory().claims().details(id).clone();
        let write = ClaimWrite { claim: claim.clone(), details, version: 0, looked_up: Vec::new() };
        let if_still_there = |pin: &NewPin| {
            let id = ClaimId::of(&pin.claim);
            let present = &self.state().inventory().claims().get(id)?.claim;
            (present.own_volume == pin.own_volume && present.selected_node == claim.selected_node)
                .then(|| id.into())
        };
        let on_this_node = misplaced.filter(|pin| claim.selected_node.as_ref() == Some(&pin.node));
        match admit::admit(
            self.state(),
            &write,
            &Vec::from_iter(on_this_node.filter_map(if_still_there)),
            true,
        ) {
            Err(Outcome::Failed(reason)) => Some(reason),
            _ => None,
        }
    }

    /// Whether there is a claim of this ID that has no volume yet.
    pub fn is_unbound(&self, claim: Id) -> bool {
        self.state().inventory().claims().get(ClaimId(claim)).is_some_and(|record| !record.is_bound())
    }

    /// The managed claims that are pinned and not bound yet.
    pub fn pinned_claims(&self) -> impl Iterator<Item = Id> {
        let claims = self.state().inventory().claims();
        let is_managed = |&id: &ClaimId| claims.get(id).and_then(|it| self.state().driver_of(it)).is_some();
        claims.pinned().into_iter().filter(is_managed).map(|id| id.0)
    }

    /// When a pin was last seen that should have come through the guard, and had not.
    pub fn last_unguarded_pin(&self) -> Option<Time> {
        self.state().holds().guard().missed_at()
    }
}

/// Waits.
#[doc(hidden)]
impl Ledger {
    /// The longest that a pod has gone on being refused: from its first refusal to its latest.
    pub fn longest_refusal(&self) -> Duration {
        self.refused_pods().longest_refusal()
    }

    /// The longest that space has been held for a volume's growth.
    pub fn longest_growth(&self) -> Duration {
        let parts = self.state().holds().iter().flat_map(|(_, hold)| hold.parts());
        let growing = parts.filter(|part| part.is_live(HoldState::Growing));
        growing.map(|part| self.state().now().since(part.made)).max().unwrap_or_default()
    }
}

/// What is managed.
#[doc(hidden)]
impl Ledger {
    /// `Decided` if one of the pod's claims is known to be managed. A claim that does not exist is passed over.
    pub fn has_managed_claim(&self, pod: &Pod) -> Outcome<()> {
        let mut lookups: Vec<Lookup> = Vec::new();
        for claim in &pod.claims {
            match resolve::is_managed(self.state(), pod, claim) {
                Ok(true) => return Outcome::Decided(()),
                Err(Outcome::Lookup(wanted)) => lookups.extend(wanted),
                _ => {}
            }
        }
        lookups.dedup();
        if lookups.is_empty() { Outcome::Unmanaged } else { Outcome::Lookup(lookups) }
    }

    /// Whether the claims of this class are managed. `None` stands for the default class.
    pub fn manages_class(&self, name: Option<&str>) -> bool {
        let classes = self.state().inventory().classes();
        let class = name.map_or_else(|| classes.default_class(), |name| classes.get(ClassId::of(name)));
        class.is_some_and(|class| self.manages(class.provider))
    }

    /// How many classes each driver of the settings has.
    pub fn class_counts(&self) -> Vec<usize> {
        let classes = self.state().inventory().classes();
        let count = |driver| classes.iter().filter(|it| it.provider == Provider::Managed(driver)).count();
        (0..self.state().settings().drivers.len()).map(|index| count(DriverId(index as u8))).collect()
    }

    /// The names of the managed classes, in no set order.
    pub fn managed_classes(&self) -> Vec<Arc<str>> {
        let classes = self.state().inventory().classes().iter();
        classes.filter(|class| self.manages(class.provider)).map(|class| class.name.clone()).collect()
    }

    /// One class, with the largest claim that it can still take. It looks at every node.
    pub fn class_view(&self, name: &str) -> Option<ClassView> {
        let class = self.state().inventory().classes().get(ClassId::of(name))?;
        Some(figures::class_view(self.state(), class, &|_| true))
    }

    fn manages(&self, provider: Provider) -> bool {
        self.state().managing(provider).is_some()
    }
}
