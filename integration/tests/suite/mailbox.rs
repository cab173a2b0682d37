//! The bound on the requests that wait for the actor.
//!
//! The mailbox fills only while the actor is slower than the web workers. So some callers ask about a pod
//! with many claims on many nodes, which is short to read and long to judge, and the rest queue behind them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use headroom_integration::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Deserialize;
use serde_json::json;

use crate::refusals::{Answer, OVERLOADED, ask_for, is_unavailable_for};

/// As many as the mailbox takes, so that the filters are too many for it.
const RESERVING_CALLERS: usize = 1024;
const FILTERING_CALLERS: usize = 200;
const NODES: usize = 200;
const CLAIMS: usize = 256;

/// Keeps callers that are shed from taking the whole processor.
const PAUSE_WHEN_SHED: Duration = Duration::from_millis(200);

/// Callers of one kind, each of which sends one request again and again.
struct Callers<'a> {
    path: &'static str,
    body: String,
    node: &'a str,
    was_shed: fn(Response, &str) -> Result<bool>,
    shed_count: Cell<u32>,
}

impl Callers<'_> {
    async fn call_until(&self, is_over: &Cell<bool>, connections: Vec<Connection>) -> Result<()> {
        let call = async |mut connection: Connection| {
            while !is_over.get() {
                let response = connection.send("POST", self.path, self.body.clone()).await?;
                if (self.was_shed)(response, self.node)? {
                    self.shed_count.set(self.shed_count.get() + 1);
                    tokio::time::sleep(PAUSE_WHEN_SHED).await;
                }
            }
            anyhow::Ok(())
        };
        try_join_all(connections.into_iter().map(call)).await.map(drop)
    }
}

fn was_filter_shed(response: Response, node: &str) -> Result<bool> {
    let verdict = Verdict::deserialize(response.json()?)?;
    Ok(verdict.passed.is_empty() && is_unavailable_for(&verdict, node, OVERLOADED))
}

fn was_reservation_shed(response: Response, pool: &str) -> Result<bool> {
    Ok(Answer::read(response, pool)?.is_unavailable_for(OVERLOADED))
}

/// The usual soft limit is 1,024. Programs that are started afterwards inherit the new one.
fn allow_all_open_files() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

#[tokio::test]
async fn a_full_mailbox_sheds_requests_but_no_event_and_no_probe() -> Result<()> {
    let _turn = heavy_turn().await;
    allow_all_open_files()?;
    // On the shared control plane, every later test would have to list these objects.
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "mailbox").await?;
    let nodes = scene.add_groups(&[100 * GI; NODES]).await?;
    let claims: Vec<_> = (0..CLAIMS).map(|index| format!("c{index}")).collect();
    scene.cluster.create_all(claims.iter().map(|name| scene.claim(name, 4 * MI))).await?;
    let pod = scene.pod("greedy", &claims.iter().map(String::as_str).collect::<Vec<_>>());
    let headroom =
        scene.headroom().config(json!({"pool-metrics": false})).env("LOG_LEVEL", "1").start().await?;
    let rejections =
        async || headroom.metric("headroom_mailbox_rejections_total", &[("actor", "reservation")]).await;

    let filters = Callers {
        path: "/scheduler/filter",
        body: extender_args(&pod, &nodes).to_string(),
        node: &nodes[0],
        was_shed: was_filter_shed,
        shed_count: Cell::new(0),
    };
    let reservations = Callers {
        path: "/v1/lvg/filter-and-score",
        body: reservation("brief", "0", GI, &nodes[..1]).to_string(),
        node: &nodes[0],
        was_shed: was_reservation_shed,
        shed_count: Cell::new(0),
    };
    let filtering = headroom.api.connect_many(FILTERING_CALLERS).await?;
    let reserving = headroom.api.connect_many(RESERVING_CALLERS).await?;
    assert_eq!(rejections().await?, 0.0);

    let (is_over, began) = (Cell::new(false), Instant::now());
    let meanwhile = async {
        eventually("requests of both kinds are shed", async || {
            ensure!(filters.shed_count.get() > 0, "no filter was");
            ensure!(reservations.shed_count.get() > 0, "no reservation was");
            Ok(())
        })
        .await?;
        let volume = |index: usize| objects::logical_volume(&scene.named(&index.to_string()), &nodes[0], GI);
        scene.cluster.create_all((0..50).map(volume)).await?;
        throughout(Duration::from_secs(2), "the probes answer", async || {
            headroom.probe.get("/healthz").await?.ok()?;
            headroom.probe.get("/readyz").await?.ok().map(drop)
        })
        .await?;
        is_over.set(true);
        anyhow::Ok(())
    };
    tokio::try_join!(
        filters.call_until(&is_over, filtering),
        reservations.call_until(&is_over, reserving),
        meanwhile
    )?;

    // The count shows that the mailbox shed them, and not the limit on the memory for bodies.
    let shed_count = filters.shed_count.get() + reservations.shed_count.get();
    let others = rejections().await? - f64::from(shed_count);
    // The service's own look for idle drivers is shed too, and comes less than once a second.
    assert!((0.0..=began.elapsed().as_secs_f64()).contains(&others), "{others} beside {shed_count}");
    headroom.until_pool(&nodes[0], "volumes", 50 * GI).await?;
    assert_eq!(ask_for(&headroom, GI, &nodes[0]).await?, Answer::Granted);
    Ok(())
}
