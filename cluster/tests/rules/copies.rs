//! Clones, restores, and the snapshots that they come from.

use crate::drivers::{
    CSI, OPENEBS, TOPOLVM, capacity, lvm_node, lvm_volume, topolvm_node, topolvm_volume, world,
};
use crate::objects::*;
use crate::world::World;

const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";

fn clone_of_old(class: &str) -> Value {
    claim("copy", class, 20).spec(json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "old"}}))
}

fn restore(class: &str) -> Value {
    claim("copy", class, 20)
        .spec(json!({"dataSourceRef": {"kind": "VolumeSnapshot", "name": "backup", "namespace": ""}}))
}

/// The snapshot `backup` as Velero restores it: its content has a handle, and nothing names its source.
fn imported(driver: &str, handle: &str) -> [Value; 2] {
    [
        namespaced(SNAPSHOTS, "VolumeSnapshot", "backup")
            .spec(json!({"source": {"volumeSnapshotContentName": "c"}})),
        object(SNAPSHOTS, "VolumeSnapshotContent", "c")
            .spec(json!({"driver": driver, "source": {"snapshotHandle": handle}})),
    ]
}

fn old_claim(class: &str, driver: &str) -> [Value; 2] {
    [bound("old", class, 10).pinned("n1"), persistent_volume("old", driver, 10, "n1")]
}

fn thin_group(name: &str, node: &str, allocated: i64) -> Value {
    group(name, node, 100, 0).status(json!({"thinPools": [thin_pool("tp", allocated, 100 - allocated)]}))
}

fn thin_volume() -> Value {
    created(&volume_of("old"), "vg1", 10).spec(json!({"thin": {"poolName": "tp"}}))
}

fn deckhouse_snapshot() -> Value {
    object(DECKHOUSE, "LVMLogicalVolumeSnapshot", "s").spec(json!({"lvmLogicalVolumeName": volume_of("old")}))
}

/// The 10Gi volume of `old` is in `vg1/tp`, which the class `thin` lists after another pool of that node.
fn deckhouse(more: impl IntoIterator<Item = Value>) -> World {
    let pools = [thin_group("first", "n1", 0), thin_group("vg1", "n1", 10), thin_group("vg2", "n2", 0)];
    let rest = [local_class("thin", "first/tp vg1/tp vg2/tp"), thin_volume()];
    world(pools.into_iter().chain(rest).chain(old_claim("thin", LOCAL)).chain(more))
}

fn topolvm(more: impl IntoIterator<Item = Value>) -> World {
    let nodes = ["n1", "n2"].map(|name| topolvm_node(name, &[("00default", 100), ("hdd", 200)]));
    world(
        nodes.into_iter().chain([topolvm_volume("old", 10)]).chain(old_claim("topolvm", TOPOLVM)).chain(more),
    )
}

fn openebs(more: impl IntoIterator<Item = Value>) -> World {
    let rest = [
        lvm_node(&[("vg", 100, 90)]),
        lvm_node(&[("vg", 100, 100)]).with(json!({"metadata": {"name": "n2"}})),
        class("thin", OPENEBS).parameter("thinProvision", "yes"),
        lvm_volume("old", 10).spec(json!({"thinProvision": "yes"})),
    ];
    world(rest.into_iter().chain(old_claim("thin", OPENEBS)).chain(more))
}

fn unknown_driver(more: impl IntoIterator<Item = Value>) -> World {
    let on_n2 = json!({"nodeTopology": {"matchLabels": {"kubernetes.io/hostname": "n2"}}});
    let pools = [capacity("one", "csi", 90), capacity("two", "csi", 100).with(on_n2)];
    world(pools.into_iter().chain(old_claim("csi", CSI)).chain(more))
}

#[test]
fn a_clone_or_restore_goes_to_the_pool_of_its_source() {
    for claim in [clone_of_old("thin"), restore("thin")] {
        let made = deckhouse_snapshot().status(json!({"phase": "Created", "size": "10Gi"}));
        let mut world = deckhouse(imported(LOCAL, "s").into_iter().chain([made, claim.clone()]));
        assert_eq!(world.filter("copy", "n1 n2"), "ok source-elsewhere");
        assert_eq!(world.held("first/tp vg1/tp vg2/tp"), [0, 20, 0]);
        world.apply(claim.pinned("n1"));
        assert_eq!(world.held("first/tp vg1/tp vg2/tp"), [0, 20, 0]);
    }
}

