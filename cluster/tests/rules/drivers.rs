//! TopoLVM, OpenEBS LVM LocalPV and CSIStorageCapacity.

use headroom_ledger::facts::{Change, Fact};
use headroom_ledger::{Id, Settings};

use crate::objects::*;
use crate::world::World;

pub const TOPOLVM: &str = "topolvm.io";
pub const OPENEBS: &str = "local.csi.openebs.io";
pub const CSI: &str = "csi.example.com";
const OPENEBS_API: &str = "local.openebs.io/v1alpha1";
pub const CSI_POOL: &str = "capacity:csi/kubernetes.io/hostname=n1";

pub fn topolvm_node(name: &str, classes: &[(&str, i64)]) -> Value {
    classes.iter().fold(node(name), |node, (class, free)| {
        node.annotated(&format!("capacity.topolvm.io/{class}"), &(free * GI).to_string())
    })
}

pub fn topolvm_volume(claim: &str, size: i64) -> Value {
    object("topolvm.io/v1", "LogicalVolume", &volume_of(claim))
        .spec(json!({"name": volume_of(claim), "nodeName": "n1", "size": gi(size)}))
        .status(json!({"volumeID": "id", "currentSize": gi(size)}))
}

/// Each group is a name, a size and its free space.
pub fn lvm_node(groups: &[(&str, i64, i64)]) -> Value {
    let groups =
        groups.iter().map(|(name, size, free)| json!({"name": name, "size": gi(*size), "free": free * GI}));
    namespaced(OPENEBS_API, "LVMNode", "n1").with(json!({"volumeGroups": groups.collect::<Value>()}))
}

pub fn lvm_volume(claim: &str, size: i64) -> Value {
    namespaced(OPENEBS_API, "LVMVolume", &volume_of(claim))
        .spec(json!({"ownerNodeID": "n1", "volGroup": "vg", "capacity": (size * GI).to_string()}))
        .status(json!({"state": "Ready"}))
}

pub fn capacity(name: &str, class: &str, free: i64) -> Value {
    let topology = json!({"matchLabels": {"kubernetes.io/hostname": "n1"}});
    namespaced(STORAGE, "CSIStorageCapacity", name)
        .with(json!({"storageClassName": class, "nodeTopology": topology, "capacity": gi(free)}))
}

pub fn csi_driver(publishes: bool) -> Value {
    object(STORAGE, "CSIDriver", CSI).spec(json!({"storageCapacity": publishes}))
}

pub fn world(more: impl IntoIterator<Item = Value>) -> World {
    let classes = [class("topolvm", TOPOLVM), class("openebs", OPENEBS), class("csi", CSI), csi_driver(true)];
    World::configured(
        &[LOCAL, TOPOLVM, OPENEBS, CSI],
        Settings::default(),
        two_nodes(classes.into_iter().chain(more)),
    )
}

/// One driver with one pool on `n1`.
pub struct Driver {
    pub class: &'static str,
    pub provisioner: &'static str,
    pub pool: &'static str,
    pub report: fn(i64, i64) -> Value,
    pub volume: Option<fn(&str, i64) -> Value>,
}

pub const DRIVERS: [Driver; 3] = [
    Driver {
        class: "topolvm",
        provisioner: TOPOLVM,
        pool: "topolvm.io:n1/ssd",
        report: |_, free| topolvm_node("n1", &[("ssd", free), ("00default", free)]),
        volume: Some(topolvm_volume),
    },
    Driver {
        class: "openebs",
        provisioner: OPENEBS,
        pool: "openebs:n1/vg",
        report: |size, free| lvm_node(&[("vg", size, free)]),
        volume: Some(lvm_volume),
    },
    Driver {
        class: "csi",
        provisioner: CSI,
        pool: CSI_POOL,
        report: |_, free| capacity("c", "csi", free),
        volume: None,
    },
];

impl Driver {
    fn provision(&self, world: &mut World, name: &str, size: i64) {
        world.apply(claim(name, self.class, size).pinned("n1"));
        self.volume.into_iter().for_each(|volume| world.apply(volume(name, size)));
        world.apply(persistent_volume(name, self.provisioner, size, "n1"));
        world.apply(bound(name, self.class, size).pinned("n1"));
    }
}

