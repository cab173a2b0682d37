//! Restarts and replicas: there is one ledger, whichever process is asked and whichever has died.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use headroom_integration::*;
use serde_json::json;

use crate::pair::{Pair, ensure_grants, is_leader, until_granting};
use crate::refusals::{Answer, NO_LEADER, ask_for, ensure_fails_closed, ensure_no_room};

#[tokio::test]
async fn a_narrowed_reservation_survives_a_kill_until_its_ttl() -> Result<()> {
    let scene = Scene::shared("stored").await?;
    let nodes = scene.add_groups(&[100 * GI; 2]).await?;
    let mut headroom = scene.headroom().start().await?;
    for (id, ttl, node) in [("brief", "8s", &nodes[1]), ("lasting", "10m", &nodes[0])] {
        assert_eq!(headroom.reserve(id, "1m", 40 * GI, &nodes).await?.len(), 2);
        headroom.narrow(id, ttl, node).await?;
    }
    headroom.process.signal(Signal::Kill)?;
    headroom.process.exited().await?;
    let stored = scene.cluster.list("v1", "ConfigMap", Some(&scene.name)).await?;
    assert!(
        stored.iter().any(|map| objects::name_of(map).starts_with("headroom-reservations")),
        "{stored:?}"
    );

    headroom.respawn()?;
    eventually("it grants again", async || {
        let too_much = ask_for(&headroom, 61 * GI, &nodes[0]).await?;
        assert_ne!(too_much, Answer::Granted, "the stored bytes were given out again");
        ensure!(too_much == Answer::NoRoom, "it answered {too_much:?}");
        ensure_grants(&headroom, 60 * GI, &nodes[0]).await
    })
    .await?;
    headroom.until_pool(&nodes[1], "held", 0).await?;
    assert_eq!(headroom.pool_bytes(&nodes[0], "held").await?, 40 * GI);
    Ok(())
}

#[tokio::test]
async fn a_narrowed_reservation_outlasts_a_report_that_cannot_be_read() -> Result<()> {
    let scene = Scene::shared("unreadable-report").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    let mut headroom = scene.headroom().start().await?;
    assert_eq!(headroom.reserve("kept", "1m", 70 * GI, &nodes).await?, nodes);
    headroom.narrow("kept", "10m", &nodes[0]).await?;

    let group = objects::group(&nodes[0], &nodes[0], 0, 0);
    scene.cluster.patch_status(&group, json!({"vgFree": "plenty"})).await?;
    eventually("the pool is closed", async || {
        ensure!(ask_for(&headroom, GI, &nodes[0]).await? == Answer::NoRoom);
        Ok(())
    })
    .await?;
    scene.cluster.patch_status(&group, objects::group_space(100 * GI, 100 * GI)).await?;
    until_granting(&headroom, &nodes).await?;
    assert_eq!(ask_for(&headroom, 31 * GI, &nodes[0]).await?, Answer::NoRoom);

    headroom.process.signal(Signal::Kill)?;
    headroom.process.exited().await?;
    headroom.respawn()?;
    until_granting(&headroom, &nodes).await?;
    assert_eq!(ask_for(&headroom, 31 * GI, &nodes[0]).await?, Answer::NoRoom, "the store has lost it");
    Ok(())
}

#[tokio::test]
async fn two_replicas_give_each_byte_out_once() -> Result<()> {
    let scene = Scene::shared("replicas").await?;
    let Pair { nodes, leader, follower } = Pair::start(&scene).await?;
    let ids: Vec<_> = (0..32).map(|index| format!("volume-{index}")).collect();
    let asked = ids.iter().zip([&leader, &follower].into_iter().cycle());
    let answers = try_join_all(asked.map(|(id, replica)| replica.reserve(id, "5m", 30 * GI, &nodes))).await?;
    assert_eq!(answers.iter().filter(|granted| !granted.is_empty()).count(), 3);

    scene.cluster.create(&scene.claim("data", 10 * GI)).await?;
    assert_eq!(follower.filter(&scene.pod("db", &["data"]), &nodes).await?.passed, nodes);
    for replica in [&leader, &follower] {
        assert_eq!(replica.pool_bytes(&nodes[0], "held").await?, 100 * GI);
    }
    Ok(())
}

