//! The replicated controller: for each replica it reserves, narrows, and then writes the volume resource.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Time;

use crate::api::UNWRITTEN;
use crate::coverage::Case;
use crate::disks::{Piece, PieceId, State};
use crate::provisioner::Next;
use crate::timing::{ACTING, CALLER_OFFER, HOLD, SECOND};
use crate::world::{Checked, Step, World};

#[derive(Debug)]
pub struct Caller {
    claim: usize,
    replicas: usize,
    /// Whether it names each reservation after the replica's volume, and not after the claim.
    names_volumes: bool,
    offered: Vec<PieceId>,
    placed: Vec<PieceId>,
    tries_left: u32,
}

impl World {
    pub fn add_caller(&mut self, claim: usize) {
        let (replicas, names_volumes) = (self.rng.usize(1..=2), self.one_in(3));
        let (offered, placed) = (Vec::new(), Vec::new());
        self.after(0, Step::Call(self.callers.len()));
        self.callers.push(Caller { claim, replicas, names_volumes, offered, placed, tries_left: 4 });
    }

    /// Assumed: an offer that was not narrowed does not survive a crash.
    pub fn void_caller_offers(&mut self) {
        (0..self.callers.len()).for_each(|caller| self.end_offer(caller, None));
    }

    fn end_offer(&mut self, caller: usize, kept: Option<PieceId>) {
        for piece in std::mem::take(&mut self.callers[caller].offered) {
            if Some(piece) != kept {
                // Nothing was ever in flight.
                (self.piece(piece).state, self.piece(piece).in_flight_until) = (State::Gone, 0);
            }
        }
    }

    fn replica_name(&self, caller: usize) -> String {
        let Caller { claim, placed, .. } = &self.callers[caller];
        format!("pvc-{}-{}", self.claims[*claim].uid, placed.len())
    }

    fn reservation_id(&self, caller: usize) -> Arc<str> {
        let Caller { claim, names_volumes, .. } = self.callers[caller];
        if names_volumes { self.replica_name(caller).into() } else { self.claims[claim].id.clone() }
    }

    pub fn call(&mut self, caller: usize) -> Checked {
        let state = &mut self.callers[caller];
        self.last_activity = self.now;
        if self.claims[state.claim].released != UNWRITTEN {
            self.end_offer(caller, None);
        } else if !state.offered.is_empty() {
            self.narrow(caller)?;
        } else if state.placed.len() < state.replicas && state.tries_left > 0 {
            state.tries_left -= 1;
            let is_offered = self.may_grant() && self.reserve(caller)?;
            let delay = self.rng.u64(if is_offered { 0..CALLER_OFFER } else { SECOND..10 * SECOND });
            self.after(delay, Step::Call(caller));
        }
        Ok(())
    }

    fn reserve(&mut self, caller: usize) -> Result<bool, String> {
        let (id, Caller { claim, names_volumes, .. }) = (self.reservation_id(caller), &self.callers[caller]);
        let (claim, names_volumes, placed) = (*claim, *names_volumes, self.callers[caller].placed.clone());
        let is_candidate =
            |&pool: &usize| self.nodes[self.pools[pool].node].alive && placed.iter().all(|it| it.0 != pool);
        let pools: Vec<usize> = (0..self.pools.len()).filter(is_candidate).collect();
        let names: Vec<&String> = pools.iter().map(|&pool| &self.pools[pool].names[0]).collect();
        let (request, ttl) = (self.claims[claim].request, Duration::from_millis(CALLER_OFFER));
        let grants = self.service.ledger.reserve(&id, request, &names, ttl, Time(self.now));
        let grants = grants.map_err(|_| "too many reservations")?;
        note!(self, "ledger: reserves for {id} on {pools:?}: {grants:?}");
        if !grants.is_empty() && !names_volumes {
            // The protocol gives all replicas one ID, so this call has replaced the hold of the one before.
            placed.into_iter().for_each(|piece| self.piece(piece).claimed = 0..0);
        }
        for pool in grants.iter().map(|grant| pools[grant.index]) {
            self.counts.hit(Case::Reservations);
            self.check_room(pool, self.claims[claim].size)?;
            let piece = self.add_piece(pool, Piece::new(self.claims[claim].size, Some(claim), 0));
            self.callers[caller].offered.push(piece);
        }
        Ok(!grants.is_empty())
    }

    fn narrow(&mut self, caller: usize) -> Checked {
        let (id, offered) = (self.reservation_id(caller), &self.callers[caller].offered);
        let piece = offered[self.rng.usize(..offered.len())];
        let pool = &self.pools[piece.0];
        let is_alive = self.nodes[pool.node].alive;
        let is_held =
            self.service.ledger.narrow(&id, &pool.names[0], Duration::from_millis(HOLD), Time(self.now));
        note!(self, "ledger: narrows {id} to {}: {is_held}", piece.0);
        if is_alive && !is_held {
            return Err(format!("the reservation {id} was lost before it was narrowed"));
        }
        self.counts.hit(Case::Narrowings);
        self.service.stored = self.service.ledger.narrowed();
        self.end_offer(caller, Some(piece));
        let (name, delay) = (self.replica_name(caller), self.rng.u64(..=ACTING));
        self.add_volume(self.callers[caller].claim, name, piece, Next::Request, delay);
        self.callers[caller].placed.push(piece);
        let delay = delay + self.rng.u64(..=self.step_delay);
        self.after(delay, Step::Call(caller));
        Ok(())
    }
}