#[test]
fn a_burst_with_late_reports_places_what_fits_and_loses_nothing() {
    for driver in DRIVERS {
        let mut world = world([(driver.report)(10, 10)]);
        let mut placed = Vec::new();
        for name in ["a", "b", "c", "d", "e"] {
            world.apply(claim(name, driver.class, 3));
            if world.filter(name, "n1") == "ok" {
                driver.provision(&mut world, name, 3);
                placed.push(name);
            }
            world.pass(1);
        }
        assert_eq!(placed, ["a", "b", "c"], "{}", driver.class);
        world.pass(5);
        for free in [7, 4, 1] {
            world.apply((driver.report)(10, free));
            assert_eq!(world.available(driver.pool), 1, "{} at {free}", driver.class);
        }
        world.pass(600);
        assert_eq!(world.available(driver.pool), 1, "{}", driver.class);

        world.delete(claim("a", driver.class, 3));
        driver.volume.into_iter().for_each(|volume| world.delete(volume("a", 3)));
        world.delete(network_volume("a", driver.provisioner, 3));
        assert_eq!(world.available(driver.pool), 1, "{}", driver.class);
        world.apply((driver.report)(10, 4));
        assert_eq!(
            (world.available(driver.pool), world.ask("d", "n1")),
            (4, "ok".into()),
            "{}",
            driver.class
        );
    }
}

#[test]
fn a_report_ahead_of_its_volume_is_not_charged_twice() {
    for driver in DRIVERS {
        let mut world = world([(driver.report)(10, 10), claim("a", driver.class, 3).pinned("n1")]);
        world.apply((driver.report)(10, 7));
        driver.provision(&mut world, "a", 3);
        assert_eq!(world.available(driver.pool), 7, "{}", driver.class);
    }
}

#[test]
fn every_driver_sums_a_pods_claims() {
    for driver in DRIVERS {
        let mut world =
            world([(driver.report)(100, 100), claim("a", driver.class, 70), claim("b", driver.class, 50)]);
        assert_eq!([world.filter("a b", "n1"), world.ask("a", "n1 n2")], ["no-space", "ok no-matching-pool"]);
        assert_eq!(world.ledger.hold_views(9), []);
    }
}

#[test]
fn a_pod_that_mixes_drivers_is_held_all_or_nothing() {
    let objects = DRIVERS.iter().flat_map(|it| [(it.report)(10, 10), claim(it.class, it.class, 10)]);
    let mut world = world(objects.chain([claim("local", "thick", 101)]));
    let pools = DRIVERS.map(|driver| driver.pool).join(" ");
    assert_eq!(
        (world.filter("topolvm openebs csi local", "n1"), world.held(&pools)),
        ("no-space".into(), vec![0; 3])
    );
    world.apply(claim("local", "thick", 100));
    assert_eq!(
        (world.filter("topolvm openebs csi local", "n1"), world.held(&pools)),
        ("ok".into(), vec![10; 3])
    );
}

#[test]
fn a_driver_that_is_not_listed_is_left_alone() {
    assert_eq!(World::new([class("topolvm", TOPOLVM), claim("a", "topolvm", 1)]).ask("a", "n1"), "unmanaged");
}

#[test]
fn sizes_are_rounded_as_each_driver_does() {
    for (driver, filesystem, mode, request, taken) in [
        (0, "ext4", "Filesystem", "1Mi", 32 * MI),
        (0, "btrfs", "Filesystem", "1Mi", 200 * MI),
        (0, "xfs", "Filesystem", "1Mi", 300 * MI),
        (0, "xfs", "Block", "1Mi", 8 * MI),
        (0, "", "Filesystem", "1", 4 * MI),
        (0, "", "Filesystem", "0", GI),
        (1, "", "Filesystem", "1025Mi", 2 * GI),
        (1, "", "Filesystem", "1Gi", GI),
        (1, "", "Filesystem", "5Mi", 8 * MI),
        (2, "", "Filesystem", "1000", 1000),
    ] {
        let driver = &DRIVERS[driver];
        let mut world = world([
            (driver.report)(10, 10),
            class(driver.class, driver.provisioner).parameter("csi.storage.k8s.io/fstype", filesystem),
            claim("a", driver.class, 0).requesting(request).spec(json!({"volumeMode": mode})),
        ]);
        world.filter("a", "n1");
        assert_eq!(world.ledger.pool(driver.pool).unwrap().held, taken, "{} {request}", driver.class);
    }
}

