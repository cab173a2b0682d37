//! `/page/status`: all that the page shows, in one answer. `web/page/service.js` has its types.

use std::collections::HashMap;
use std::time::Duration;

use actix_web::web::Query;
use headroom_actors::{Load, Role, SecondOfLoad, Standing};
use headroom_ledger::view::{HoldView, PoolFigures};
use headroom_ledger::{HoldState, Time};
use serde_json::{Value, json};

use super::listing::{Key, Row, natural, select};
use super::reading::{LastDecision, NAMES_SHOWN, Pool, Reading, Readings};
use crate::answer::Answer;
use crate::call::Call;
use crate::error::{PageQueryError, RequestError};
use crate::observations::MisplacedClaim;

/// An outage of the API server makes every kind stale at once.
const STALE_KINDS_NAMED: usize = 3;

type Parameters = HashMap<String, String>;

pub(crate) async fn status(call: &Call<'_>, readings: &Readings) -> Result<Answer, RequestError> {
    let query = Query::<Parameters>::from_query(call.request.query_string()).map_err(PageQueryError::from)?;
    let reading = match query.get("paused-at") {
        Some(id) => {
            readings.paused_at(id.parse().map_err(PageQueryError::ReadingNotNumber)?, call.service()).await?
        }
        None => readings.latest(call.service()).await?,
    };
    Ok(Answer::encode(&describe(call, &query, &reading)?)?)
}

fn describe(call: &Call<'_>, query: &Parameters, reading: &Reading) -> Result<Value, PageQueryError> {
    let (standing, now) = (call.service().standing(), call.service().clock().now());
    let observations = &reading.observations;
    let count = |state| reading.holds.iter().filter(|hold| hold.state == state).count();
    let kinds = standing.watches.iter().map(|watch| watch.kind.plural);
    let unreadable: Vec<_> = kinds.filter(|kind| call.service().metrics().unreadable(kind) > 0).collect();
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "reading": reading.id,
        "isSnapshot": call.service().is_on_snapshot(),
        "notices": notices(&standing, observations.observing, now),
        "observing": observations.observing.then(|| json!({"pins": observations.pins, "misplaced": observations.misplaced_count})),
        "misplaced": select(&observations.misplaced, query, |it| misplaced(it, reading.id))?,
        "unreadableKinds": unreadable,
        "stuckResizes": reading.stuck_resizes,
        "space": space(&reading.pools),
        "holdCounts": HoldState::ALL.map(|state| json!({"state": state, "count": count(state)})),
        "mailbox": mailbox(&call.service().load()),
        "pools": select(&reading.pools, query, pool)?,
        "holds": select(&reading.holds, query, |it| hold(it, reading.taken))?,
        "decisions": select(&reading.decisions, query, |it| decision(it, reading.taken))?,
    }))
}

/// What the viewer must know before believing the figures, worst first.
fn notices(standing: &Standing, is_observing: bool, now: Time) -> Vec<Value> {
    let mut notices = Vec::new();
    let mut add =
        |level, title, text: String| notices.push(json!({"level": level, "title": title, "text": text}));
    if is_observing {
        if let Some(why) = standing.why_unready(now) {
            add("bad", "Not synced", format!("The figures may be incomplete ({why})."));
        }
        add("warn", "Observing", "Headroom passes every node, and refuses nothing.".into());
    } else if let Some(why) = standing.why_refusing(now) {
        let title = if standing.listed { "Not granting" } else { "Not synced" };
        add("bad", title, format!("Headroom refuses new claims ({why}). The figures may be incomplete."));
    } else if !matches!(standing.role, Role::Leader { until } if now < until) {
        let text = "This replica does not lead and cannot reach one that does, \
            so offers, reservations and decisions are missing.";
        add("bad", "No leader", text.into());
    }
    if let Some((_, age)) = standing.stalest(now) {
        let stale = standing.watches.iter().filter(|watch| !watch.stale_for(now).is_zero());
        let names: Vec<&str> = stale.map(|watch| watch.kind.plural).collect();
        let kinds = if names.len() > STALE_KINDS_NAMED {
            format!("{} kinds of object", names.len())
        } else {
            names.join(", ")
        };
        let seconds = age.as_secs().max(1);
        add("warn", "Stale", format!("For up to {seconds} s, Headroom has not heard of changes to {kinds}."));
    }
    notices
}

/// The sums over the pools that can take a volume. One pool's debt does not lessen another's free space.
fn space(pools: &[Pool]) -> Value {
    let open = || pools.iter().map(|pool| &pool.figures).filter(|pool| takes_volumes(pool));
    let sum = |part: fn(&PoolFigures) -> i64| open().map(part).fold(0, i64::saturating_add);
    json!({
        "open": open().count(),
        "attention": pools.iter().filter(|pool| pool.needs_attention()).count(),
        "total": sum(|pool| pool.total),
        "volumes": sum(|pool| pool.volumes),
        "unaccounted": sum(|pool| pool.unaccounted),
        "doubt": sum(|pool| pool.doubt),
        "doubtEndsInSeconds": open().filter_map(|pool| pool.doubt_ends_in_seconds).max(),
        "thinPools": sum(|pool| pool.thin_pools),
        "held": sum(|pool| pool.held),
        "spare": sum(|pool| pool.spare),
        "available": sum(|pool| pool.available.max(0)),
    })
}

