//! Tells Headroom's refusals apart from each other, and from failures.
//!
//! A process that has died grants nothing either, so a test of safety must see the refusal that it expects.

use anyhow::{Context, Result, bail, ensure};
use headroom_integration::*;
use serde_json::json;

pub const UNAVAILABLE: &str = "Headroom is unavailable: ";

// The causes that can follow it.
pub const NOT_SYNCED: &str = "not synced";
pub const STALE: &str = "its view is stale";
pub const NO_LEADER: &str = "no leader can be reached";
pub const OVERLOADED: &str = "it is overloaded";
pub const PAST_DEADLINE: &str = "no answer within the deadline";

/// What filter-and-score says about one pool.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Granted,
    NoRoom,
    /// With the cause.
    Unavailable(String),
}

impl Answer {
    /// Any response that the API does not document for a valid request is an error.
    pub fn read(response: Response, pool: &str) -> Result<Self> {
        if response.status == 503 {
            let cause = response.text.strip_prefix(UNAVAILABLE);
            return Ok(Self::Unavailable(cause.with_context(|| format!("no cause in {response:?}"))?.into()));
        }
        let body = response.json()?;
        if body["lvgs"] == json!([]) {
            Ok(Self::NoRoom)
        } else if body["lvgs"][0]["name"] == pool {
            Ok(Self::Granted)
        } else {
            bail!("filter-and-score answered {body}")
        }
    }

    pub fn is_unavailable_for(&self, expected: &str) -> bool {
        matches!(self, Self::Unavailable(cause) if cause.starts_with(expected))
    }
}

/// Asks for `bytes` in `pool`, with a reservation that expires at once.
pub async fn ask_for(headroom: &Headroom, bytes: i64, pool: &str) -> Result<Answer> {
    let request = reservation("probe", "0", bytes, &[pool]).to_string();
    Answer::read(headroom.api.post("/v1/lvg/filter-and-score", request).await?, pool)
}

/// Whether a filter refused `node` because Headroom is unavailable, for this cause.
pub fn is_unavailable_for(verdict: &Verdict, node: &str, cause: &str) -> bool {
    verdict.failed.get(node).is_some_and(|reason| reason.contains(&format!("{UNAVAILABLE}{cause}")))
}

/// No node passed, and at least one was judged and found too small.
pub fn ensure_no_room(verdict: &Verdict) -> Result<()> {
    let lacks_room = verdict.unresolvable.values().any(|reason| reason.contains("not have enough space"));
    ensure!(verdict.passed.is_empty() && lacks_room, "not refused for lack of room: {verdict:?}");
    Ok(())
}

/// The scene's claim `data` and a reservation are refused for one of `causes`, and other pods are not held up.
pub async fn ensure_fails_closed(
    headroom: &Headroom,
    scene: &Scene<'_>,
    nodes: &[String],
    causes: &[&str],
) -> Result<()> {
    let verdict = headroom.filter(&scene.pod("db", &["data"]), nodes).await?;
    let names_a_cause = causes.iter().any(|cause| is_unavailable_for(&verdict, &nodes[0], cause));
    ensure!(verdict.passed.is_empty() && names_a_cause, "filter answered {verdict:?}");
    for pool in nodes {
        let answer = ask_for(headroom, GI, pool).await?;
        ensure!(causes.iter().any(|cause| answer.is_unavailable_for(cause)), "a reservation got {answer:?}");
    }
    let stateless = headroom.filter(&scene.pod("stateless", &[]), nodes).await?;
    ensure!(stateless.passed == nodes, "a pod without claims got {stateless:?}");
    Ok(())
}

#[tokio::test]
async fn neither_a_bad_request_nor_a_dead_process_counts_as_a_refusal() -> Result<()> {
    let headroom = Headroom::on_snapshot(crate::sample::cluster(&[100])).start().await?;
    assert_eq!(ask_for(&headroom, 100 * GI, "n0").await?, Answer::Granted);
    assert_eq!(ask_for(&headroom, 101 * GI, "n0").await?, Answer::NoRoom);

    let error = ask_for(&headroom, -1, "n0").await.expect_err("the size is invalid");
    assert!(error.to_string().contains("status 400"), "{error:#}");
    headroom.process.signal(Signal::Kill)?;
    headroom.process.exited().await?;
    let error = ask_for(&headroom, 101 * GI, "n0").await.expect_err("nobody listens");
    assert!(error.to_string().contains("cannot connect"), "{error:#}");
    Ok(())
}