fn device_class(name: &str) -> Value {
    class(name, TOPOLVM).parameter("topolvm.io/device-class", name)
}

#[test]
fn the_default_device_class_and_its_twin_are_one_pool() {
    let mut world = world([
        topolvm_node("n1", &[("00default", 10), ("ssd", 10), ("hdd", 20)]),
        topolvm_node("n2", &[("00default", 20), ("ssd", 10), ("hdd", 20)]),
        device_class("ssd"),
        claim("default", "topolvm", 6),
        claim("named", "ssd", 6),
    ]);
    assert_eq!(world.filter("default named", "n1 n2"), "no-space ok");
    assert_eq!(world.held("topolvm.io:n2/ssd topolvm.io:n2/hdd"), [6, 6]);
}

#[test]
fn device_classes_that_tie_are_both_charged_until_a_report_tells_them_apart() {
    let mut world = world([topolvm_node("n1", &[("00default", 10), ("ssd", 10), ("hdd", 10)])]);
    let left = |world: &World| ["topolvm.io:n1/ssd", "topolvm.io:n1/hdd"].map(|pool| world.available(pool));
    DRIVERS[0].provision(&mut world, "a", 3);
    assert_eq!(left(&world), [7, 7]);
    world.apply(topolvm_node("n1", &[("00default", 7), ("ssd", 7), ("hdd", 10)]));
    assert_eq!(left(&world), [7, 10]);
}

#[test]
fn legacy_topolvm_uses_its_own_domain() {
    let legacy = "topolvm.cybozu.com";
    let objects = [
        node("n1").annotated("capacity.topolvm.cybozu.com/ssd", &GI.to_string()),
        class("ssd", legacy).parameter("topolvm.cybozu.com/device-class", "ssd"),
        claim("a", "ssd", 1),
    ];
    let mut world = World::configured(&[legacy], Settings::default(), objects);
    assert_eq!(world.ask("a", "n1"), "ok");
    world.apply(
        topolvm_volume("b", 1)
            .with(json!({"apiVersion": "topolvm.cybozu.com/v1", "spec": {"deviceClass": "ssd"}})),
    );
    assert_eq!(world.ask("a", "n1"), "no-space");
}

#[test]
fn a_volume_that_failed_for_good_takes_nothing() {
    let world = world([
        (DRIVERS[0].report)(10, 10),
        (DRIVERS[1].report)(10, 10),
        topolvm_volume("a", 3).status(json!({"volumeID": "", "code": 8})),
        lvm_volume("b", 3).status(json!({"state": "Failed"})),
    ]);
    assert_eq!([world.available(DRIVERS[0].pool), world.available(DRIVERS[1].pool)], [10, 10]);
}

#[test]
fn an_openebs_volume_that_is_being_deleted_is_charged_once() {
    assert_eq!(
        world([lvm_node(&[("vg", 10, 7)]), lvm_volume("a", 3).deleting()]).available("openebs:n1/vg"),
        7
    );
}

#[test]
fn openebs_takes_the_matching_group_with_the_least_space_that_fits() {
    for (parameters, size, held) in [
        (json!({}), 5, [0, 0, 5]),
        (json!({"vgpattern": "vg"}), 5, [5, 0, 0]),
        (json!({"VGPattern": "g"}), 11, [0, 11, 0]),
        (json!({"vgpattern": "data", "volgroup": "vg"}), 5, [5, 0, 0]),
        (json!({"volgroup": "vg"}), 11, [0, 0, 0]),
        (json!({}), 51, [0, 0, 0]),
    ] {
        let mut world = world([
            lvm_node(&[("vg", 10, 10), ("vg-big", 50, 50), ("data", 50, 6)]),
            class("openebs", OPENEBS).with(json!({"parameters": parameters})),
            claim("a", "openebs", size),
        ]);
        assert_eq!(world.filter("a", "n1"), if held == [0; 3] { "no-space" } else { "ok" });
        assert_eq!(world.held("openebs:n1/vg openebs:n1/vg-big openebs:n1/data"), held, "{parameters}");
    }
}

