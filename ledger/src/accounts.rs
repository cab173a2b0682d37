//! One ledger's pools and holds, in a form that a sketch in another process can adopt.
//!
//! A command can list every object, but offers, reservations and how far each report is believed exist only in the
//! running service.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bytes::{ByteSum, Bytes};
use crate::decide::figures;
use crate::holds::hold::{Grip, Hold, Offer};
use crate::holds::part::{HoldPart, HoldState};
use crate::id::{HoldId, PodId, PoolId};
use crate::pools::balance::Firmness;
use crate::state::{State, Transaction};
use crate::time::Time;
use crate::view::PoolFigures;

/// Keeps the holds under about 4 MiB of JSON. The widest are left out first, and count only in their pools' sums.
const MAX_CHARGES: usize = 200_000;

/// The figures of one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Accounts {
    pools: Vec<PoolFigures>,
    /// `None` in the answer of `/v1/pools`, which is all that release 0.1.0 can give.
    holds: Option<Vec<HeldSpace>>,
}

/// One live part of a hold.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct HeldSpace {
    id: Arc<str>,
    state: HoldState,
    size: i64,
    /// The pod to which a filter offered it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pod: Option<Arc<str>>,
    /// Positions in [`Accounts::pools`], each with the size that is held there.
    charges: Vec<(usize, i64)>,
}

impl Accounts {
    /// False if only each pool's sum is known, so that a pod's own offer counts against it.
    pub fn names_holds(&self) -> bool {
        self.holds.is_some()
    }

    pub(crate) fn of(state: &State) -> Self {
        let (mut pools, mut positions) = (Vec::new(), HashMap::new());
        for pool in (0..state.inventory().reports().len()).map(PoolId::at) {
            if let Some(view) = figures::pool_view(state, pool) {
                positions.insert(pool.index(), pools.len());
                pools.push(figures::pool_figures(state, view));
            }
        }
        let mut by_width: Vec<&Hold> = state.holds().iter().map(|(_, hold)| hold).collect();
        by_width.sort_by_cached_key(|hold| (width(hold), hold.name.clone()));
        let (mut holds, mut charge_count) = (Vec::new(), 0);
        for hold in by_width {
            charge_count += width(hold);
            if charge_count > MAX_CHARGES {
                break;
            }
            for (part, sizes) in hold.uncovered_parts().filter(|(part, _)| !part.expired) {
                let offer = hold.offer.as_ref().filter(|offer| std::ptr::eq(&offer.part, part));
                let attempt = offer.and_then(|offer| state.holds().attempts().get(offer.pod));
                let charge = |(pool, size): (PoolId, Bytes)| Some((*positions.get(&pool.index())?, size.0));
                holds.push(HeldSpace {
                    id: hold.name.clone(),
                    state: part.state,
                    size: part.size.0,
                    pod: attempt.map(|attempt| attempt.pod.name.clone()),
                    charges: sizes.iter().filter_map(charge).collect(),
                });
            }
        }
        Self { pools, holds: Some(holds) }
    }

    /// Puts these figures in the place of those of a frozen copy. A pool that only one side knows is left alone.
    pub(crate) fn impose_on(&self, tx: &mut Transaction<'_>) {
        let known: Vec<Option<PoolId>> =
            self.pools.iter().map(|view| tx.inventory().reports().find(&view.name)).collect();
        if let Some(holds) = &self.holds {
            for id in tx.holds().ids_where(|_| true) {
                tx.edit_hold(id, |hold| hold.drop_parts(|_| true));
            }
            holds.iter().for_each(|held| held.add_to(tx, &known));
        }
        for (view, pool) in self.pools.iter().zip(known) {
            let Some(pool) = pool else { continue };
            let doubt_ends = tx.now() + Duration::from_secs(view.doubt_ends_in_seconds.unwrap_or(0));
            tx.pools_mut().adopt(pool, view, doubt_ends);
            // What no named hold explains is offers. A surplus is pins whose volumes the service has already seen.
            let unnamed = Bytes(view.held).widen() - tx.pools().balance(pool).held();
            let firmness = if unnamed > ByteSum::ZERO { Firmness::Offered } else { Firmness::Firm };
            tx.pools_mut().hold(pool, firmness, unnamed.clamped());
        }
    }
}

/// How many charges the hold has.
fn width(hold: &Hold) -> usize {
    hold.parts().map(|part| part.sizes.len()).sum()
}

impl HeldSpace {
    /// It goes where a later change to its claim, or a new filter of its pod, would replace it.
    fn add_to(&self, tx: &mut Transaction<'_>, pools: &[Option<PoolId>]) {
        let charge = |&(position, size): &(usize, i64)| Some(((*pools.get(position)?)?, Bytes(size)));
        let sizes = self.charges.iter().filter_map(charge).collect();
        let part = HoldPart::new(self.state, Bytes(self.size), sizes, tx.now(), Time::NEVER);
        tx.edit_or_add_hold(HoldId::of(&self.id), &self.id, |hold| match (self.state, &self.pod) {
            (HoldState::Pinned | HoldState::Growing, _) if hold.derived.is_none() => {
                hold.derived = Some(part)
            }
            (HoldState::Pinned | HoldState::Growing, _) => hold.admitted = Some(part),
            (HoldState::Narrowed, _) => hold.narrowed.push(part),
            (HoldState::Offered, None) => hold.reservation = Some(part),
            (HoldState::Offered, Some(pod)) => {
                hold.offer = Some(Offer {
                    part,
                    pod: PodId::of(pod),
                    will_be_pinned: true,
                    retried: false,
                    is_doubtful: false,
                    grip: Grip::Open,
                });
            }
        });
    }
}