#[test]
fn a_source_that_cannot_be_found_refuses_but_a_populator_does_not() {
    let mut world = deckhouse([restore("thin"), namespaced(SNAPSHOTS, "VolumeSnapshot", "another")]);
    assert_eq!(world.ask("copy", "n1"), "source-unknown");
    let [snapshot, content] = imported(LOCAL, "");
    [snapshot, content].into_iter().for_each(|object| world.apply(object));
    assert_eq!(world.ask("copy", "n1"), "source-unknown");
    world.apply(clone_of_old("thin").spec(json!({"dataSource": {"name": "absent"}})));
    assert_eq!(world.ask("copy", "n1"), "source-unknown");
    world.apply(clone_of_old("thin").spec(json!({"dataSource": {"kind": "VolumeImportSource"}})));
    assert_eq!(world.ask("copy", "n1 n2"), "ok ok");
}

#[test]
fn a_handle_is_traced_through_the_drivers_resources_and_is_no_obstacle_without_them() {
    let of_topolvm =
        topolvm_volume("snapshot", 10).spec(json!({"accessType": "ro"})).status(json!({"volumeID": "s"}));
    let openebs_handle = format!("{}@snapshot-1", volume_of("old"));
    for (mut world, driver, class, handle, resources) in [
        (deckhouse([deckhouse_snapshot()]), LOCAL, "thin", "s", vec![deckhouse_snapshot()]),
        (topolvm([of_topolvm.clone()]), TOPOLVM, "topolvm", "s", vec![of_topolvm]),
        (
            openebs([]),
            OPENEBS,
            "thin",
            &openebs_handle,
            vec![lvm_volume("old", 10), network_volume("old", OPENEBS, 10)],
        ),
    ] {
        imported(driver, handle).into_iter().chain([restore(class)]).for_each(|object| world.apply(object));
        assert_eq!(world.ask("copy", "n1 n2"), "ok source-elsewhere", "{driver}");
        resources.into_iter().for_each(|object| world.delete(object));
        assert_eq!(world.ask("copy", "n1 n2"), "ok ok", "{driver}");
    }
}

#[test]
fn an_unknown_driver_restores_anywhere_if_its_class_says_so_or_the_node_is_gone() {
    let annotated = |value| class("csi", CSI).annotated("headroom.dev/restores-anywhere", value);
    let mut world = unknown_driver([clone_of_old("csi")]);
    for (value, verdicts) in [("True", "ok ok"), ("maybe", "invalid-class"), ("false", "ok source-elsewhere")]
    {
        world.apply(annotated(value));
        assert_eq!(world.ask("copy", "n1 n2"), verdicts, "{value}");
    }
    world.delete(node("n1"));
    assert_eq!(world.ask("copy", "n2"), "ok");
}

#[test]
fn a_copy_that_the_driver_always_rejects_is_refused_with_the_reason_and_holds_nothing() {
    let thick_source = created(&volume_of("old"), "vg1", 10);
    let mut thick_source_unseen = deckhouse(old_claim("thick", LOCAL));
    thick_source_unseen.delete(thin_volume());
    let hdd = class("hdd", TOPOLVM).parameter("topolvm.io/device-class", "hdd");
    let [snapshot, content] = imported(CSI, "s");
    let large = snapshot.clone().status(json!({"restoreSize": "21Gi"}));
    for (mut world, claim, reason) in [
        (deckhouse([]), clone_of_old("thick"), "only into a Thin class"),
        (deckhouse(imported(LOCAL, "s")), restore("thick"), "only into a Thin class"),
        (deckhouse([thick_source]), clone_of_old("thin"), "not a thin volume"),
        (thick_source_unseen, clone_of_old("thin"), "not a thin volume"),
        (
            deckhouse([local_class("other", "first/tp")]),
            clone_of_old("other"),
            "does not list the source's volume group",
        ),
        (deckhouse([]), clone_of_old("thin").requesting("9Gi"), "smaller than its source's 10Gi"),
        (deckhouse([]), clone_of_old("thin").spec(json!({"volumeMode": "Block"})), "another volumeMode"),
        (deckhouse([snapshot, content.clone()]), restore("thin"), "another driver"),
        (topolvm([hdd]), clone_of_old("hdd"), "another device class"),
        (topolvm([]), clone_of_old("csi"), "another driver"),
        (openebs([]), clone_of_old("thin"), "makes no clones"),
        (openebs(imported(OPENEBS, "a@b")), restore("openebs"), "only into a thin class"),
        (unknown_driver([large, content]), restore("csi"), "smaller than its source's 21Gi"),
    ] {
        world.apply(claim.clone());
        assert_eq!(world.filter("copy", "n1 n2"), "source-rejected source-rejected", "{reason}");
        assert!(world.message("copy", "n1").contains(reason), "{}", world.message("copy", "n1"));
        world.apply(claim.pinned("n1"));
        assert_eq!(world.ledger.hold_views(9), [], "{reason}");
    }
}

