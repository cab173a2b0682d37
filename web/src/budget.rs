//! The memory that the requests of one port may take together: their bodies, the work on them, and their answers.
//!
//! Each request has a [`Lease`], which it grows before it allocates. One that finds no room waits a moment, behind those
//! with smaller bodies. While any waits, every caller that is slow to send its body or to take its answer is cut off, so that memory goes to
//! those who use it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use crate::limits;

/// A request that takes little comes out of a share of its own, so that large ones cannot starve the usual ones.
#[derive(Debug, Clone)]
pub(crate) struct Budget {
    small: Share,
    large: Share,
}

#[derive(Debug, Clone)]
struct Share {
    capacity: usize,
    usage: watch::Sender<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    leased: usize,
    /// The requests that wait for room, in the order in which they get it.
    waiting: BTreeMap<Place, Need>,
    /// How much of `leased` is theirs.
    leased_to_waiting: usize,
    arrivals: u64,
}

/// The smallest body goes first, so a crowd of large uploads cannot keep out an ordinary request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    body_bytes: usize,
    arrival: u64,
}

#[derive(Debug, Clone, Copy)]
struct Need {
    /// What the request has of this share already.
    held: usize,
    more: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Headroom is overloaded: other requests take all the memory that it has for them")]
pub(crate) struct NoRoom;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Headroom is overloaded: the caller stalled while other requests needed its memory")]
pub(crate) struct CutOff;

impl Budget {
    pub fn new(small_bytes: usize, large_bytes: usize) -> Self {
        let share = |capacity| Share { capacity, usage: watch::Sender::default() };
        Self { small: share(small_bytes), large: share(large_bytes) }
    }

    /// An empty lease, for a request that is likely to take `expected_bytes`.
    pub fn lease(&self, expected_bytes: usize) -> Lease {
        Lease {
            budget: self.clone(),
            expected_bytes,
            is_large: expected_bytes > limits::SMALL_REQUEST,
            bytes: 0,
            pace: Pace::starting_now(),
        }
    }

    fn share(&self, is_large: bool) -> &Share {
        if is_large { &self.large } else { &self.small }
    }
}

impl Share {
    async fn take(&self, need: Need, body_bytes: usize, patience: Duration) -> Result<(), NoRoom> {
        if self.try_take(need.more, Place { body_bytes, arrival: u64::MAX }) {
            return Ok(());
        }
        let waiting = Waiting::begin(self, need, body_bytes);
        let mut changes = self.usage.subscribe();
        let room = async {
            while !self.try_take(need.more, waiting.place) {
                if self.must_give_way(waiting.place) {
                    return Err(NoRoom);
                }
                changes.changed().await.map_err(|_| NoRoom)?;
            }
            Ok(())
        };
        timeout(patience, room).await.unwrap_or(Err(NoRoom))
    }

    /// Requests that each wait for the others' memory would all fail, where all but the last can be served.
    fn must_give_way(&self, place: Place) -> bool {
        let usage = self.usage.borrow();
        let is_stuck = |first: &Need| usage.leased_to_waiting + first.more > self.capacity;
        let last_with_memory =
            || usage.waiting.iter().rfind(|(_, need)| need.held > 0).map(|(last, _)| *last);
        usage.waiting.values().next().is_some_and(is_stuck) && last_with_memory() == Some(place)
    }

    fn try_take(&self, more: usize, place: Place) -> bool {
        let mut fits = false;
        self.usage.send_if_modified(|usage| {
            let is_first = usage.waiting.keys().next().is_none_or(|first| place <= *first);
            fits = is_first && usage.leased + more <= self.capacity;
            if fits {
                usage.leased += more;
            }
            // Nobody waits for there to be less room.
            false
        });
        fits
    }

    fn replace(&self, before: usize, after: usize) {
        self.usage.send_if_modified(|usage| {
            usage.leased = usage.leased - before + after;
            after < before && !usage.waiting.is_empty()
        });
    }
}

/// Counts a request among those that wait, until it is dropped.
struct Waiting<'a> {
    share: &'a Share,
    place: Place,
}

impl<'a> Waiting<'a> {
    fn begin(share: &'a Share, need: Need, body_bytes: usize) -> Self {
        let mut place = Place { body_bytes, arrival: 0 };
        share.usage.send_modify(|usage| {
            usage.arrivals += 1;
            place.arrival = usage.arrivals;
            usage.waiting.insert(place, need);
            usage.leased_to_waiting += need.held;
        });
        Self { share, place }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.share.usage.send_modify(|usage| {
            usage.leased_to_waiting -= usage.waiting.remove(&self.place).map_or(0, |need| need.held);
        });
    }
}

/// What a caller has sent or taken since it last showed that it keeps up.
#[derive(Debug)]
struct Pace {
    since: Instant,
    bytes: usize,
}

impl Pace {
    fn starting_now() -> Self {
        Self { since: Instant::now(), bytes: 0 }
    }
}

/// One request's part of the budget, which it gives back when it is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    budget: Budget,
    expected_bytes: usize,
    is_large: bool,
    bytes: usize,
    pace: Pace,
}

