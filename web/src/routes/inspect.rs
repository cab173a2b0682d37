//! The original's two text reports, `/cache` and `/stat`, and the list of pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_actors::{Denial, Role, WatchState};
use headroom_ledger::Bytes;
use jiff::tz::TimeZone;
use serde_json::json;

use super::{Call, Route};
use crate::answer::Answer;

/// Pool names on one line of `/cache`, so that thousands of wide offers cannot exhaust memory.
const POOLS_PER_LINE: usize = 100;

async fn held_by_pool(call: &Call<'_>) -> Result<BTreeMap<Arc<str>, i64>, Denial> {
    let pools = call.service().pools().await?;
    Ok(pools.into_iter().filter(|pool| pool.held > 0).map(|pool| (pool.name, pool.held)).collect())
}

/// An ID is the caller's text, and must not be able to add a line.
fn one_line(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

pub(super) async fn cache(call: &Call<'_>) -> Result<Answer, Denial> {
    let held = held_by_pool(call).await?;
    let mut holds = call.service().holds(POOLS_PER_LINE).await?;
    holds.sort_by(|a, b| a.id.cmp(&b.id));
    let (clock, zone) = (call.service().clock(), TimeZone::system());

    let pool_lines =
        held.iter().map(|(pool, &held)| format!("Pool: {}, reserved: {}\n", one_line(pool), Bytes(held)));
    let hold_lines = holds.iter_mut().map(|hold| {
        let expires =
            hold.expires.map(|at| clock.to_wall(at).to_zoned(zone.clone()).strftime("%H:%M:%S").to_string());
        hold.pools.sort_unstable();
        if hold.pool_count > hold.pools.len() {
            hold.pools.push(format!("and {} more", hold.pool_count - hold.pools.len()).into());
        }
        format!(
            "{}Reservation: {}, size: {}, expires: {}, pools: [{}]\n",
            if hold.expired { "[EXPIRED] " } else { "" },
            one_line(&hold.id),
            Bytes(hold.size),
            expires.as_deref().unwrap_or("never"),
            one_line(&hold.pools.join(", ")),
        )
    });
    Ok(Answer::text(pool_lines.chain(hold_lines).collect::<String>()))
}

pub(super) async fn stat(call: &Call<'_>) -> Result<Answer, Denial> {
    let held = held_by_pool(call).await?;
    let holds = call.service().holds(0).await?;
    let expired = holds.iter().filter(|hold| hold.expired).count();
    let [filter, prioritize, score] = Route::COUNTED.map(|route| call.shared().telemetry.begun(route));
    let mut lines = vec![
        format!(
            "Filter request count: {filter}, Prioritize request count: {prioritize}, Filter-and-score request count: {score}"
        ),
        format!(
            "Pools: {}, Reservations: {} (active: {}, expired: {expired})",
            held.len(),
            holds.len(),
            holds.len() - expired
        ),
        format!(
            "Total reserved across all pools: {}",
            Bytes(held.values().fold(0, |sum, held| held.saturating_add(sum)))
        ),
        format!("Pools detail: {}", json!(held)),
    ];

    // The original has only the lines above, so more are added only when something is wrong.
    let (standing, now) = (call.service().standing(), call.service().clock().now());
    for watch in standing.watches.iter().filter(|watch| standing.is_needed(watch)) {
        let (kind, stale_for) = (watch.kind.plural, watch.stale_for(now));
        match &watch.state {
            WatchState::Pending { problem } => {
                lines.push(format!("Not synced: {kind}: {}", problem.as_deref().unwrap_or("listing")))
            }
            WatchState::Broken { problem, .. } => {
                lines.push(format!("Watch of {kind} is stale for {}s: {problem}", stale_for.as_secs()))
            }
            _ if !stale_for.is_zero() => {
                lines.push(format!("Watch of {kind} is stale for {}s: it is silent", stale_for.as_secs()))
            }
            _ => {}
        }
    }
    if matches!(standing.role, Role::Follower { .. }) {
        lines.push(
            "This replica is not the leader and cannot reach it, so offers and reservations are missing"
                .into(),
        );
    }
    Ok(Answer::text(lines.iter().map(|line| one_line(line) + "\n").collect::<String>()))
}

pub(super) async fn pools(call: &Call<'_>) -> Result<Answer, Denial> {
    #[derive(serde::Serialize)]
    struct Pools {
        pools: Vec<headroom_ledger::view::PoolView>,
    }
    Ok(Answer::encode(&Pools { pools: call.service().pools().await? }))
}