#[test]
fn a_clone_keeps_its_pin_when_its_source_grows_past_it() {
    let mut world = deckhouse([clone_of_old("thin").pinned("n1")]);
    world.apply(bound("old", "thin", 30));
    world.apply(clone_of_old("thin").pinned("n1"));
    assert_eq!(world.held("vg1/tp"), [20 + 20]);
}

#[test]
fn a_deckhouse_snapshot_is_charged_from_when_it_appears_until_it_goes() {
    let made = deckhouse_snapshot().status(json!({"phase": "Created", "size": "10Gi"}));
    let mut world = deckhouse([]);
    for (step, available) in
        [(deckhouse_snapshot(), 80), (thin_group("vg1", "n1", 20), 80), (made.clone(), 80)]
    {
        world.apply(step);
        assert_eq!(world.available("vg1/tp"), available);
    }
    world.pass(100);
    world.delete(thin_volume());
    world.apply(made.clone());
    world.apply(thin_group("vg1", "n1", 10));
    let pool = world.ledger.pool("vg1/tp").unwrap();
    assert_eq!([pool.volumes, pool.unaccounted, pool.available], [10 * GI, 0, 90 * GI]);
    world.delete(made);
    world.apply(thin_group("vg1", "n1", 0));
    assert_eq!(world.available("vg1/tp"), 100);
}

#[test]
fn a_snapshot_that_is_seen_before_its_source_is_charged_with_it() {
    let mut world = World::new([thin_group("vg1", "n1", 0), deckhouse_snapshot()]);
    world.apply(thin_volume());
    assert_eq!(world.available("vg1/tp"), 80);
    for (phase, node, available) in [("Failed", "n1", 90), ("Pending", "n1", 80), ("Pending", "", 90)] {
        world.apply(deckhouse_snapshot().status(json!({"phase": phase, "nodeName": node})));
        assert_eq!(world.available("vg1/tp"), available, "{phase} on {node:?}");
    }
}

pub fn openebs_snapshot(size: Option<i64>) -> Value {
    namespaced("local.openebs.io/v1alpha1", "LVMSnapshot", "s")
        .spec(json!({"ownerNodeID": "n1", "volGroup": "vg", "snapSize": size.map(|size| (size * GI).to_string())}))
        .status(json!({"state": "Pending"}))
}

#[test]
fn an_openebs_snapshot_takes_its_size_unless_it_is_thin_or_can_never_be_made() {
    for (size, available) in [(Some(30), 60), (None, 90), (Some(91), 90)] {
        let mut world = openebs([]);
        world.apply(openebs_snapshot(size));
        assert_eq!(world.available("openebs:n1/vg"), available, "{size:?}");
    }
}

#[test]
fn a_clone_waits_until_its_source_is_seen_bound_with_any_driver() {
    for driver in crate::drivers::DRIVERS.iter().filter(|driver| driver.volume.is_none()) {
        let source = claim("old", driver.class, 10);
        let mut world = world([(driver.report)(100, 100), source, clone_of_old(driver.class)]);
        assert_eq!(world.ask("copy", "n1"), "source-unknown");
        old_claim(driver.class, driver.provisioner).into_iter().for_each(|object| world.apply(object));
        assert_eq!(world.ask("copy", "n1"), "ok");
    }
}

#[test]
fn a_clone_does_not_follow_the_resource_of_its_sources_failed_attempt() {
    let failed = topolvm_volume("old", 10).spec(json!({"nodeName": "n2"}));
    let mut world = topolvm([failed, clone_of_old("topolvm")]);
    assert_eq!(world.ask("copy", "n1 n2"), "ok source-elsewhere");
}
