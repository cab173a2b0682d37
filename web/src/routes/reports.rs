//! The Deckhouse extender's reports, `/status`, `/cache` and `/stat`, and the lists of pools and observations.

use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_actors::{Clock, Denial, Role, Service, WatchState};
use headroom_cluster::escape::{self, printable};
use headroom_ledger::Bytes;
use headroom_ledger::view::{HoldView, PoolFigures};
use jiff::tz::TimeZone;
use serde_json::json;

use crate::answer::{Answer, TEXT};
use crate::call::Call;
use crate::content::{CHUNK_BYTES, Content};
use crate::error::RequestError;
use crate::observations::Observations;
use crate::route::Route;

/// Pool names on one line of `/cache`, so that thousands of wide offers cannot exhaust memory.
const POOLS_PER_LINE: usize = 100;

pub(super) async fn status(_: &Call<'_>) -> Result<Answer, RequestError> {
    Ok(Answer::text("ok"))
}

pub(super) async fn pools(call: &Call<'_>) -> Result<Answer, RequestError> {
    #[derive(serde::Serialize)]
    struct Pools {
        pools: Vec<PoolFigures>,
    }
    Ok(Answer::encode(&Pools { pools: call.service().pool_figures().await? })?)
}

pub(super) async fn observations(call: &Call<'_>) -> Result<Answer, RequestError> {
    Ok(Answer::encode(&Observations::of(call.service()).await?)?)
}

pub(super) async fn cache(call: &Call<'_>) -> Result<Answer, RequestError> {
    let service = call.service();
    let held = held_by_pool(service).await?;
    let mut holds = service.holds(POOLS_PER_LINE).await?;
    holds.sort_by(|a, b| a.id.cmp(&b.id));
    let memory = holds.iter().map(memory_of).sum::<usize>() + held.len() * size_of::<(Arc<str>, i64)>();
    let (clock, zone) = (service.clock(), TimeZone::system());
    let pool_lines = held.into_iter().map(|(pool, held)| format!("Pool: {pool}, reserved: {}", Bytes(held)));
    let hold_lines = holds.into_iter().map(move |hold| describe_hold(hold, clock, &zone));
    Ok(text_of_lines(pool_lines.chain(hold_lines), memory))
}

/// The names of the pools are the ledger's own.
fn memory_of(hold: &HoldView) -> usize {
    size_of_val(hold) + hold.id.len() + hold.pools.capacity() * size_of::<Arc<str>>()
}

pub(super) async fn stat(call: &Call<'_>) -> Result<Answer, RequestError> {
    let held = held_by_pool(call.service()).await?;
    let total_held = held.values().copied().fold(0, i64::saturating_add);
    let holds = call.service().holds(0).await?;
    let expired = holds.iter().filter(|hold| hold.expired).count();
    let telemetry = &call.worker.shared.telemetry;
    let lines = [
        format!(
            "Filter request count: {}, Prioritize request count: {}, Filter-and-score request count: {}",
            telemetry.begun(Route::Filter),
            telemetry.begun(Route::Prioritize),
            telemetry.begun(Route::FilterAndScore),
        ),
        format!(
            "Pools: {}, Reservations: {} (active: {}, expired: {expired})",
            held.len(),
            holds.len(),
            holds.len() - expired
        ),
        format!("Total reserved across all pools: {}", Bytes(total_held)),
        format!("Pools detail: {}", escape::json(&json!(held).to_string())),
    ];
    // The Deckhouse extender has only the lines above, so more are added only when something is wrong.
    let text: String = lines.into_iter().chain(warnings(call.service())).map(ended).collect();
    Ok(Answer::text(text))
}

async fn held_by_pool(service: &Service) -> Result<BTreeMap<Arc<str>, i64>, Denial> {
    let pools = service.pools().await?;
    Ok(pools.into_iter().filter(|pool| pool.held > 0).map(|pool| (pool.name, pool.held)).collect())
}

fn describe_hold(mut hold: HoldView, clock: Clock, zone: &TimeZone) -> String {
    let expires = match hold.expires {
        Some(time) => clock.to_wall(time).to_zoned(zone.clone()).strftime("%H:%M:%S").to_string(),
        None => "never".into(),
    };
    hold.pools.sort_unstable();
    if hold.pool_count > hold.pools.len() {
        hold.pools.push(format!("and {} more", hold.pool_count - hold.pools.len()).into());
    }
    format!(
        "{}Reservation: {}, size: {}, expires: {expires}, pools: [{}]",
        if hold.expired { "[EXPIRED] " } else { "" },
        hold.id,
        Bytes(hold.size),
        hold.pools.join(", "),
    )
}

fn warnings(service: &Service) -> Vec<String> {
    let standing = service.standing();
    let now = service.clock().now();
    let mut lines = Vec::new();
    for watch in standing.watches.iter().filter(|watch| standing.is_needed(watch)) {
        let kind = watch.kind.plural;
        let stale_for = watch.stale_for(now);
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
    lines
}

/// Lines that are written only as the caller takes them, from what takes `memory` bytes.
fn text_of_lines(mut lines: impl Iterator<Item = String> + Send + 'static, memory: usize) -> Answer {
    let next_chunk = move || {
        let mut chunk = String::new();
        while chunk.len() < CHUNK_BYTES
            && let Some(line) = lines.next()
        {
            chunk += &ended(line);
        }
        (!chunk.is_empty()).then(|| chunk.into())
    };
    Answer::of_content(TEXT, Content::of_chunks(std::iter::from_fn(next_chunk), None, memory))
}

/// Control characters are spelled out: an ID is the caller's text, and must not be able to add a line.
fn ended(line: String) -> String {
    printable(&line).replace('\t', "\\t") + "\n"
}