#[test]
fn openebs_does_not_blame_offers_for_a_pod_that_never_fits() {
    let claims = [("a", 70), ("b", 50), ("rival", 15)].map(|(name, size)| claim(name, "openebs", size));
    let mut world = world(claims.into_iter().chain([lvm_node(&[("vg", 100, 100), ("small", 10, 10)])]));
    assert_eq!([world.filter("rival", "n1"), world.filter("a b", "n1")], ["ok", "no-space"]);
}

#[test]
fn capacity_applies_only_while_the_driver_publishes_it() {
    let mut world = world([capacity("c", "csi", 1), claim("a", "csi", 5)]);
    assert_eq!(world.ask("a", "n1"), "no-space");
    world.apply(csi_driver(false));
    assert_eq!(world.ask("a", "n1 n2"), "ok ok");
    world.apply(csi_driver(true));
    world.apply(class("csi", CSI).with(json!({"volumeBindingMode": "Immediate"})));
    assert_eq!(world.ask("a", "n1 n2"), "ok ok");
}

#[test]
fn each_claim_is_held_to_the_maximum_and_their_sum_to_the_capacity() {
    let claims = [("a", 4), ("b", 4), ("c", 4), ("big", 5)].map(|(name, size)| claim(name, "csi", size));
    let mut world =
        world(claims.into_iter().chain([capacity("c", "csi", 10).with(json!({"maximumVolumeSize": "4Gi"}))]));
    assert_eq!(
        ["a b", "a b c", "big"].map(|pod| world.ask(pod, "n1")),
        ["ok", "no-space", "volume-too-large"]
    );
}

#[test]
fn an_absent_topology_matches_no_node_and_an_empty_one_is_shared_by_all() {
    let nowhere = capacity("c", "csi", 10).with(json!({"nodeTopology": null}));
    let mut world = world([nowhere.clone(), claim("a", "csi", 6), claim("b", "csi", 6)]);
    assert_eq!(world.ask("a", "n1"), "no-matching-pool");
    world.apply(nowhere.with(json!({"nodeTopology": {}})));
    assert_eq!((world.filter("a", "n1 n2"), world.held("capacity:csi/")), ("ok ok".into(), vec![6]));
    world.apply(claim("a", "csi", 6).pinned("n1"));
    assert_eq!(world.ask("b", "n2"), "no-space");
}

#[test]
fn a_capacity_follows_the_labels_of_nodes_and_leaves_one_that_is_supposed_gone() {
    let mut zonal = capacity("c", "csi", 10);
    zonal["nodeTopology"]["matchLabels"] = json!({"zone": "east"});
    let mut world = world([zonal, claim("a", "csi", 5)]);
    let fitting =
        |world: &mut World| world.ask("a", "n1 n2").split(' ').map(|it| it == "ok").collect::<Vec<_>>();
    world.apply(node("n2").labelled("zone", "east"));
    assert_eq!(fitting(&mut world), [false, true]);
    world.apply(node("n1").labelled("zone", "east"));
    world.apply(node("n2").labelled("zone", "west"));
    assert_eq!(fitting(&mut world), [true, false]);

    let mut sketch = world.ledger.sketch(&[], world.now);
    sketch.suppose(Change { id: Id::of("n1"), version: 0, fact: Fact::Node(None) });
    assert!(sketch.ledger().pool("capacity:csi/zone=east").unwrap().nodes.is_empty());
}

#[test]
fn a_pin_leaves_a_shared_pool_with_its_node_in_a_sketch_as_in_the_ledger() {
    let mut everywhere = capacity("c", "csi", 10);
    everywhere["nodeTopology"] = json!({});
    let mut world = world([everywhere, claim("a", "csi", 6).pinned("n1")]);
    let mut sketch = world.ledger.sketch(&[], world.now);
    let held = |sketch: &headroom_ledger::Sketch| sketch.ledger().pool("capacity:csi/").unwrap().held;
    assert_eq!(held(&sketch), 6 * GI);

    sketch.suppose(Change { id: Id::of("n1"), version: 0, fact: Fact::Node(None) });
    world.delete(node("n1"));
    assert_eq!((held(&sketch), world.held("capacity:csi/")), (0, vec![0]));
}

#[test]
fn duplicate_capacities_are_never_added_up() {
    let mut world =
        world([capacity("c", "csi", 10), capacity("d", "csi", 10), claim("a", "csi", 3).pinned("n1")]);
    assert_eq!(world.available(CSI_POOL), 7);
    world.delete(capacity("d", "csi", 10));
    assert_eq!(world.available(CSI_POOL), 7);
}