impl Lease {
    /// Waits for room. A request that wants more than there is gets all of it, and so runs alone.
    pub async fn grow_to(&mut self, bytes: usize) -> Result<(), NoRoom> {
        let is_large = self.is_large || bytes > limits::SMALL_REQUEST;
        let share = self.budget.share(is_large);
        let bytes = bytes.min(share.capacity);
        let held = if is_large == self.is_large { self.bytes } else { 0 };
        if bytes <= held {
            return Ok(());
        }
        let began = Instant::now();
        // A body of no declared length is at least as large as what has come of it.
        let body_bytes = self.expected_bytes.max(self.bytes);
        share.take(Need { held, more: bytes - held }, body_bytes, limits::WAIT_FOR_MEMORY).await?;
        // That wait was not the caller's doing.
        self.pace.since += began.elapsed();
        if is_large != self.is_large {
            self.share().replace(self.bytes, 0);
        }
        self.is_large = is_large;
        self.bytes = bytes;
        Ok(())
    }

    /// Counts an answer in place of the work that made it. It is in memory already, so it needs no room.
    pub fn hold_answer(&mut self, bytes: usize) {
        let is_large = bytes > limits::SMALL_REQUEST;
        if is_large == self.is_large {
            self.share().replace(self.bytes, bytes);
        } else {
            self.budget.share(is_large).replace(0, bytes);
            self.share().replace(self.bytes, 0);
        }
        self.is_large = is_large;
        self.bytes = bytes;
        self.pace = Pace::starting_now();
    }

    /// Waits for the caller, unless it has stalled and another request needs the memory.
    pub async fn wait_for_caller<T>(&self, caller: impl Future<Output = T>) -> Result<T, CutOff> {
        let is_in_the_way = async {
            sleep_until(self.pace.since + limits::STALLED_AFTER).await;
            let _ = self.share().usage.subscribe().wait_for(|usage| !usage.waiting.is_empty()).await;
        };
        tokio::select! {
            biased;
            outcome = caller => Ok(outcome),
            () = is_in_the_way, if self.bytes > 0 => Err(CutOff),
        }
    }

    /// Notes that the caller has sent or taken this much. A trickle does not count as keeping up, and the more
    /// memory a caller holds, the more it must move.
    pub fn count_moved(&mut self, bytes: usize) {
        self.pace.bytes += bytes;
        if self.pace.bytes >= self.bytes / limits::STEPS_OF_PROGRESS {
            self.pace = Pace::starting_now();
        }
    }

    fn share(&self) -> &Share {
        self.budget.share(self.is_large)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.share().replace(self.bytes, 0);
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    async fn lease_of(budget: &Budget, bytes: usize) -> Lease {
        let mut lease = budget.lease(bytes);
        lease.grow_to(bytes).await.unwrap();
        lease
    }

    #[tokio::test]
    async fn a_caller_that_trickles_gives_way_to_one_that_waits() {
        let budget = Budget::new(MIB, 0);
        let mut slow = lease_of(&budget, MIB).await;
        let trickle = async move {
            while slow.wait_for_caller(tokio::time::sleep(Duration::from_millis(20))).await.is_ok() {
                slow.count_moved(1);
            }
        };
        let ((), served) = tokio::join!(trickle, lease_of(&budget, 1000));
        assert_eq!(budget.small.usage.borrow().leased, served.bytes);
    }

    #[tokio::test]
    async fn large_requests_neither_starve_small_ones_nor_cut_them_off() {
        let budget = Budget::new(MIB, 16 * MIB);
        let _at_work = lease_of(&budget, 16 * MIB).await;
        let stalled = lease_of(&budget, 1000).await;
        let mut shed = budget.lease(0);
        tokio::select! {
            biased;
            _ = stalled.wait_for_caller(pending::<()>()) => panic!("the small request was cut off"),
            outcome = shed.grow_to(8 * MIB) => assert_eq!(outcome, Err(NoRoom)),
        }
    }

    #[tokio::test]
    async fn a_larger_upload_that_waits_gives_way_to_a_smaller_request_that_came_later() {
        let budget = Budget::new(3 * MIB, 0);
        let (_at_work, mut upload) = (lease_of(&budget, MIB / 2).await, budget.lease(3 * MIB));
        upload.grow_to(5 * MIB / 2).await.unwrap();
        let rest_of_upload = async move { upload.grow_to(3 * MIB).await };
        let (outcome, served) = tokio::join!(biased; rest_of_upload, lease_of(&budget, MIB));
        assert_eq!((outcome, served.bytes), (Err(NoRoom), MIB));
    }

    #[tokio::test]
    async fn of_two_that_need_each_others_memory_one_fails_at_once_and_the_other_is_served() {
        let budget = Budget::new(0, 16 * MIB);
        let (mut first, mut second) = (lease_of(&budget, 8 * MIB).await, lease_of(&budget, 8 * MIB).await);
        let give_up = async move { second.grow_to(9 * MIB).now_or_never() };
        assert_eq!(tokio::join!(biased; first.grow_to(9 * MIB), give_up), (Ok(()), Some(Err(NoRoom))));
    }
}
