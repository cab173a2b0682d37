//! How much a pool has available.

use std::time::Duration;

use headroom_ledger::{Settings, Spare};

use crate::objects::*;
use crate::world::World;

fn report(free: i64) -> Value {
    group("vg1", "n1", 100, free)
}

fn thin(volume: Value) -> Value {
    volume.spec(json!({"thin": {"poolName": "tp"}}))
}

#[test]
fn thick_pools_follow_the_formula() {
    let failed = created("a", "vg1", 30).status(json!({"phase": "Failed"}));
    for (free, volumes, reserved, unaccounted, available) in [
        (100, vec![], 0, 0, 100),
        (100, vec![pending("a", "vg1", 30)], 0, 0, 70),
        (50, vec![created("a", "vg1", 30), pending("b", "vg1", 10)], 5, 20, 35),
        (70, vec![failed], 0, 0, 70),
    ] {
        let mut world = World::new(volumes.into_iter().chain([report(free)]));
        if reserved > 0 {
            world.reserve("r", reserved, "vg1", 60);
        }
        assert_eq!(world.available("vg1"), available);
        assert_eq!(world.ledger.pool("vg1").unwrap().unaccounted, unaccounted * GI);
    }
}

#[test]
fn thin_pools_follow_the_formula() {
    let pools = |allocated, available| {
        report(0)
            .status(json!({"thinPools": [thin_pool("tp", allocated, available), thin_pool("other", 0, 9)]}))
    };
    assert_eq!(World::new([pools(0, 150)]).available("vg1/tp"), 150);
    let world = World::new([pools(80, 70), thin(created("a", "vg1", 40)), thin(pending("b", "vg1", 20))]);
    let pool = world.ledger.pool("vg1/tp").unwrap();
    assert_eq!(
        [pool.total, pool.volumes, pool.unaccounted, pool.available],
        [150, 60, 40, 50].map(|it| it * GI)
    );
    assert_eq!((world.available("vg1/other"), world.available("vg1")), (9, 0));
}

#[test]
fn space_taken_outside_kubernetes_stays_taken() {
    let mut world = World::new([report(30)]);
    assert_eq!(world.available("vg1"), 30);
    world.apply(pending("a", "vg1", 20));
    assert_eq!(world.available("vg1"), 10);
    world.pass(3600);
    assert_eq!(world.available("vg1"), 10);
}

#[test]
fn an_empty_thin_pool_in_a_full_group_takes_only_thin_claims() {
    let mut world = World::new(two_nodes([
        report(0).status(json!({"thinPools": [thin_pool("tp", 0, 50)]})),
        local_class("thin", "vg1/tp vg2/tp"),
        claim("thin", "thin", 50),
        claim("thick", "thick", 1).requesting("1"),
    ]));
    assert_eq!(world.filter("thin", "n1 n2"), "ok thin-pool-missing");
    assert_eq!(world.filter("thick", "n1"), "no-space");
}

#[test]
fn claims_take_whole_extents() {
    let size = (2709 * 4 * MI).to_string();
    let mut world = World::new(two_nodes([report(0).status(json!({"vgSize": size, "vgFree": size}))]));
    let fits = |name: &String| {
        world.apply(claim(name, "thick", 0).requesting("1136234735"));
        world.filter(name, "n1") == "ok"
    };
    assert_eq!((0..10).map(|number| format!("c{number}")).filter(fits).count(), 9);
}

#[test]
fn a_new_volume_is_charged_once_in_either_order() {
    for (foreign, report_position) in [0, 20].into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 2)]) {
        let mut world = World::new(two_nodes([report(100 - foreign), claim("a", "thick", 30).pinned("n1")]));
        let mut events = vec![pending(&volume_of("a"), "vg1", 30), created(&volume_of("a"), "vg1", 30)];
        events.insert(report_position, report(70 - foreign));
        events.extend([persistent_volume("a", LOCAL, 30, "n1"), bound("a", "thick", 30).pinned("n1")]);
        for (step, event) in events.into_iter().enumerate() {
            world.apply(event);
            // A report that is ahead of the volume's first event leaves the pin beside it for a moment.
            let ahead = (report_position, step) == (0, 0);
            let allowed = if ahead { 40 - foreign..=70 - foreign } else { 70 - foreign..=70 - foreign };
            assert!(allowed.contains(&world.available("vg1")), "{foreign} {report_position} {step}");
        }
        world.pass(3600);
        assert_eq!((world.available("vg1"), world.held("vg1")), (70 - foreign, vec![0]));
    }
}

#[test]
fn a_deleted_volume_frees_its_space_once_in_either_order() {
    for (foreign, report_first) in [(0, true), (0, false), (20, true), (20, false)] {
        let mut world = World::new([report(70 - foreign), created("a", "vg1", 30)]);
        for reports in [report_first, !report_first] {
            if reports {
                world.apply(report(100 - foreign))
            } else {
                world.delete(created("a", "vg1", 30))
            }
            assert!(world.available("vg1") <= 100 - foreign);
        }
        assert_eq!(world.available("vg1"), 100 - foreign);
        world.apply(pending("b", "vg1", 10));
        assert_eq!(world.available("vg1"), 90 - foreign, "{foreign} {report_first}");
    }
}

