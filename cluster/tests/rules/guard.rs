//! The guard: pins and resizes that are checked as the API server is about to write them.

use std::time::Duration;

use headroom_cluster::admission::claim_write;
use headroom_ledger::scheduling::Sighting;
use headroom_ledger::{Access, Lookup, Outcome};

use crate::evidence::{real, rivals, seen};
use crate::objects::*;
use crate::world::{DRY_RUN, World};

impl World {
    /// `ok`, `unchecked` for a write that the ledger is not asked about, or the message of the refusal.
    pub fn review(&mut self, old: Option<Value>, new: Value, access: Access) -> String {
        let old = old.map(|old| old.to_string());
        let Some(mut write) = claim_write(&self.drivers, &new.to_string(), old.as_deref()).unwrap() else {
            return "unchecked".into();
        };
        loop {
            match self.ledger.admit(&write, access, self.now) {
                Outcome::Lookup(lookups) => write.looked_up.extend(lookups),
                Outcome::Decided(()) => return "ok".into(),
                Outcome::Failed(reason) => return reason.message,
                other => return format!("{other:?}").to_lowercase(),
            }
        }
    }

    fn pin(&mut self, name: &str, size: i64, node: &str) -> String {
        let unpinned = claim(name, "thick", size);
        self.review(Some(unpinned.clone()), unpinned.pinned(node), Access::NOW)
    }
}

fn guarded() -> World {
    let mut world = rivals();
    world.ledger.expect_guard(true);
    world
}

#[test]
fn a_pin_is_checked_and_held_in_one_step_though_its_pod_never_met_the_filter() {
    let mut world = guarded();
    assert_eq!(world.pin("a", 70, "n1"), "ok");
    let refusal =
        "node n1: [local] LVMVolumeGroup does not have enough space for PVC b (vg1 is short by 40Gi)";
    assert_eq!([world.pin("b", 70, "n1"), world.ask("b", "n1")], [refusal, "no-space"]);
    assert_eq!([world.pin("a", 70, "n1"), world.pin("b", 70, "n2")], ["ok", "ok"]);
    world.apply(claim("a", "thick", 70).pinned("n1"));
    assert_eq!(world.held("vg1 vg2"), [70, 70]);
    world.apply(claim("a", "thick", 70));
    assert_eq!(world.held("vg1 vg2"), [0, 70]);
}

#[test]
fn a_claim_that_is_made_with_its_pin_is_checked_too() {
    let mut world = guarded();
    let made = |name| claim(name, "thick", 60).pinned("n1");
    assert_eq!(world.review(None, made("new"), Access::NOW), "ok");
    assert!(world.review(None, made("next"), Access::NOW).contains("short by 20Gi"));
    // The watcher has yet to deliver the end of an earlier claim of that name.
    let earlier = claim("new", "thick", 1).with(json!({"metadata": {"uid": "earlier"}}));
    world.apply(earlier.clone());
    world.delete(earlier);
    assert_eq!(world.held("vg1"), [60]);
    world.apply(made("new"));
    assert_eq!((world.held("vg1"), world.ledger.unguarded_pins()), (vec![60], 0));
}

#[test]
fn a_claim_that_was_made_again_is_read_so_that_the_old_volume_does_not_stand_in_for_its_pin() {
    let mut world = guarded();
    world.apply(bound("old", "thick", 30).deleting());
    world.apply(created(&volume_of("old"), "vg1", 30));
    let again = claim("old", "thick", 20).with(json!({"metadata": {"uid": "again"}}));
    let (old, new) = (again.to_string(), again.clone().pinned("n1").to_string());
    let write = claim_write(&world.drivers, &new, Some(&old)).unwrap().unwrap();
    let lookup = Outcome::Lookup(vec![Lookup::Claim("shop/old".into())]);
    assert_eq!(world.ledger.admit(&write, Access::NOW, world.now), lookup);
    world.read(again).into_iter().for_each(|change| world.ledger.assume(change, world.now));
    assert_eq!(world.ledger.admit(&write, Access::NOW, world.now), Outcome::Decided(()));
    assert_eq!(world.held("vg1"), [20]);
}

#[test]
fn a_prime_claim_is_admitted_in_the_place_of_its_target() {
    let target = claim("disk", "thick", 60).spec(json!({"dataSourceRef": {"kind": "VolumeImportSource"}}));
    let prime =
        claim(&format!("prime-{}", target["metadata"]["uid"].as_str().unwrap()), "thick", 60).pinned("n1");
    let mut world = World::new(two_nodes([target.pinned("n1")]));
    assert_eq!(world.review(None, prime.clone(), Access::NOW), "ok");
    world.apply(prime);
    assert_eq!(world.held("vg1"), [60]);
}