fn takes_volumes(pool: &PoolFigures) -> bool {
    pool.ready && !pool.past_usage_limit
}

/// Doubt ends by itself, so it does not make a pool full.
fn maybe_free(pool: &PoolFigures) -> i128 {
    i128::from(pool.available) + i128::from(pool.doubt)
}

fn mailbox(load: &Load) -> Value {
    let messages: u64 = load.seconds.iter().map(|second| second.messages).sum();
    let latency = |sum: fn(&SecondOfLoad) -> Duration, longest: fn(&SecondOfLoad) -> Duration| {
        json!({
            "mean": load.seconds.iter().map(sum).sum::<Duration>().as_secs_f64() / messages.max(1) as f64,
            "longest": load.seconds.iter().map(longest).max().unwrap_or_default().as_secs_f64(),
        })
    };
    json!({
        "depth": load.depth,
        "timeouts": load.timeouts,
        "rejections": load.rejections,
        "messages": load.seconds.iter().map(|second| second.messages).collect::<Vec<_>>(),
        "queued": latency(|second| second.queued, |second| second.longest_queued),
        "handling": latency(|second| second.handling, |second| second.longest_handling),
    })
}

fn pool(pool: &Pool) -> Value {
    let (mut row, nodes) = (json!(pool.figures), &pool.figures.nodes);
    row["nodes"] = json!(nodes[..nodes.len().min(NAMES_SHOWN)]);
    row["nodeCount"] = nodes.len().into();
    row["isUnreadable"] = pool.is_unreadable.into();
    row["isNearUsageLimit"] = pool.figures.is_near_usage_limit().into();
    row
}

fn hold(hold: &HoldView, now: Time) -> Value {
    json!({
        "id": hold.id,
        "state": hold.state,
        "size": hold.size,
        "pools": hold.pools,
        "poolCount": hold.pool_count,
        "age": now.since(hold.made).as_secs(),
        "left": hold.expires.map(|expires| expires.since(now).as_secs()),
    })
}

fn decision(LastDecision { decision, tries }: &LastDecision, now: Time) -> Value {
    let refusals = decision.refusals.iter().map(|(reason, nodes)| json!({"reason": reason, "nodes": nodes}));
    json!({
        "pod": decision.pod,
        "age": now.since(decision.at).as_secs(),
        "tries": tries,
        "passed": decision.passed,
        "refusals": refusals.collect::<Vec<_>>(),
    })
}

fn misplaced(claim: &MisplacedClaim, now_in_milliseconds: i64) -> Value {
    let mut row = json!(claim);
    row["age"] = ((now_in_milliseconds - claim.at.as_millisecond()).max(0) / 1000).into();
    row
}

impl Row for Pool {
    const LIST: &str = "pools";
    const PER_PAGE: usize = 15;

    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.figures.name].into_iter().chain(&self.figures.nodes).map(|name| &**name)
    }

    fn key(&self, column: &str) -> Option<Key> {
        let pool = &self.figures;
        let total = i128::from(pool.total);
        Some(Key::Number(match column {
            "name" => return Some(Key::Name(natural(&pool.name))),
            "used" => (total - maybe_free(pool)) * 1_000_000 / total.max(1),
            "volumes" => pool.volumes.into(),
            "unaccounted" => {
                i128::from(pool.unaccounted) - i128::from(pool.doubt) - i128::from(pool.thin_pools)
            }
            "held" => pool.held.into(),
            "available" => pool.available.into(),
            "total" => total,
            _ => return None,
        }))
    }

    /// Closed or nearly so, or with less than a tenth left, which is when the chart's alert fires.
    fn needs_attention(&self) -> bool {
        let (pool, free) = (&self.figures, maybe_free(&self.figures));
        !takes_volumes(pool) || pool.is_near_usage_limit() || free <= 0 || free * 10 < pool.total.into()
    }
}

impl Row for HoldView {
    const LIST: &str = "holds";
    const PER_PAGE: usize = 10;

    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(&self.pools).map(|name| &**name).chain([self.state.name()])
    }

    fn key(&self, column: &str) -> Option<Key> {
        match column {
            "name" => Some(Key::Name(natural(&self.id))),
            "state" => Some(Key::Name(self.state.name().into())),
            "size" => Some(Key::Number(self.size.into())),
            "age" => Some(Key::Number(-i128::from(self.made.0))),
            _ => None,
        }
    }
}

impl Row for LastDecision {
    const LIST: &str = "decisions";
    const PER_PAGE: usize = 6;

    fn texts(&self) -> impl Iterator<Item = &str> {
        [&*self.decision.pod]
            .into_iter()
            .chain(self.decision.refusals.iter().map(|(reason, _)| &*reason.message))
    }

    fn key(&self, _: &str) -> Option<Key> {
        None
    }

    fn needs_attention(&self) -> bool {
        self.decision.passed == 0
    }
}

impl Row for MisplacedClaim {
    const LIST: &str = "misplaced";
    const PER_PAGE: usize = 6;

    fn texts(&self) -> impl Iterator<Item = &str> {
        [&*self.claim, &*self.reason.message].into_iter()
    }

    fn key(&self, _: &str) -> Option<Key> {
        None
    }
}
