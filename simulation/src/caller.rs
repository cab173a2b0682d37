//! The replicated controller: for each copy of a volume it reserves, narrows, and then writes the volume resource.

use std::sync::Arc;
use std::time::Duration;

use headroom_actors::core::{Answer, Request};
use headroom_ledger::Grant;

use crate::api::UNWRITTEN;
use crate::calls::{Asker, Ending};
use crate::coverage::Case;
use crate::disks::{Piece, PieceId, State};
use crate::provisioner::Next;
use crate::timing::{ACTING, CALLER_OFFER, HOLD, NEVER, SECOND};
use crate::world::{Checked, Step, World};

#[derive(Debug)]
enum Progress {
    Idle,
    /// It has asked for these pools.
    Reserving(Vec<usize>),
    Offered {
        pieces: Vec<PieceId>,
        by: usize,
    },
    Narrowing(PieceId),
}

#[derive(Debug)]
pub struct Caller {
    claim: usize,
    copies: usize,
    /// Whether it names each reservation after the copy's volume, and not after the claim.
    names_volumes: bool,
    progress: Progress,
    placed: Vec<PieceId>,
    tries_left: u32,
}

impl World {
    pub fn add_caller(&mut self, claim: usize) {
        let (copies, names_volumes) = (self.rng.usize(1..=2), self.one_in(3));
        self.after(0, Step::Call(self.callers.len()));
        self.callers.push(Caller {
            claim,
            copies,
            names_volumes,
            progress: Progress::Idle,
            placed: Vec::new(),
            tries_left: 4,
        });
    }

    /// Assumed: a caller does not rely on an offer that was not narrowed once its leader is gone.
    pub fn void_lost_offers(&mut self) {
        for caller in 0..self.callers.len() {
            if matches!(self.callers[caller].progress, Progress::Offered { by, .. } if !self.replicas[by].owns_holds(self.now))
            {
                self.end_offer(caller);
            }
        }
    }

    /// Returns what was offered.
    fn end_offer(&mut self, caller: usize) -> Vec<PieceId> {
        let Progress::Offered { pieces, .. } =
            std::mem::replace(&mut self.callers[caller].progress, Progress::Idle)
        else {
            return Vec::new();
        };
        for &piece in &pieces {
            // Nothing was ever in flight.
            (self.piece(piece).state, self.piece(piece).in_flight_until) = (State::Gone, 0);
        }
        pieces
    }

    fn copy_name(&self, caller: usize) -> String {
        let Caller { claim, placed, .. } = &self.callers[caller];
        format!("pvc-{}-{}", self.claims[*claim].uid, placed.len())
    }

    fn reservation_id(&self, caller: usize) -> Arc<str> {
        let Caller { claim, names_volumes, .. } = self.callers[caller];
        if names_volumes { self.copy_name(caller).into() } else { self.claims[claim].id.clone() }
    }

    pub fn call(&mut self, caller: usize) -> Checked {
        self.note_activity(0);
        let offered = self.end_offer(caller);
        let state = &mut self.callers[caller];
        if self.claims[state.claim].released != UNWRITTEN {
            Ok(())
        } else if !offered.is_empty() {
            let piece = offered[self.rng.usize(..offered.len())];
            self.narrow(caller, piece)
        } else if state.placed.len() < state.copies && state.tries_left > 0 {
            state.tries_left -= 1;
            self.reserve(caller)
        } else {
            Ok(())
        }
    }

    fn reserve(&mut self, caller: usize) -> Checked {
        let Caller { claim, placed, .. } = &self.callers[caller];
        let is_candidate =
            |&pool: &usize| self.nodes[self.pools[pool].node].alive && placed.iter().all(|it| it.0 != pool);
        let pools: Vec<usize> = (0..self.pools.len()).filter(is_candidate).collect();
        let request = Request::Reserve {
            id: self.reservation_id(caller),
            size: self.claims[*claim].request,
            pools: pools.iter().map(|&pool| self.pools[pool].names[0].clone()).collect(),
            ttl: Duration::from_millis(CALLER_OFFER),
        };
        note!(self, "caller: {request:?}");
        self.callers[caller].progress = Progress::Reserving(pools);
        self.ask(Asker::Caller(caller), request)
    }

    fn narrow(&mut self, caller: usize, piece: PieceId) -> Checked {
        let (id, pool) = (self.reservation_id(caller), self.pools[piece.0].names[0].as_str().into());
        let request = Request::Narrow { id, pool, ttl: Duration::from_millis(HOLD) };
        note!(self, "caller: {request:?}");
        // It is promised only once the answer has come, but Headroom may expect a volume from now on.
        self.piece(piece).in_flight_until = NEVER;
        self.callers[caller].progress = Progress::Narrowing(piece);
        self.ask(Asker::Caller(caller), request)
    }

    pub fn caller_answered(&mut self, caller: usize, ending: Ending) -> Checked {
        note!(self, "caller: gets {ending:?}");
        let progress = std::mem::replace(&mut self.callers[caller].progress, Progress::Idle);
        let delay = match (progress, ending) {
            (
                Progress::Reserving(pools),
                Ending::Answered { replica, answer: Ok(Answer::Grants(grants)), .. },
            ) if !grants.is_empty() => {
                self.take_offer(caller, replica, &pools, &grants)?;
                self.rng.u64(..CALLER_OFFER)
            }
            (
                Progress::Narrowing(piece),
                Ending::Answered { answer: Ok(Answer::Narrowed { is_held: true }), .. },
            ) => {
                self.counts.hit(Case::Narrowings);
                self.piece(piece).state = State::Promised;
                let (name, delay) = (self.copy_name(caller), self.rng.u64(..=ACTING));
                self.add_volume(self.callers[caller].claim, name, piece, Next::Request, delay);
                self.callers[caller].placed.push(piece);
                delay + self.rng.u64(..=self.step_delay)
            }
            (Progress::Narrowing(piece), ending) => {
                let is_lost = matches!(ending, Ending::Answered { answer: Ok(_), was_immediate: true, .. });
                if is_lost && self.nodes[self.pools[piece.0].node].alive {
                    return Err(format!(
                        "the reservation {} was lost before it was narrowed",
                        self.reservation_id(caller)
                    ));
                }
                self.let_settle(piece);
                self.rng.u64(SECOND..10 * SECOND)
            }
            _ => self.rng.u64(SECOND..10 * SECOND),
        };
        self.after(delay, Step::Call(caller));
        Ok(())
    }

    fn take_offer(&mut self, caller: usize, replica: usize, pools: &[usize], grants: &[Grant]) -> Checked {
        let Caller { claim, names_volumes, .. } = self.callers[caller];
        if !names_volumes {
            // The protocol gives all copies one ID, so this call has replaced the hold of the one before.
            self.callers[caller]
                .placed
                .clone()
                .into_iter()
                .for_each(|piece| self.piece(piece).claimed = 0..0);
        }
        // The claim was deleted while the request waited, so nobody will act on the offer.
        if self.claims[claim].released != UNWRITTEN {
            return Ok(());
        }
        let mut pieces = Vec::new();
        for pool in grants.iter().map(|grant| pools[grant.index]) {
            self.counts.hit(Case::Reservations);
            self.check_room(replica, pool, self.claims[claim].size)?;
            pieces.push(self.add_piece(pool, Piece::new(self.claims[claim].size, Some(claim), 0)));
        }
        self.callers[caller].progress = Progress::Offered { pieces, by: replica };
        Ok(())
    }
}
