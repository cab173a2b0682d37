//! Headroom's own CSI driver, `lvm.headroom.dev`.

use headroom_cluster::csi_class::DRIVER;
use headroom_ledger::{Access, Settings};

use crate::evidence::{real, seen};
use crate::objects::*;
use crate::world::World;

fn tier(group: Value, tier: &str) -> Value {
    group.labelled("tier", tier).status(json!({"thinPools": [thin_pool("tp", 0, 50)]}))
}

/// `n1` has the groups `large` and `small`, and `n2` has `far`. Each has a thin pool of 50Gi.
fn world(more: impl IntoIterator<Item = Value>) -> World {
    let objects = [
        node("n1"),
        node("n2"),
        tier(group("large", "n1", 100, 100), "fast"),
        tier(group("small", "n1", 30, 30), "slow"),
        tier(group("far", "n2", 100, 100), "slow"),
        class("any", DRIVER),
        class("fast", DRIVER).parameter("groups", "tier in (fast)"),
        class("slow", DRIVER).parameter("groups", "tier=slow"),
        class("thin", DRIVER).parameter("thinPool", "tp"),
        class("thin-slow", DRIVER).parameter("thinPool", "tp").parameter("groups", "tier!=fast"),
    ];
    World::configured(&[DRIVER], Settings::default(), objects.into_iter().chain(more))
}

#[test]
fn a_claim_is_held_in_the_fullest_selected_pool_that_has_the_space() {
    for (class, size, verdicts, held) in [
        ("any", 20, "ok ok", [0, 20, 0, 0]),
        ("any", 40, "ok ok", [40, 0, 0, 0]),
        ("any", 101, "no-space no-space", [0; 4]),
        ("fast", 20, "ok no-matching-pool", [20, 0, 0, 0]),
        ("thin-slow", 20, "ok ok", [0, 0, 0, 20]),
    ] {
        let mut world = world([claim("a", class, size)]);
        assert_eq!(world.filter("a", "n1 n2"), verdicts, "{class} {size}");
        assert_eq!(world.held("large small large/tp small/tp"), held, "{class} {size}");
    }
}

#[test]
fn a_group_that_is_relabelled_or_not_ready_is_left_out() {
    let mut world = world([claim("a", "fast", 20), claim("b", "any", 20).pinned("n1")]);
    world.apply(tier(group("far", "n2", 100, 100), "fast"));
    world.apply(tier(group("large", "n1", 100, 100), "slow"));
    assert_eq!(world.ask("a", "n1 n2"), "no-matching-pool ok");
    world.apply(tier(group("small", "n1", 30, 30), "slow").status(json!({"phase": "NotReady"})));
    assert_eq!(world.held("large small"), [20, 0]);
}

#[test]
fn the_reservation_api_names_the_promised_pool_first() {
    let mut world = world([
        claim("offered", "any", 10),
        claim("pinned", "any", 10).pinned("n1"),
        claim("free", "any", 10),
    ]);
    assert_eq!(world.filter("offered", "n1"), "ok");
    for (claim, order) in [("offered", "small large"), ("pinned", "small large"), ("free", "large small")] {
        let id = format!("shop/{claim}");
        assert_eq!(world.reserve(&id, 10, "large small", 60), order, "{claim}");
        assert!(world.narrow(&id, order.split(' ').next().unwrap(), 60));
    }
    assert_eq!(world.held("large small"), [10, 20]);
}

#[test]
fn pins_keep_the_pools_of_their_offers_in_whatever_order_they_come() {
    let claims = [claim("a", "any", 28), claim("b", "any", 90), claim("c", "any", 10)];
    let mut world = world(claims.clone());
    assert_eq!(world.filter("a b c", "n1"), "ok");
    // Alone, `c` would go to the small group, and leave `a` no room anywhere.
    claims.into_iter().rev().for_each(|claim| world.apply(claim.pinned("n1")));
    assert_eq!(world.held("large small"), [100, 28]);
}

