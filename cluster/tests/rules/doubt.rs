//! Doubt: what does not cause it, how it is shown, and that it ends in a pool that is never quiet.

use headroom_ledger::scheduling::StoredCapacity;
use headroom_ledger::view::PoolFigures;
use headroom_ledger::{Ledger, Settings};

use crate::drivers::{CSI, CSI_POOL, capacity, csi_driver, world};
use crate::objects::*;
use crate::world::World;

/// The report lag of CSIStorageCapacity, in seconds.
const LAG: u64 = 150;

fn report(world: &mut World, free: i64) {
    world.apply(capacity("c", "csi", free));
}

/// As external-provisioner makes it, before the binder has seen it.
fn made_volume(claim: &str, size: i64) -> Value {
    let uid = volume_of(claim).replace("pvc-", "");
    let reference = json!({"namespace": "shop", "name": claim, "uid": uid});
    let spec =
        json!({"storageClassName": "csi", "claimRef": reference, "persistentVolumeReclaimPolicy": "Delete"});
    persistent_volume(claim, CSI, size, "n1").spec(spec).just_made()
}

fn bound_pair(claim: &str, size: i64) -> [Value; 2] {
    [made_volume(claim, size).status(json!({"phase": "Bound"})), bound(claim, "csi", size).pinned("n1")]
}

/// In external-provisioner's order: the report, the PersistentVolume, and then the binding.
fn provision(world: &mut World, name: &str, size: i64, free_after: i64) {
    world.apply(claim(name, "csi", size).pinned("n1"));
    report(world, free_after);
    world.apply(made_volume(name, size));
    bound_pair(name, size).into_iter().for_each(|object| world.apply(object));
}

/// A new process, which lists a pool of 20Gi that has one new volume of 10Gi.
fn restarted(stored: &[StoredCapacity]) -> World {
    let mut world = world([]);
    world.ledger = Ledger::new(Settings { drivers: world.drivers.for_ledger(), ..Settings::default() });
    let objects = [node("n1"), class("csi", CSI), csi_driver(true), capacity("c", "csi", 10)];
    objects.into_iter().chain(bound_pair("old", 10)).for_each(|object| world.apply(object));
    world.ledger.recall(stored, world.now);
    world.ledger.finish_listing(world.now);
    world
}

fn figures(world: &World, pool: &str) -> PoolFigures {
    world.ledger.figures_of(world.ledger.pool(pool).unwrap())
}

/// The group `vg1` of 100Gi with a new volume of 30Gi, whose report also shows 10Gi that were taken by hand.
fn in_doubt() -> World {
    let mut world = World::new(two_nodes([claim("small", "thick", 5), claim("large", "thick", 50)]));
    world.apply(created("new", "vg1", 30));
    world.apply(group("vg1", "n1", 100, 60));
    world
}

#[test]
fn a_new_volume_that_grows_leaves_the_rest_available_throughout() {
    let mut world = world([capacity("c", "csi", 20)]);
    provision(&mut world, "a", 10, 10);
    world.pass(5);
    world.apply(bound("a", "csi", 15).pinned("n1"));
    assert_eq!(world.available(CSI_POOL), 5);
    // external-resizer has nothing reported, so the next figure may be the old one again.
    let grown = bound_pair("a", 15);
    for object in grown.into_iter().chain([capacity("c", "csi", 10), capacity("c", "csi", 5)]) {
        world.apply(object);
        world.pass(20);
        assert_eq!(world.available(CSI_POOL), 5);
    }
    world.pass(2 * LAG);
    assert_eq!(world.available(CSI_POOL), 5);
}

#[test]
fn a_persistent_volume_ends_the_pin_of_a_claim_that_is_not_bound_yet() {
    let mut world = world([capacity("c", "csi", 20), claim("a", "csi", 10).pinned("n1")]);
    report(&mut world, 10);
    world.apply(made_volume("a", 10));
    assert_eq!((world.available(CSI_POOL), world.held(CSI_POOL)), (10, vec![0]));
}

#[test]
fn the_volume_of_a_claim_deleted_midway_is_charged_once_and_then_freed() {
    let mut world = world([capacity("c", "csi", 20), claim("a", "csi", 5).pinned("n1")]);
    world.delete(claim("a", "csi", 5));
    world.pass(5);
    provision(&mut world, "b", 10, 5);
    assert_eq!(world.available(CSI_POOL), 5);
    world.apply(made_volume("a", 5).status(json!({"phase": "Released"})));
    assert_eq!(world.available(CSI_POOL), 5);
    world.delete(made_volume("a", 5));
    report(&mut world, 10);
    assert_eq!(world.available(CSI_POOL), 10);
}

#[test]
fn a_pin_outlasts_its_claim_until_the_volume_appears_or_for_five_seconds() {
    let claims = ["a", "b"].map(|name| claim(name, "csi", 5).pinned("n1"));
    let mut world = world([capacity("c", "csi", 20)].into_iter().chain(claims.clone()));
    claims.into_iter().for_each(|claim| world.delete(claim));
    assert_eq!(world.available(CSI_POOL), 10);
    world.apply(made_volume("a", 5).status(json!({"phase": "Released"})));
    assert_eq!(world.available(CSI_POOL), 10);
    world.pass(5);
    assert_eq!(world.available(CSI_POOL), 15);
}

