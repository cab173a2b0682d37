//! Which of the pools that a caller of the reservation API names have the space.

use std::cmp::Reverse;

use super::balances::Balances;
use super::charge::charged_sizes;
use super::score::{Scale, percent_left};
use crate::bytes::Bytes;
use crate::holds::sizes::PoolSizes;
use crate::id::HoldId;
use crate::inventory::classes::KnownClass;
use crate::request::Grant;
use crate::state::State;

pub(crate) struct Granted {
    /// Best first.
    pub grants: Vec<Grant>,
    /// What to hold. A pool that has the volume already is granted with nothing held.
    pub sizes: PoolSizes,
}

/// What a reservation must hold. The replicated controller names it after the claim, and asks for the usable size.
pub(crate) fn size_to_hold(state: &State, id: HoldId, asked: Bytes) -> Bytes {
    class_for(state, id).map_or(asked, |class| class.with_overhead(asked))
}

fn class_for(state: &State, id: HoldId) -> Option<&KnownClass> {
    Some(state.inventory().class_of(state.inventory().claims().get(id.as_claim())?)?)
}

pub(crate) fn grant(state: &State, id: HoldId, size: Bytes, pools: &[impl AsRef<str>]) -> Granted {
    let reports = state.inventory().reports();
    let class = class_for(state, id);
    let charged = charged_sizes(state, state.inventory().volume_for(id));
    let scale = Scale::new(state.settings().strategy, state.settings().divisor);
    // The pool that the scheduler's answer rests on comes first, so that the volume goes where it was promised.
    let hold = state.holds().get(id).filter(|_| class.is_some_and(|class| class.details.asks_for_pool));
    let is_promised = |pool| hold.is_some_and(|hold| hold.is_promised_in(pool));
    let mut balances = Balances::without(state, [id]);
    // The first pin wins, so an offer that the guard is yet to check is not in a pinned claim's way.
    if hold.is_some_and(|hold| hold.derived.is_some() || hold.admitted.is_some()) {
        balances = balances.for_the_guard();
    }
    let (mut ranked, mut sizes) = (Vec::new(), PoolSizes::default());
    for (index, name) in pools.iter().enumerate() {
        let Some(pool) = reports.find(name.as_ref()).filter(|&pool| reports[pool].is_ready()) else {
            continue;
        };
        let balance = balances.for_class(class, pool);
        let rounded = balance.round_up(size);
        let has_the_volume = charged.iter().any(|&(other, has)| other == pool && has >= rounded);
        if !has_the_volume {
            if balance.shortfall(rounded, rounded.widen()).is_some() {
                continue;
            }
            sizes.add(pool, rounded, 0);
        }
        let left = percent_left(&balance, if has_the_volume { Bytes::ZERO } else { size });
        let score = scale.score(scale.heeding_usage(left, state.pools().outlook(pool).written));
        ranked.push((Grant { index, score }, is_promised(pool), balance.available()));
    }
    ranked.sort_by_key(|&(grant, is_promised, available)| Reverse((is_promised, grant.score, available)));
    Granted { grants: ranked.into_iter().map(|(grant, ..)| grant).collect(), sizes }
}