#[test]
fn classes_that_declare_one_pool_draw_on_the_same_bytes() {
    for (pool, verdict) in [("", "ok"), ("vg", "no-space")] {
        let classes = ["csi", "xfs"].map(|name| class(name, CSI).annotated("headroom.dev/shared-pool", pool));
        let more =
            [capacity("c", "csi", 10), capacity("x", "xfs", 10), claim("a", "csi", 6), claim("b", "xfs", 6)];
        let mut world = world(classes.into_iter().chain(more));
        assert_eq!(world.ask("a b", "n1"), verdict);
        DRIVERS[2].provision(&mut world, "a", 6);
        assert_eq!(world.ask("b", "n1"), verdict);
    }
}

#[test]
fn a_pin_keeps_its_bytes_from_the_other_class_while_its_own_report_is_gone() {
    let classes = ["csi", "xfs"].map(|name| class(name, CSI).annotated("headroom.dev/shared-pool", "vg"));
    let claims = [claim("a", "csi", 6).pinned("n1"), claim("b", "xfs", 6)];
    let mut world =
        world(classes.into_iter().chain([capacity("c", "csi", 10), capacity("x", "xfs", 10)]).chain(claims));
    world.delete(capacity("c", "csi", 10));
    assert_eq!(world.ask("b", "n1"), "no-space");
}

#[test]
fn an_offer_keeps_its_bytes_while_the_reports_of_both_classes_are_made_again() {
    let classes = ["csi", "xfs"].map(|name| class(name, CSI).annotated("headroom.dev/shared-pool", "vg"));
    let more = [capacity("c", "csi", 10), claim("a", "csi", 6), claim("b", "xfs", 6)];
    let mut world = world(classes.into_iter().chain(more));
    assert_eq!(world.filter("a", "n1"), "ok");
    world.delete(capacity("c", "csi", 10));
    world.apply(capacity("x", "xfs", 10));
    assert_eq!(world.ask("b", "n1"), "space-offered");
}

#[test]
fn classes_that_share_a_pool_each_keep_their_own_maximum() {
    let classes = ["csi", "xfs"].map(|name| class(name, CSI).annotated("headroom.dev/shared-pool", "vg"));
    let limited = capacity("x", "xfs", 20).with(json!({"maximumVolumeSize": "6Gi"}));
    let claims = [("a", "csi"), ("b", "csi"), ("x", "xfs")].map(|(name, class)| claim(name, class, 12));
    let mut world = world(classes.into_iter().chain([capacity("c", "csi", 30), limited]).chain(claims));
    assert_eq!(["a", "x"].map(|pod| world.ask(pod, "n1")), ["ok", "volume-too-large"]);
    let classes = world.ledger.sketch(&[], world.now).classes();
    let largest = |name| classes.iter().find(|class| &*class.name == name).unwrap().largest_claim;
    assert_eq!(["csi", "xfs"].map(largest), [Some(20 << 30), Some(6 << 30)]);
    assert_eq!([world.filter("a", "n1"), world.ask("b", "n1")], ["ok", "space-offered"]);
}

#[test]
fn a_malformed_annotation_or_parameter_fails_only_what_it_concerns() {
    let mut world = world([
        topolvm_node("n1", &[("hdd", 10)]).annotated("capacity.topolvm.io/ssd", "plenty"),
        topolvm_node("n2", &[("ssd", 10)]),
        device_class("ssd"),
        device_class("hdd"),
        class("pattern", OPENEBS).parameter("vgpattern", "("),
        class("strategy", TOPOLVM).annotated("headroom.dev/strategy", "fastest"),
    ]);
    ["ssd", "hdd", "pattern", "strategy"].into_iter().for_each(|name| world.apply(claim(name, name, 1)));
    assert_eq!([world.ask("ssd", "n1 n2"), world.ask("hdd", "n1")], ["pool-unreadable ok", "ok"]);
    for (claim, names) in
        [("ssd", "capacity.topolvm.io/ssd"), ("pattern", "vgpattern"), ("strategy", "fastest")]
    {
        assert!(world.message(claim, "n1").contains(names), "{claim}");
    }
}