#[test]
fn a_report_that_is_made_anew_is_tried_against_the_capacity_from_before() {
    for (free, available) in [(10, 10), (9, -1)] {
        let mut world = world([capacity("c", "csi", 20)]);
        provision(&mut world, "a", 10, 10);
        world.delete(capacity("c", "csi", 10));
        world.apply(capacity("remade", "csi", free));
        assert_eq!(world.available(CSI_POOL), available);
    }
}

#[test]
fn a_new_process_trusts_a_stored_capacity_only_if_it_explains_the_report() {
    let stored = world([capacity("c", "csi", 20)]).ledger.capacities();
    assert_eq!(stored, [StoredCapacity { pool: CSI_POOL.into(), size: 20 * GI }]);
    assert_eq!(restarted(&stored).available(CSI_POOL), 10);

    for stored in [vec![], vec![StoredCapacity { pool: CSI_POOL.into(), size: 25 * GI }]] {
        let mut world = restarted(&stored);
        assert_eq!((world.available(CSI_POOL), figures(&world, CSI_POOL).doubt), (0, 10 * GI));
        assert_eq!(world.ledger.capacities(), []);
        world.pass(LAG);
        assert_eq!((world.available(CSI_POOL), figures(&world, CSI_POOL).doubt), (10, 0));
    }
}

#[test]
fn doubt_is_a_figure_of_its_own_with_an_end() {
    let mut world = in_doubt();
    let shown = figures(&world, "vg1");
    assert_eq!((shown.available, shown.unaccounted, shown.doubt), (30 * GI, 40 * GI, 30 * GI));
    assert_eq!(shown.doubt_ends_in_seconds, Some(40), "the lag, and as long for the watches to be heard");
    world.pass(20);
    let shown = figures(&world, "vg1");
    assert_eq!((shown.available, shown.unaccounted, shown.doubt), (60 * GI, 10 * GI, 0));
    assert_eq!(shown.doubt_ends_in_seconds, None);
}

#[test]
fn a_pool_pauses_once_its_doubt_has_kept_a_pod_out() {
    let mut world = in_doubt();
    assert_eq!(world.ask("small", "n1"), "ok");
    assert_eq!(world.filter("large", "n1"), "no-space");
    assert_eq!(world.filter("small", "n1"), "no-space", "its volume would keep the doubt alive");
    world.pass(20);
    assert!(world.ledger.should_wake(world.now));
    assert_eq!(world.filter("large", "n1"), "ok");
    assert_eq!(world.filter("small", "n1"), "ok");
}

#[test]
fn a_pool_that_has_paused_withholds_what_an_offer_gives_back() {
    let mut world = in_doubt();
    world.apply(claim("other", "thick", 5));
    assert_eq!([world.filter("small", "n1"), world.filter("large", "n1")], ["ok", "no-space"]);
    world.delete(claim("small", "thick", 5));
    assert_eq!(world.filter("other", "n1"), "no-space");
}

#[test]
fn space_that_is_freed_by_hand_comes_back_in_a_pool_that_is_never_quiet() {
    let mut world = World::new(two_nodes([claim("waiting", "thick", 10)]));
    world.apply(group("vg1", "n1", 100, 50));
    world.pass(100);
    let job = |number: usize| created(&format!("job{number}"), "vg1", 10);
    (0..5).for_each(|number| world.apply(job(number)));
    world.apply(group("vg1", "n1", 100, 0));
    // Three of the five new volumes explain this report, if it is late.
    world.apply(group("vg1", "n1", 100, 30));
    for number in 0..10 {
        assert_eq!(figures(&world, "vg1").doubt, 0);
        world.delete(job(number));
        world.apply(job(number + 5));
        world.pass(2);
    }
    world.apply(group("vg1", "n1", 100, 30));
    assert_eq!(figures(&world, "vg1").doubt, 30 * GI);
    assert_eq!(world.filter("waiting", "n1"), "no-space");
    world.pass(20);
    assert_eq!(world.available("vg1"), 30);
}

#[test]
fn a_pool_does_not_pause_for_a_pod_that_would_not_fit_anyway() {
    let mut world = in_doubt();
    world.apply(claim("too-large", "thick", 61));
    assert_eq!(world.filter("too-large", "n1"), "no-space");
    assert_eq!(world.filter("small", "n1"), "ok");
}

#[test]
fn a_groups_thin_pools_are_told_from_what_is_unaccounted() {
    let thin = thin_pool("tp", 0, 60).with(json!({"actualSize": "40Gi", "usedSize": "0"}));
    let world = World::new([node("n1"), group("vg1", "n1", 100, 50).status(json!({"thinPools": [thin]}))]);
    let shown = figures(&world, "vg1");
    assert_eq!((shown.unaccounted, shown.thin_pools, shown.doubt), (50 * GI, 40 * GI, 0));
}
