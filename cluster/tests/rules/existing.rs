//! Claims that bind to a PersistentVolume that exists.

use headroom_ledger::facts::DataSource;
use headroom_ledger::{Access, Id};

use crate::objects::*;
use crate::world::{World, names};

/// An Available volume of the class `thick`.
pub fn available(name: &str, size: i64, node: &str) -> Value {
    persistent_volume(name, LOCAL, size, node)
        .spec(json!({"storageClassName": "thick", "accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}))
        .status(json!({"phase": "Available"}))
}

fn kept_for(claim: &str) -> Value {
    json!({"spec": {"claimRef": {"namespace": "shop", "name": claim}}})
}

/// Both nodes have 5Gi free, and the claims `a` and `b` ask for 50Gi.
fn full(more: impl IntoIterator<Item = Value>) -> World {
    let base = [
        group("vg1", "n1", 100, 5),
        group("vg2", "n2", 100, 5),
        claim("a", "thick", 50),
        claim("b", "thick", 50),
    ];
    World::new(two_nodes(base.into_iter().chain(more)))
}

#[test]
fn a_matching_volume_spares_the_space_on_its_nodes() {
    let mut world = full([available("kept", 80, "n1"), group("vg2", "n2", 100, 100)]);
    assert_eq!(world.filter("a", "n1 n2"), "ok ok");
    assert_eq!(world.held("vg1 vg2"), [0, 50]);
    assert_eq!(world.scores("a", "n1 n2"), [10, 6]);
}

#[test]
fn volumes_match_as_in_the_schedulers_binder() {
    let spec = |spec: Value| json!({"spec": spec});
    let selecting = |value| spec(json!({"selector": {"matchLabels": {"keep": value}}}));
    let legacy_class =
        json!({"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "other"}}});
    let zonal = json!([{"matchExpressions": [{"key": ZONE, "operator": "DoesNotExist"}]}]);
    for (volume, wanted, verdicts) in [
        (json!({}), spec(json!({"accessModes": ["ReadOnlyMany"]})), "ok no-space"),
        (json!({}), spec(json!({"accessModes": ["ReadWriteMany"]})), "no-space no-space"),
        (json!({}), spec(json!({"volumeMode": "Filesystem"})), "ok no-space"),
        (json!({}), spec(json!({"volumeMode": "Block"})), "no-space no-space"),
        (json!({}), spec(json!({"volumeAttributesClassName": "gold"})), "no-space no-space"),
        (json!({}), selecting("db"), "ok no-matching-volume"),
        (json!({}), selecting("logs"), "no-matching-volume no-matching-volume"),
        (json!({}), json!({}).pinned("n1"), "no-space pinned-elsewhere"),
        (spec(json!({"capacity": {"storage": "49Gi"}})), json!({}), "no-space no-space"),
        (spec(json!({"storageClassName": "other"})), json!({}), "no-space no-space"),
        (legacy_class, json!({}), "no-space no-space"),
        (spec(json!({"nodeAffinity": null})), json!({}), "ok ok"),
        (spec(affinity(zonal)), json!({}), "ok ok"),
        (json!({"status": {"phase": "Released"}}), json!({}), "no-space no-space"),
        (json!({}).deleting(), json!({}), "no-space no-space"),
        (kept_for("b"), json!({}), "no-space no-space"),
        (kept_for("a"), selecting("logs"), "ok no-matching-volume"),
        (
            kept_for("a").spec(json!({"claimRef": {"uid": "of an earlier claim"}})),
            json!({}),
            "no-space no-space",
        ),
    ] {
        let kept = available("kept", 50, "n1").labelled("keep", "db").with(volume.clone());
        let mut world = full([kept, claim("a", "thick", 50).with(wanted.clone())]);
        assert_eq!(world.ask("a", "n1 n2"), verdicts, "{volume} for {wanted}");
    }
}

#[test]
fn a_claim_gets_the_volume_that_is_kept_for_it_or_none() {
    let mut world = full([available("mine", 50, "n1").with(kept_for("a")), available("any", 50, "n2")]);
    assert_eq!([world.ask("a", "n1 n2"), world.ask("b", "n1 n2")], ["ok no-space", "no-space ok"]);
}

#[test]
fn a_pods_claims_take_a_volume_each_from_the_smallest_up() {
    let mut world = full([available("large", 80, "n1"), claim("b", "thick", 70)]);
    assert_eq!(world.ask("b a", "n1"), "no-space");
    world.apply(available("small", 60, "n1"));
    assert_eq!(world.ask("b a", "n1"), "ok");
}

#[test]
fn an_offer_of_one_classs_volumes_does_not_contest_anothers() {
    let of_other_class = available("other", 80, "n1").spec(json!({"storageClassName": "second"}));
    let more = [local_class("second", "vg1"), claim("c", "second", 60), of_other_class];
    let mut world = full(more.into_iter().chain([available("x", 80, "n1"), available("y", 80, "n1")]));
    assert_eq!([world.filter("a", "n1"), world.ask("b c", "n1")], ["ok", "ok"]);
}

#[test]
fn a_node_has_the_volumes_that_its_present_labels_select() {
    let in_zone = json!({"key": "zone", "operator": "In", "values": ["east"]});
    let mut world = full([available("x", 80, "n1").spec(affinity(json!([{"matchExpressions": [in_zone]}])))]);
    assert_eq!(world.ask("a", "n1 n2"), "no-space no-space");
    world.apply(node("n2").labelled("zone", "east"));
    assert_eq!(world.ask("a", "n1 n2"), "no-space ok");
    world.delete(available("x", 80, "n1"));
    world.apply(available("y", 80, "n1"));
    assert_eq!(world.ask("a", "n1 n2"), "ok no-space");
}

#[test]
fn one_volume_serves_one_pod() {
    let mut world = full([available("kept", 80, "n1")]);
    assert_eq!(
        [world.filter("a", "n1"), world.ask("a", "n1"), world.ask("b", "n1")],
        ["ok", "ok", "space-offered"]
    );
    assert_eq!(world.verdicts(&pod("b"), "n1", Access { may_wait: true, ..Access::NOW }), "wait");
    // The claim's event overtakes the volume's, and the claim is deleted before that comes.
    world.apply(claim("a", "thick", 50).spec(json!({"volumeName": volume_of("kept")})));
    assert_eq!(world.ask("b", "n1"), "no-space");
    world.delete(claim("a", "thick", 50));
    assert_eq!(world.filter("b", "n1"), "no-space");
    world.apply(available("kept", 80, "n1"));
    assert!(world.ledger.should_wake(world.now));
}

#[test]
fn a_pod_that_may_get_either_a_volume_or_space_is_offered_both() {
    let mut world = full([available("kept", 80, "n1"), group("vg1", "n1", 100, 50), claim("c", "thick", 50)]);
    assert_eq!([world.filter("a", "n1"), world.filter("b", "n1")], ["ok", "ok"]);
    assert_eq!(world.held("vg1"), [50]);
    world.ledger.withdraw(&pod("a"));
    assert_eq!(world.ask("c", "n1"), "space-offered");
}

#[test]
fn an_offer_of_a_volume_ends_with_a_pin_elsewhere_or_with_time() {
    for ends in [
        |world: &mut World| world.apply(claim("a", "thick", 50).pinned("n2")),
        |world: &mut World| world.pass(60),
    ] {
        let mut world = full([available("kept", 80, "n1"), group("vg2", "n2", 100, 100)]);
        world.filter("a", "n1 n2");
        ends(&mut world);
        assert_eq!(world.ask("b", "n1"), "ok");
    }
}

#[test]
fn as_many_pods_pass_at_once_as_there_are_volumes() {
    let mut world = full([available("one", 80, "n1"), available("two", 80, "n1"), claim("c", "thick", 50)]);
    assert_eq!(["a", "b", "c"].map(|name| world.filter(name, "n1")), ["ok", "ok", "space-offered"]);
}

#[test]
fn what_stops_a_new_volume_does_not_stop_an_existing_one() {
    let zone = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]});
    let lost = json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "absent"}});
    for (obstacle, elsewhere) in [
        (local_class("thick", "vg1 vg2").with(zone), "allowed-topologies"),
        (class("thick", LOCAL), "invalid-class"),
        (local_class("thick", "none"), "no-matching-pool"),
        (claim("a", "thick", 50).spec(lost), "source-rejected"),
    ] {
        assert_eq!(
            full([available("kept", 80, "n1"), obstacle]).ask("a", "n1 n2"),
            format!("ok {elsewhere}")
        );
    }
}

