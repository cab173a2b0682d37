//! Concurrent callers of filter-and-score and narrow-reservation, who compete for a few pools.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_integration::{GI, MI, reservation};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::json;

use super::timing::{Call, Pace, Timings};
use super::truth::{Pool, Truth, score};
use crate::connection::Connection;
use crate::runtime::joined;
use crate::service::Service;

const CONTESTED_POOLS: usize = 20;
const POOLS_PER_REQUEST: usize = 10;

/// Longer than any request may take, so that a hold ends only when its caller ends it.
const TTL: &str = "1m0s";

pub struct Contest<'a> {
    truth: &'a Truth,
    callers: usize,
    bytes: i64,
    /// For each contested pool. It rises after a grant and falls before a release is asked for,
    /// so the service holds at least this much, and any excess is a true over-grant.
    granted: Vec<AtomicI64>,
}

#[derive(Deserialize)]
struct Grants {
    lvgs: Vec<Grant>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    name: String,
    thin_pool_name: Option<String>,
    score: i64,
}

impl<'a> Contest<'a> {
    pub fn new(truth: &'a Truth, callers: usize) -> Self {
        // Two fit in a shape's smallest pools. In the user's cluster, take next to nothing.
        let bytes = if truth.is_exact { 100 * GI } else { 4 * MI };
        let granted = truth.pools.iter().take(CONTESTED_POOLS).map(|_| AtomicI64::new(0)).collect();
        Self { truth, callers, bytes, granted }
    }

    /// `rounds` and `rate` are those of all callers together.
    pub fn run(
        &self,
        service: &Service,
        rounds: usize,
        rate: Option<f64>,
        seed: u64,
        bar: &ProgressBar,
    ) -> Result<Timings> {
        let call = |caller: usize| {
            let id = format!("headroom-bench/{}-{caller}", std::process::id());
            let mut connection = Connection::open(&service.api)?;
            let mut random = fastrand::Rng::with_seed(seed ^ caller as u64);
            let mut pace = Pace::per_second(rate.map(|rate| rate / self.callers as f64));
            let (mut calls, mut held) = (Vec::new(), None);
            let outcome = (caller..rounds).step_by(self.callers).try_for_each(|_| {
                self.forget(held.take());
                held = self.round(&mut connection, &id, &mut random, &mut pace, &mut calls)?;
                bar.inc(1);
                anyhow::Ok(())
            });
            self.forget(held);
            outcome.and(release(&mut connection, &id)).map(|()| calls)
        };
        thread::scope(|scope| {
            let callers: Vec<_> = (0..self.callers).map(|caller| scope.spawn(move || call(caller))).collect();
            let mut timings = Timings::default();
            for caller in callers {
                timings.extend(joined(caller)?);
            }
            Ok(timings)
        })
    }

    /// Reserves in several pools, then narrows to the best, which it gives.
    fn round(
        &self,
        connection: &mut Connection,
        id: &str,
        random: &mut fastrand::Rng,
        pace: &mut Pace,
        calls: &mut Vec<(Call, Duration)>,
    ) -> Result<Option<usize>> {
        let asked = random.choose_multiple(0..self.granted.len(), POOLS_PER_REQUEST);
        let names: Vec<_> = asked.iter().map(|&pool| &self.truth.pools[pool].name).collect();
        let body = reservation(id, TTL, self.bytes, &names);
        let body = body.to_string();
        let began = pace.wait();
        let reply = connection.post("/v1/lvg/filter-and-score", body).context("filter-and-score")?;
        calls.push((Call::FilterAndScore, began.elapsed()));

        let granted = self.check(&asked, &reply).context("wrong answer to filter-and-score")?;
        let Some((&best, others)) = granted.split_first() else { return Ok(None) };
        self.forget(others.iter().copied());
        let pool = reservation(id, TTL, self.bytes, &[&self.truth.pools[best].name])["lvgs"][0].take();
        let body = json!({"reservationID": id, "reservationTTL": TTL, "lvg": pool}).to_string();
        let began = Pace::Closed.wait();
        let reply = connection.post("/v1/lvg/narrow-reservation", body).context("narrow-reservation")?;
        calls.push((Call::NarrowReservation, began.elapsed()));
        ensure!(reply == "{}", "narrow-reservation answered {:?}", String::from_utf8_lossy(&reply));
        Ok(Some(best))
    }

    /// Counts the granted pools, and gives them best first.
    fn check(&self, asked: &[usize], reply: &[u8]) -> Result<Vec<usize>> {
        let Grants { lvgs } = serde_json::from_slice(reply).context("not a list of pools")?;
        ensure!(lvgs.is_sorted_by(|a, b| a.score >= b.score), "the best pool is not first");
        let (mut refused, mut granted) = (asked.to_vec(), Vec::new());
        for grant in lvgs {
            let name =
                grant.thin_pool_name.map_or(grant.name.clone(), |thin| format!("{}/{thin}", grant.name));
            let place = refused.iter().position(|&pool| self.truth.pools[pool].name == name);
            let pool = refused.swap_remove(place.with_context(|| format!("{name:?} was not asked for"))?);
            let Pool { total, room, .. } = self.truth.pools[pool];
            let sum = self.granted[pool].fetch_add(self.bytes, Ordering::SeqCst) + self.bytes;
            ensure!(sum <= room, "over-granted: {sum} bytes of {name}, which has {room}");
            let most = if self.truth.is_exact { score(room - self.bytes, total) } else { 10 };
            ensure!((1..=most).contains(&grant.score), "{name} scored {}, not 1..={most}", grant.score);
            granted.push(pool);
        }
        for Pool { name, room, .. } in refused.iter().map(|&pool| &self.truth.pools[pool]) {
            let fits_all = self.truth.is_exact && *room >= self.bytes * self.callers as i64;
            ensure!(!fits_all, "{name} was refused, though it has room for every caller");
        }
        Ok(granted)
    }

    fn forget(&self, pools: impl IntoIterator<Item = usize>) {
        for pool in pools {
            self.granted[pool].fetch_sub(self.bytes, Ordering::SeqCst);
        }
    }
}

/// Ends a hold, by narrowing it to a pool that it does not have.
pub fn release(connection: &mut Connection, id: &str) -> Result<()> {
    let body = json!({"reservationID": id, "reservationTTL": "0s", "lvg": {"name": "headroom-bench-none"}});
    let reply = connection.post("/v1/lvg/narrow-reservation", body.to_string());
    reply.map(drop).with_context(|| format!("cannot release {id}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::shape::Shape;

    #[test]
    fn a_grant_too_many_and_a_needless_refusal_are_caught() {
        let mut truth = Truth::of_shape(Shape::usual(1, 2));
        truth.pools[0].room = 250 * GI;
        let grant = br#"{"lvgs":[{"name":"vg-00000","score":1}]}"#;
        let contest = Contest::new(&truth, 2);
        assert_eq!(contest.check(&[0, 1], grant).unwrap(), [0]);
        assert_eq!(contest.check(&[0, 1], grant).unwrap(), [0]);
        assert!(contest.check(&[0, 1], grant).unwrap_err().to_string().contains("over-granted"));
        let refusal = contest.check(&[0], br#"{"lvgs":[]}"#).unwrap_err();
        assert!(refusal.to_string().contains("room for every caller"));
    }
}