#[tokio::test]
async fn a_follower_does_not_forward_to_a_leader_that_it_cannot_verify() -> Result<()> {
    let scene = Scene::shared("unverified").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    scene.cluster.create(&scene.claim("data", GI)).await?;
    // Each launch makes an authority of its own.
    let replica = || scene.headroom().config(json!({"leader-election": true}));
    let leader = replica().start().await?;
    until_granting(&leader, &nodes).await?;
    let stranger = replica().spawn()?;
    eventually("the stranger says what is wrong", async || {
        ensure_fails_closed(&stranger, &scene, &nodes, &[NO_LEADER]).await?;
        ensure!(stranger.process.output().contains("certificate verify failed"), "not in its log");
        Ok(())
    })
    .await?;
    assert_eq!(leader.pool_bytes(&nodes[0], "held").await?, 0);
    Ok(())
}

async fn handover_after(name: &str, signal: Signal) -> Result<Duration> {
    let scene = Scene::shared(name).await?;
    let pair = Pair::start(&scene).await?;
    let (nodes, follower) = (&pair.nodes, &pair.follower);
    scene.cluster.create(&scene.claim("pinned", 30 * GI).with(objects::pinned_to(&nodes[0]))).await?;
    assert_eq!(follower.reserve("replica", "1m", 40 * GI, nodes).await?, *nodes);
    follower.narrow("replica", "10m", &nodes[0]).await?;
    pair.leader.until_pool(&nodes[0], "available", 30 * GI).await?;

    pair.leader.process.signal(signal)?;
    let handover = pair.until_taken_over(&scene).await?;
    assert_eq!(follower.pool_bytes(&nodes[0], "available").await?, 30 * GI);
    Ok(handover)
}

#[tokio::test]
async fn sigterm_hands_over_without_waiting_for_the_lease_to_run_out() -> Result<()> {
    let handover = handover_after("handover", Signal::Terminate).await?;
    println!("handover after SIGTERM: {handover:.1?} (promised: under 2 s)");
    assert!(handover < Duration::from_secs(8));
    Ok(())
}

/// A stalled watch looks like a quiet cluster, so only a new list can show the successor the pin.
#[tokio::test]
async fn a_successor_whose_watches_had_stalled_sees_what_the_last_leader_granted() -> Result<()> {
    let scene = Scene::shared("stalled-successor").await?;
    scene.cluster.create_all(["first", "second"].map(|name| scene.claim(name, 70 * GI))).await?;
    let relay = Relay::start(scene.plane).await?;
    let pair = Pair::start_with(&scene, scene.headroom(), scene.headroom_as(relay.kubeconfig())).await?;
    let Pair { nodes, leader, follower } = &pair;

    relay.stall_running_watches();
    assert_eq!(leader.filter(&scene.pod("first", &["first"]), nodes).await?.passed, *nodes);
    scene.cluster.patch(&scene.claim("first", 0), objects::pinned_to(&nodes[0])).await?;
    eventually("the leader sees the pin", async || {
        let cache = leader.cache().await?;
        let is_pin = |line: &str| line.contains("stalled-successor/first") && line.contains("expires: never");
        ensure!(cache.lines().any(is_pin), "it has {cache}");
        Ok(())
    })
    .await?;
    // Unlike `/v1/pools`, a follower's metrics show its own view.
    let held = follower.metric("headroom_pool_bytes", &[("pool", &nodes[0]), ("part", "held")]).await?;
    assert_eq!(held, 0.0, "the pin got past the stall, so the test would prove nothing");

    leader.process.signal(Signal::Terminate)?;
    pair.until_taken_over(&scene).await?;
    ensure_no_room(&follower.filter(&scene.pod("second", &["second"]), nodes).await?)
}

/// The pod has no UID, so nothing but its pin can end its offer.
#[tokio::test]
async fn an_offer_that_is_pinned_two_seconds_after_sigterm_is_not_given_out_again() -> Result<()> {
    const PIN_DELAY: Duration = Duration::from_secs(2);
    let scene = Scene::shared("late-pin").await?;
    scene.cluster.create_all(["first", "second"].map(|name| scene.claim(name, 70 * GI))).await?;
    let Pair { nodes, leader, follower } = Pair::start(&scene).await?;

    let offered_at = Instant::now();
    assert_eq!(leader.filter(&scene.pod("first", &["first"]), &nodes).await?.passed, nodes);
    leader.process.signal(Signal::Terminate)?;
    let pin_late = async {
        tokio::time::sleep(PIN_DELAY).await;
        scene.cluster.patch(&scene.claim("first", 0), objects::pinned_to(&nodes[0])).await?;
        println!("the pin was written {:.1?} after the offer", offered_at.elapsed());
        anyhow::Ok(())
    };
    let ask_meanwhile = eventually("the successor refuses the second claim", async || {
        let has_taken_over = is_leader(&follower).await?;
        let verdict = follower.filter(&scene.pod("second", &["second"]), &nodes).await?;
        assert!(verdict.passed.is_empty(), "given out again {:.1?} after the offer", offered_at.elapsed());
        ensure!(has_taken_over, "it does not lead yet");
        ensure_no_room(&verdict)
    });
    tokio::try_join!(pin_late, ask_meanwhile)?;
    follower.until_pool(&nodes[0], "held", 70 * GI).await
}