/// The classes and sizes of three claims.
type Claims = [(&'static str, i64); 3];

/// Claims that fit `n1` in only one way, with what they then hold in its groups.
const TIGHT_FITS: [(Claims, [i64; 2]); 3] = [
    ([("any", 10), ("any", 28), ("any", 90)], [100, 28]),
    ([("any", 20), ("slow", 15), ("fast", 80)], [100, 15]),
    // Placing the largest first, each in the fullest group, would not find this one.
    ([("any", 24), ("slow", 10), ("any", 60)], [84, 10]),
];

const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

fn named(claims: Claims) -> [Value; 3] {
    [0, 1, 2].map(|index| claim(["a", "b", "c"][index], claims[index].0, claims[index].1))
}

fn guarded(claims: impl IntoIterator<Item = Value>) -> World {
    let mut world = world(claims);
    world.ledger.expect_guard(true);
    world
}

fn pin_through_the_guard(world: &mut World, claim: &Value) {
    let pinned = claim.clone().pinned("n1");
    assert_eq!(world.review(Some(claim.clone()), pinned.clone(), Access::NOW), "ok", "{claim}");
    world.apply(pinned);
}

#[test]
fn a_pod_that_fits_in_some_way_passes_the_filter_and_the_guard_in_any_order() {
    for (claims, held) in TIGHT_FITS {
        for (listed, pinned) in ORDERS.iter().flat_map(|listed| ORDERS.map(|pinned| (listed, pinned))) {
            let objects = named(listed.map(|index| claims[index]));
            let mut world = guarded(objects.clone());
            assert_eq!(world.offer(&real("a b c"), "n1"), 1, "{claims:?} {listed:?}");
            pinned.iter().for_each(|&index| pin_through_the_guard(&mut world, &objects[index]));
            assert_eq!(world.held("large small"), held, "{claims:?} {listed:?} {pinned:?}");
        }
    }
}

#[test]
fn a_pod_that_fits_in_no_way_is_refused_though_its_total_would_fit() {
    let mut world = world(named([("any", 11), ("any", 28), ("any", 90)]));
    assert_eq!(world.filter("a b c", "n1"), "no-space");
    assert_eq!(world.held("large small"), [0, 0]);
}

#[test]
fn pins_that_are_found_at_start_up_are_held_where_they_fit() {
    for (claims, held) in TIGHT_FITS {
        assert_eq!(world(named(claims).map(|claim| claim.pinned("n1"))).held("large small"), held);
    }
}

#[test]
fn a_pin_keeps_its_pool_from_a_later_offer_of_the_same_space() {
    let [proof, first, second] = named([("slow", 1), ("any", 90), ("any", 90)]);
    let mut world = guarded([proof.clone(), first.clone(), second]);
    pin_through_the_guard(&mut world, &proof);
    world.offer(&real("b"), "n1");
    world.watch_over(2, &seen(&real("b")));
    assert_eq!(world.offer(&real("c"), "n1"), 1);
    pin_through_the_guard(&mut world, &first);
    assert_eq!(world.reserve("shop/b", 90, "large small", 60), "large");
}

#[test]
fn a_clone_goes_to_the_pool_of_its_source() {
    let source = [
        bound("old", "thin", 10).pinned("n1"),
        persistent_volume("old", DRIVER, 10, "n1"),
        created(&volume_of("old"), "large", 10).spec(json!({"thin": {"poolName": "tp"}})),
        // The fuller pool is the other one.
        group("small", "n1", 30, 30).status(json!({"thinPools": [thin_pool("tp", 0, 20)]})),
    ];
    let clone = |class| {
        claim("copy", class, 10).spec(json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "old"}}))
    };
    let mut world = world(source);
    for (class, cause) in
        [("any", "only into a class with a thinPool"), ("thin-slow", "does not select the source's")]
    {
        world.apply(clone(class));
        let message = world.message("copy", "n1");
        assert!(message.contains(cause), "{message}");
    }
    world.apply(clone("thin"));
    assert_eq!(world.filter("copy", "n1 n2"), "ok source-elsewhere");
    assert_eq!(world.held("large/tp small/tp"), [10, 0]);
}

#[test]
fn a_bad_parameter_is_named() {
    for key in ["groups", "thinPool", "csi.storage.k8s.io/fstype", "volgroup"] {
        let mut world = world([class("bad", DRIVER).parameter(key, "a b"), claim("a", "bad", 1)]);
        let message = world.message("a", "n1");
        assert!(message.contains(key), "{message}");
    }
}
