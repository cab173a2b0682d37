//! Headroom's own CSI driver, `lvm.headroom.dev`.

use headroom_cluster::csi_class::DRIVER;
use headroom_ledger::Settings;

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

#[test]
fn pins_that_are_found_at_start_up_are_held_where_they_fit() {
    let claims = [claim("c", "any", 10), claim("b", "any", 90), claim("a", "any", 28)];
    assert_eq!(world(claims.map(|claim| claim.pinned("n1"))).held("large small"), [100, 28]);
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