#[test]
fn a_claim_with_a_selector_holds_no_space_even_if_it_is_pinned() {
    let selecting = claim("a", "thick", 50).spec(json!({"selector": {}}));
    let mut world = World::new(two_nodes([selecting.pinned("n1")]));
    assert_eq!((world.filter("a", "n1"), world.held("vg1")), ("no-matching-volume".into(), vec![0]));
}

#[test]
fn a_plan_gives_a_volume_to_one_pod() {
    let world = full([available("kept", 80, "n2")]);
    let mut sketch =
        world.ledger.sketch(&["shop/a", "shop/b"].map(|it| DataSource::Claim(Id::of(it))), world.now);
    let placed = ["a", "b", "a"].map(|name| sketch.place(&pod(name), &names("n1 n2")));
    assert_eq!(placed, [Some(1), None, Some(1)]);
    assert_eq!(sketch.ledger().pool("vg2").unwrap().held, 0);
}

#[test]
fn a_claim_that_names_a_volume_takes_it_only_if_it_is_large_enough() {
    for (request, verdict) in [(80, "no-space"), (81, "ok")] {
        let naming = claim("named", "thick", request).spec(json!({"volumeName": volume_of("kept")}));
        let mut world = full([available("kept", 80, "n1"), naming.status(json!({"phase": "Pending"}))]);
        assert_eq!(world.ask("a", "n1"), verdict, "{request}");
    }
}

#[test]
fn a_claim_is_not_served_by_a_volume_that_an_earlier_one_may_take_in_a_tie() {
    let selecting = claim("b", "thick", 60).spec(json!({"selector": {"matchLabels": {"keep": "db"}}}));
    for (labelled, plain) in [("one", "two"), ("two", "one")] {
        for (plain_size, verdict) in [(80, "no-matching-volume"), (70, "ok")] {
            let mut world = full([selecting.clone()]);
            let mut volumes =
                [available(labelled, 80, "n1").labelled("keep", "db"), available(plain, plain_size, "n1")];
            volumes.sort_by_key(|volume| volume["metadata"]["name"].to_string());
            volumes.into_iter().for_each(|volume| world.apply(volume));
            assert_eq!(world.ask("a b", "n1"), verdict, "{labelled} beside {plain_size}Gi");
        }
    }
}