#[tokio::test]
async fn a_killed_leader_is_replaced() -> Result<()> {
    let handover = handover_after("takeover", Signal::Kill).await?;
    println!("handover after SIGKILL: {handover:.1?} (promised: under 20 s)");
    assert!(handover < Duration::from_secs(40));
    Ok(())
}

#[tokio::test]
async fn a_leader_that_was_frozen_grants_nothing_from_its_old_ledger() -> Result<()> {
    let scene = Scene::shared("frozen").await?;
    // A slow takeover would leave its view stale, which would stop it whatever it thought of its Lease.
    let never_stale = scene.headroom().config(json!({"max-staleness": "0"}));
    let pair = Pair::start_with(&scene, never_stale, scene.headroom()).await?;
    let mut connection = pair.leader.api.connect().await?;
    connection.send("GET", "/status", "").await?.ok()?;
    pair.leader.process.signal(Signal::Stop)?;
    pair.until_taken_over(&scene).await?;
    assert_eq!(pair.follower.reserve("first", "10m", 100 * GI, &pair.nodes).await?, pair.nodes);

    // The request is in the socket before the process thaws, so it races the election's own timer.
    let request = reservation("second", "10m", 100 * GI, &pair.nodes).to_string();
    let thaw = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        pair.leader.process.signal(Signal::Continue)
    };
    let (answer, thawed) = tokio::join!(connection.send("POST", "/v1/lvg/filter-and-score", request), thaw);
    thawed?;
    let answer = Answer::read(answer?, &pair.nodes[0])?;
    assert!(answer == Answer::NoRoom || answer.is_unavailable_for(NO_LEADER), "{answer:?}");

    eventually("the old leader forwards to the new one", async || {
        let answer = ask_for(&pair.leader, GI, &pair.nodes[0]).await?;
        assert_ne!(answer, Answer::Granted);
        ensure!(answer == Answer::NoRoom, "it answered {answer:?}");
        ensure!(pair.leader.pool_bytes(&pair.nodes[0], "held").await? == 100 * GI);
        Ok(())
    })
    .await?;
    assert!(!is_leader(&pair.leader).await?);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_before_another_starts() -> Result<()> {
    let scene = Scene::shared("partitioned").await?;
    let relay = Relay::start(scene.plane).await?;
    let pair = Pair::start_with(&scene, scene.headroom_as(relay.kubeconfig()), scene.headroom()).await?;
    relay.hold("/leases");
    eventually("the follower leads", async || {
        ensure!(is_leader(&pair.follower).await?);
        Ok(())
    })
    .await?;
    assert!(!is_leader(&pair.leader).await?);
    until_granting(&pair.follower, &pair.nodes).await?;
    assert_eq!(pair.follower.reserve("all", "10m", 100 * GI, &pair.nodes).await?, pair.nodes);
    let answer = ask_for(&pair.leader, GI, &pair.nodes[0]).await?;
    assert!(answer.is_unavailable_for(NO_LEADER), "{answer:?}");
    Ok(())
}

#[tokio::test]
async fn a_stale_leader_steps_down_and_later_forgets_what_its_successor_released() -> Result<()> {
    let scene = Scene::shared("stale-leader").await?;
    let relay = Relay::start(scene.plane).await?;
    let launch = scene.headroom_as(relay.kubeconfig()).config(json!({"max-staleness": "1s"}));
    let pair = Pair::start_with(&scene, launch, scene.headroom()).await?;
    pair.leader.reserve("released", "1m", 40 * GI, &pair.nodes).await?;
    pair.leader.narrow("released", "1h", &pair.nodes[0]).await?;

    // Its Lease calls still work, so only its own judgement can end its term.
    relay.hold("/lvmvolumegroups");
    pair.until_taken_over(&scene).await?;
    relay.mend();
    pair.follower.narrow("released", "0", &pair.nodes[0]).await?;
    pair.follower.process.signal(Signal::Terminate)?;

    eventually("the first replica leads again, with all the space", async || {
        ensure!(is_leader(&pair.leader).await?, "it does not lead");
        ensure_grants(&pair.leader, 100 * GI, &pair.nodes[0]).await
    })
    .await
}
