//! Which claims will bind to a volume that exists already, and so need no space.
//!
//! kube-scheduler's binder takes a pod's claims by rising request, and gives each the smallest volume that suits it
//! on the node. Only a claim that finds none gets a new one. The scheduler knows at once which volume the last pod
//! took, and Headroom does not. So a claim counts as served only if a volume is left for it whichever the claims
//! with an offer take.

use super::demand::{Demand, Matches};
use super::replicated;
use crate::bitset::BitSet;
use crate::bytes::Bytes;
use crate::details::ClaimDetails;
use crate::facts::Claim;
use crate::holds::slot_offers::SlotOffer;
use crate::id::ClassId;
use crate::inventory::Inventory;
use crate::inventory::bindable::Slot;
use crate::inventory::stock::{Area, Stock};
use crate::state::State;

/// A claim for which the binder will look for a volume.
struct Seeker<'a> {
    /// The position of its demand.
    demand: usize,
    class: ClassId,
    claim: &'a Claim,
    details: &'a ClaimDetails,
    /// The volume whose `claimRef` names it. It then gets that one or none.
    kept: Option<Slot>,
}

impl<'a> Seeker<'a> {
    fn of(inventory: &'a Inventory, position: usize, demand: &Demand) -> Option<Self> {
        // A claim that has been pinned is provisioned, even if a volume has turned up since.
        let record = inventory.claims().get(demand.claim);
        let record = record.filter(|record| !record.is_bound() && record.selected_node.is_none())?;
        let (class, claim, details) =
            (record.class()?, &record.claim, inventory.claims().details(demand.claim));
        let suits = |&slot: &Slot| inventory.unclaimed(slot).is_some_and(|it| it.suits(claim, details));
        let kept = inventory.bindables().kept_for(demand.claim, class).find(suits);
        let seeker = Self { demand: position, class, claim, details, kept };
        (kept.is_some() || inventory.bindables().stock(class).is_some()).then_some(seeker)
    }

    #[inline]
    fn would_take(&self, inventory: &Inventory, slot: Slot) -> bool {
        inventory.unclaimed(slot).is_some_and(|it| it.suits(self.claim, self.details))
    }
}

/// Of volumes of one size, the binder gives a claim whichever its cache lists first.
struct Tie {
    presumed: Slot,
    others: BitSet,
}

impl Tie {
    /// Whether another choice would leave a later claim with one fewer of the volumes that it has found.
    fn may_cost_one_of(&self, found: &[Slot]) -> bool {
        !found.contains(&self.presumed) && found.iter().any(|&slot| self.others.contains(slot))
    }
}

/// Notes in each of a pod's demands where an existing volume serves it.
pub(super) fn match_volumes(state: &State, demands: &mut [Demand]) {
    let inventory = state.inventory();
    let mut seekers: Vec<Seeker<'_>> =
        demands.iter().enumerate().filter_map(|(position, it)| Seeker::of(inventory, position, it)).collect();
    if seekers.is_empty() {
        return;
    }
    let mut dealer = Dealer::new(state, demands);
    // Only claims that draw on one stock can take each other's volumes.
    seekers.sort_by_key(|seeker| (seeker.kept, seeker.class, seeker.claim.request));
    for alike in seekers.chunk_by(|one, other| (one.kept, one.class) == (other.kept, other.class)) {
        match (alike[0].kept, inventory.bindables().stock(alike[0].class)) {
            (Some(slot), _) => {
                alike.iter().for_each(|it| give_kept(inventory, slot, &mut demands[it.demand]))
            }
            (None, Some(stock)) => dealer.deal_stock(stock, alike, demands),
            (None, None) => {}
        }
    }
    for seeker in &seekers {
        replicated::restrict_existing(inventory, &mut demands[seeker.demand]);
    }
}

fn give_kept(inventory: &Inventory, slot: Slot, demand: &mut Demand) {
    let Some(volume) = inventory.bindables().get(slot) else { return };
    let nodes = inventory.nodes();
    let area = Area::of(nodes.ids().filter(|&node| volume.is_usable_on(&nodes[node])).collect());
    area.nodes.iter().for_each(|&node| demand.serve_on(node));
    demand.existing.matches = Matches::for_areas([area].into());
    demand.existing.matches.push(&[slot], Some(slot));
}