#[test]
fn writes_that_take_no_managed_space_are_never_denied() {
    let mut world = World::new(two_nodes([class("nfs", "nfs.example.com")]));
    let (huge, closed) = (claim("a", "thick", 999), Access { may_grant: false, ..Access::NOW });
    let pinned = huge.clone().pinned("n1");
    for (old, new, answer) in [
        (None, claim("a", "nfs", 999).pinned("n1"), "unmanaged"),
        (None, claim("a", "absent", 999).pinned("n1"), "unmanaged"),
        (None, bound("a", "thick", 999).pinned("n1"), "unchecked"),
        (Some(pinned.clone()), huge.clone(), "unchecked"),
        (Some(pinned.clone()), pinned.clone().labelled("any", "label"), "unchecked"),
        (Some(pinned.clone()), bound("a", "thick", 999).pinned("n1"), "unchecked"),
        (Some(bound("a", "thick", 999)), bound("a", "thick", 998), "unchecked"),
        (Some(huge), pinned, "closed"),
    ] {
        assert_eq!(world.review(old, new.clone(), closed), answer, "{new}");
    }
}

#[test]
fn a_dry_run_is_judged_and_holds_nothing() {
    let mut world = guarded();
    let revision = world.ledger.revision();
    assert_eq!(world.review(None, claim("new", "thick", 70).pinned("n1"), DRY_RUN), "ok");
    assert_ne!(world.review(None, claim("new", "thick", 101).pinned("n1"), DRY_RUN), "ok");
    assert_eq!((world.held("vg1"), world.ledger.revision()), (vec![0], revision));
}

#[test]
fn an_admitted_write_that_never_lands_is_released() {
    let mut world = guarded();
    world.pin("a", 70, "n1");
    world.pin("b", 70, "n2");
    // Another write has got in first, so this one meets a conflict.
    world.apply(claim("b", "thick", 70).labelled("any", "label"));
    world.watch_over(34, &Sighting::Gone);
    assert_eq!(world.held("vg1 vg2"), [70, 0]);
    world.watch_over(1, &Sighting::Gone);
    assert_eq!(world.held("vg1 vg2"), [0, 0]);
}

#[test]
fn two_writes_to_one_claim_are_both_held_until_one_lands() {
    let mut world = guarded();
    assert_eq!([world.pin("a", 70, "n1"), world.pin("a", 70, "n2")], ["ok", "ok"]);
    let namesake = claim("a", "thick", 1).with(json!({"metadata": {"uid": "doomed"}})).pinned("n2");
    assert_eq!(
        (world.review(None, namesake, Access::NOW), world.held("vg1 vg2")),
        ("ok".into(), vec![70, 70])
    );
    world.apply(claim("a", "thick", 70).pinned("n1"));
    assert_eq!((world.held("vg1 vg2"), world.ledger.unguarded_pins()), (vec![70, 1], 0));
}

#[test]
fn a_claim_can_still_follow_its_pods_first_after_a_retry_or_a_handover() {
    let mut world = guarded();
    world.offer(&real("a c"), "n1 n2");
    world.pin("c", 20, "n1");
    world.offer(&real("a c"), "n1");
    let mut successor = guarded();
    successor.apply(claim("c", "thick", 20).pinned("n1"));
    for stored in world.ledger.unsettled_offers(Duration::ZERO) {
        successor.ledger.restore_offer(&stored, successor.now);
    }
    for mut world in [world, successor] {
        world.pin("b", 70, "n2");
        world.apply(claim("b", "thick", 70).pinned("n2"));
        world.apply(claim("c", "thick", 20).pinned("n1"));
        world.watch_over(61, &seen(&real("a c")));
        assert!(world.ledger.relies_on_guard());
        assert_ne!(world.pin("late", 20, "n1"), "ok");
    }
}

#[test]
fn a_successor_that_inherits_offers_waits_to_see_the_guard_work() {
    let (mut first, mut next) = (guarded(), guarded());
    first.offer(&real("a"), "n1");
    for stored in first.ledger.unsettled_offers(Duration::ZERO) {
        next.ledger.restore_offer(&stored, next.now);
    }
    next.watch_over(5, &seen(&real("a")));
    assert_eq!(next.ask("b", "n1"), "space-offered");
    next.pin("c", 20, "n2");
    next.apply(claim("c", "thick", 20).pinned("n2"));
    next.watch_over(1, &seen(&real("a")));
    assert_eq!(next.ask("b", "n1"), "ok");
}