#[test]
fn a_foreign_volume_made_beside_a_new_one_is_never_given_out() {
    for report_first in [true, false] {
        let mut world = World::new([report(100), pending("a", "vg1", 30)]);
        for reports in [report_first, !report_first] {
            world.apply(if reports { report(55) } else { created("a", "vg1", 30) });
        }
        assert!(world.available("vg1") <= 55);
        world.pass(60);
        assert_eq!(world.available("vg1"), 55);
        world.apply(report(70));
        assert_eq!(world.available("vg1"), 70);
    }
}

#[test]
fn volumes_in_any_state_are_charged_once() {
    let phase = |volume: Value, phase| volume.status(json!({"phase": phase}));
    for (volume, free, available) in [
        (phase(pending("a", "vg1", 30), "Failed"), 100, 70),
        (phase(created("a", "vg1", 30), "Cleaning"), 70, 70),
        (created("a", "vg1", 30).deleting(), 70, 70),
        (phase(created("a", "vg1", 30), "Resizing").spec(json!({"size": "50Gi"})), 70, 50),
        (pending("a", "vg1", 0).spec(json!({"size": "25%"})), 100, 75),
        (created("a", "vg1", 25).spec(json!({"size": "25%"})), 75, 75),
    ] {
        assert_eq!(World::new([report(free), volume.clone()]).available("vg1"), available, "{volume}");
    }
}

#[test]
fn only_a_ready_group_of_the_class_is_used() {
    let mut world = World::new(two_nodes([
        report(100).status(json!({"phase": "NotReady"})),
        group("other", "n3", 100, 100),
        claim("a", "thick", 1),
    ]));
    assert_eq!(world.ask("a", "n1 n2 n3 n4"), "pool-not-ready ok no-matching-pool no-pools");
    assert_eq!(world.reserve("r", 1, "vg1 vg2 absent vg2/absent", 60), "vg2");
}

#[test]
fn spare_space_is_kept_free() {
    for spare in [Spare::Bytes(10 * GI), Spare::Percent(10)] {
        let objects = two_nodes([claim("a", "thick", 90), claim("b", "thick", 91)]);
        let mut world = World::configured(&[], Settings { spare, ..Settings::default() }, objects);
        assert_eq!([world.ask("a", "n1"), world.ask("b", "n1")], ["ok", "no-space"]);
        assert_eq!(world.reserve("r", 91, "vg1", 60), "");
    }
}

#[test]
fn a_thin_pool_past_its_usage_limit_takes_no_new_volume() {
    for (limit, used, verdict) in [(None, 99, "ok"), (Some(80), 80, "ok"), (Some(80), 81, "thin-pool-usage")]
    {
        let pool = thin_pool("tp", 0, 150).with(json!({"actualSize": "100Gi", "usedSize": gi(used)}));
        let objects = two_nodes([
            report(0).status(json!({"thinPools": [pool]})),
            local_class("thin", "vg1/tp"),
            claim("new", "thin", 1),
            bound("old", "thin", 1),
            persistent_volume("old", LOCAL, 1, "n1"),
        ]);
        let mut world =
            World::configured(&[], Settings { thin_usage_limit: limit, ..Settings::default() }, objects);
        assert_eq!([world.ask("new", "n1"), world.ask("old", "n1")], [verdict, "ok"]);
        assert_eq!(world.reserve("r", 1, "vg1/tp", 60).is_empty(), verdict != "ok");
    }
}

#[test]
fn the_largest_sizes_never_wrap_around() {
    let huge = |name| claim(name, "thick", 0).requesting(&(i64::MAX - 1).to_string());
    let vast = report(0).status(json!({"vgSize": "8Ei", "vgFree": "8Ei"}));
    let mut world =
        World::new(two_nodes([vast, huge("a"), huge("b"), huge("c"), claim("small", "thick", 1)]));
    assert_eq!(world.filter("a b c", "n1 n2"), "no-space no-space");
    assert_eq!(world.scores("a b c", "n2"), [1]);
    let grants = world.ledger.reserve(&"r".into(), i64::MAX, &["vg2"], Duration::MAX, world.now);
    assert_eq!(grants, Ok(vec![]));
    for name in ["a", "b", "c"] {
        world.apply(huge(name).pinned("n2"));
        world.apply(pending(name, "vg2", 0).spec(json!({"size": "8Ei"})));
    }
    assert_eq!(world.ask("small", "n1 n2"), "ok no-space");
    for name in ["a", "b", "c"] {
        world.delete(huge(name));
        world.delete(pending(name, "vg2", 0));
    }
    assert_eq!(world.available("vg2"), 100);
}