/// Gives out volumes as the binder would.
struct Dealer<'a> {
    state: &'a State,
    /// The offers of volumes to other pods' claims, and every volume in them.
    rivals: Vec<&'a SlotOffer>,
    offered: BitSet,
    /// The rest is about the present area, and is kept only to spare thousands of allocations.
    volumes: Vec<(Bytes, Slot)>,
    /// What suits the present claim, and what of `offered` suits it or an earlier one.
    found: Vec<Slot>,
    wanted: Vec<Slot>,
    chosen: Vec<Slot>,
    ties: Vec<Tie>,
}

impl<'a> Dealer<'a> {
    fn new(state: &'a State, demands: &[Demand]) -> Self {
        let (mut rivals, mut offered) = (Vec::new(), BitSet::default());
        for (claim, offer) in state.holds().volume_offers().iter() {
            if !offer.is_dormant && demands.iter().all(|demand| demand.claim != claim) {
                rivals.push(offer);
                offered.unite(&offer.choices);
            }
        }
        let (found, wanted, chosen) = Default::default();
        Self { state, rivals, offered, volumes: Vec::new(), found, wanted, chosen, ties: Vec::new() }
    }

    /// The `seekers` must be in order of rising request.
    fn deal_stock(&mut self, stock: &Stock, seekers: &[Seeker<'_>], demands: &mut [Demand]) {
        let areas = stock.areas(self.state.inventory().nodes());
        for seeker in seekers {
            demands[seeker.demand].existing.matches = Matches::for_areas(areas.clone());
        }
        for area in areas.iter() {
            stock.list_volumes(area, &mut self.volumes);
            self.wanted.clear();
            self.chosen.clear();
            self.ties.clear();
            for (index, seeker) in seekers.iter().enumerate() {
                let is_last = index + 1 == seekers.len();
                self.deal(area, seeker, is_last, &mut demands[seeker.demand]);
            }
        }
    }

    #[inline]
    fn deal(&mut self, area: &Area, seeker: &Seeker<'_>, is_last: bool, demand: &mut Demand) {
        let inventory = self.state.inventory();
        self.found.clear();
        let slots = self.volumes.iter().map(|&(_, slot)| slot);
        self.found.extend(slots.filter(|&slot| seeker.would_take(inventory, slot)));
        let mut left = self.found.iter().copied().filter(|slot| !self.chosen.contains(slot));
        let (smallest, others) = (left.next(), left.count());
        demand.existing.matches.push(&self.found, smallest);
        let Some(smallest) = smallest else { return };

        let lost_to_ties = self.ties.iter().filter(|tie| tie.may_cost_one_of(&self.found)).count();
        if !is_last {
            self.take(smallest);
        }
        let Some(others) = others.checked_sub(lost_to_ties) else { return };

        // A rival that takes an earlier claim's volume moves that claim on to another, perhaps to this one's.
        self.wanted.extend(self.found.iter().filter(|&&slot| self.offered.contains(slot)));
        let (fresh, abandoned) = if self.wanted.is_empty() { (0, 0) } else { self.count_rivals() };
        for &node in &area.nodes {
            if fresh + abandoned <= others {
                demand.serve_on(node);
            } else {
                demand.existing.contested.insert(node.index());
                if abandoned <= others {
                    demand.existing.once_settled.insert(node.index());
                }
            }
        }
    }

    /// Keeps the volume from the pod's later claims.
    fn take(&mut self, volume: Slot) {
        self.chosen.push(volume);
        let capacity = |slot| self.state.inventory().bindables().get(slot).map(|it| it.capacity);
        let is_tied = |&slot: &Slot| !self.chosen.contains(&slot) && capacity(slot) == capacity(volume);
        self.ties
            .push(Tie { presumed: volume, others: self.found.iter().copied().filter(is_tied).collect() });
    }

    /// How many fresh offers, and how many abandoned ones, are of a wanted volume.
    fn count_rivals(&self) -> (usize, usize) {
        let (mut fresh, mut abandoned) = (0, 0);
        for rival in self.rivals.iter().filter(|it| self.wanted.iter().any(|&slot| it.choices.contains(slot)))
        {
            *(if rival.is_fresh(self.state.now()) { &mut fresh } else { &mut abandoned }) += 1;
        }
        (fresh, abandoned)
    }
}