#[test]
fn a_pods_first_pin_takes_all_its_claims_to_the_node_or_none() {
    let mut world = guarded();
    world.offer(&real("a c"), "n1 n2");
    world.watch_over(2, &seen(&real("a c")));
    assert_eq!(world.pin("b", 70, "n1"), "ok");
    assert!(world.pin("c", 20, "n1").contains("for PVC a"));
    assert_eq!(world.pin("c", 20, "n2"), "ok");
    world.apply(claim("c", "thick", 20).pinned("n2"));
    world.watch_over(300, &seen(&real("a c")));
    assert_eq!(world.held("vg2"), [90]);
    assert_ne!(world.pin("late", 20, "n2"), "ok");
    assert_eq!(world.pin("a", 70, "n2"), "ok");
}

#[test]
fn a_successor_keeps_the_space_of_a_pod_whose_first_claim_is_bound_already() {
    let mut first = guarded();
    first.offer(&real("a c"), "n1 n2");
    first.pin("c", 20, "n1");

    let mut next = guarded();
    next.apply(bound("c", "thick", 20).pinned("n1"));
    for stored in first.ledger.unsettled_offers(std::time::Duration::ZERO) {
        next.ledger.restore_offer(&stored, next.now);
    }
    next.pin("proof", 1, "n2");
    next.apply(claim("proof", "thick", 1).pinned("n2"));
    next.watch_over(300, &seen(&real("a c")));
    assert!(next.ledger.relies_on_guard());
    assert_ne!(next.pin("b", 70, "n1"), "ok");
    assert_eq!(next.pin("a", 70, "n1"), "ok");
}

#[test]
fn while_the_guard_works_an_old_offer_is_in_nobodys_way_and_the_first_pin_wins() {
    let mut world = guarded();
    world.offer(&real("a"), "n1");
    assert_eq!(world.ask("b", "n1"), "space-offered");
    world.watch_over(2, &seen(&real("a")));
    assert_eq!((world.ledger.hold_views(9), world.offer(&real("b"), "n1")), (vec![], 1));
    assert_eq!(world.pin("a", 70, "n1"), "ok");
    assert_ne!(world.pin("b", 70, "n1"), "ok");
}

#[test]
fn a_filter_waits_for_an_offer_of_one_pool_only_if_it_is_about_to_be_left_to_the_guard() {
    let patient = Access { may_wait: true, ..Access::NOW };
    let mut committed = guarded();
    committed.offer(&real("a c"), "n1");
    committed.pin("c", 20, "n1");
    assert_eq!(committed.verdicts(&pod("b"), "n1", patient), "space-offered");
    for (mut world, answer) in [(guarded(), "wait"), (rivals(), "space-offered")] {
        world.offer(&real("a"), "n1");
        assert_eq!(world.verdicts(&pod("b"), "n1", patient), answer);
    }
}

#[test]
fn a_pin_never_takes_what_the_guard_would_not_check() {
    let mut unguarded = rivals();
    unguarded.offer(&real("a"), "n1");
    let mut reserved = guarded();
    reserved.reserve("r", 70, "vg1", 60);
    for mut world in [unguarded, reserved] {
        world.watch_over(5, &seen(&real("a")));
        assert!(world.pin("b", 70, "n1").contains("offered to others"));
    }
}

#[test]
fn a_pin_that_did_not_come_through_the_guard_brings_the_offers_back() {
    let mut world = guarded();
    world.offer(&real("a"), "n1");
    world.watch_over(2, &seen(&real("a")));
    world.apply(bound("restored", "thick", 1).pinned("n2"));
    world.apply(claim("foreign", "absent", 1).pinned("n2"));
    assert!(world.ledger.relies_on_guard());

    world.apply(claim("c", "thick", 20).pinned("n2"));
    assert_eq!((world.ask("b", "n1"), world.ledger.unguarded_pins()), ("space-offered".into(), 1));
    world.watch_over(100, &seen(&real("a")));
    assert!(!world.ledger.relies_on_guard(), "time alone does not show that it works");
    world.pin("b", 70, "n2");
    world.apply(claim("b", "thick", 70).pinned("n2"));
    world.watch_over(1, &seen(&real("a")));
    assert_eq!((world.ledger.relies_on_guard(), world.held("vg1")), (true, vec![0]));
}

#[test]
fn a_resize_is_held_if_it_fits_and_told_its_shortfall_if_not() {
    let mut world = guarded();
    [
        bound("old", "thick", 10),
        persistent_volume("old", LOCAL, 10, "n1"),
        created(&volume_of("old"), "vg1", 10),
    ]
    .into_iter()
    .for_each(|object| world.apply(object));
    world.pin("a", 70, "n1");
    let mut resize =
        |size| world.review(Some(bound("old", "thick", 10)), bound("old", "thick", size), Access::NOW);
    assert_eq!([resize(31), resize(30)], ["[local] PVC old cannot grow to 31Gi: vg1 is short by 1Gi", "ok"]);
    assert_eq!(world.available("vg1"), 0);
    world.apply(bound("old", "thick", 30));
    assert_eq!(world.available("vg1"), 0);
}
