//! What `headroom snapshot` keeps of an object: all that is read, as it was written, and nothing else.

use headroom_cluster::csi_class::DRIVER;
use headroom_cluster::inquiry::excerpt;

use crate::drivers::{CSI, OPENEBS, TOPOLVM, capacity};
use crate::objects::*;
use crate::parsers::{cluster, drivers};
use crate::world::snapshot;

fn excerpts(objects: Vec<Value>) -> Vec<Value> {
    let kinds = drivers().kinds();
    let mut excerpts = Vec::new();
    for object in snapshot(objects).objects {
        let kind = kinds.iter().find(|kind| object.is(kind)).unwrap();
        excerpts.extend(excerpt(kind, &object).unwrap());
    }
    excerpts
}

/// Objects with each label, annotation and parameter that is read, and with no other field.
fn objects_with_keys() -> Vec<Value> {
    let labelled = json!({"matchLabels": {"any": "label"}});
    vec![
        node("n")
            .labelled("any", "label")
            .annotated("capacity.topolvm.io/ssd", "1")
            .annotated("capacity.topolvm.cybozu.com/ssd", "1"),
        claim("a", "", 1)
            .pinned("n")
            .annotated("volume.beta.kubernetes.io/storage-class", "c")
            .annotated("volume.kubernetes.io/storage-provisioner", LOCAL)
            .annotated("volume.beta.kubernetes.io/storage-provisioner", LOCAL),
        pod_object("p", "a").annotated("scheduler.deckhouse.io/extra-pvcs", "b"),
        local_class("local", "vg/tp")
            .parameter("local.csi.storage.deckhouse.io/lvm-thick-contiguous", "true")
            .annotated("headroom.dev/strategy", "pack")
            .annotated("headroom.dev/spare", "1Gi")
            .annotated("storageclass.kubernetes.io/is-default-class", "true")
            .annotated("storageclass.beta.kubernetes.io/is-default-class", "true"),
        class("topolvm", TOPOLVM)
            .parameter("topolvm.io/device-class", "ssd")
            .parameter("topolvm.cybozu.com/device-class", "ssd")
            .parameter("csi.storage.k8s.io/fstype", "xfs")
            .annotated("headroom.dev/space-factor", "2"),
        network_volume("a", LOCAL, 1)
            .labelled("any", "label")
            .annotated("volume.beta.kubernetes.io/storage-class", "c"),
        group("labelled", "n", 1, 1).labelled("any", "label"),
        class("own", DRIVER).parameter("groups", "any=label").parameter("thinPool", "tp"),
        class("openebs", OPENEBS)
            .parameter("VolGroup", "vg")
            .parameter("vgpattern", "v")
            .parameter("thinProvision", "yes"),
        class("csi", CSI)
            .annotated("headroom.dev/shared-pool", "main")
            .annotated("headroom.dev/restores-anywhere", "true"),
        capacity("c", "csi", 9)
            .labelled("csi.storage.k8s.io/drivername", CSI)
            .with(json!({"nodeTopology": labelled})),
    ]
}

#[test]
fn what_is_read_is_kept_as_it_was_written() {
    let mut objects = objects_with_keys();
    objects.push(group("full", "n", 1, 1).status(json!({"vgSize": "1.5G", "vgFree": 0})));
    objects.push(group("unreadable", "n", 1, 1).status(json!({"vgFree": "plenty"})));
    assert_eq!(excerpts(objects.clone()), objects);
}

#[test]
fn the_excerpts_of_a_cluster_give_the_same_facts() {
    let facts = |objects: Vec<Value>| {
        let mut facts = Vec::new();
        let unreadable = snapshot(objects).translate(&drivers(), |change| facts.push(format!("{change:?}")));
        assert_eq!(unreadable, []);
        facts
    };
    assert_eq!(facts(excerpts(cluster())), facts(cluster()));
}

/// Adds a field to every JSON object within `value`, but for the maps of labels that selectors may test.
fn plant_secrets(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(plant_secrets),
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut() {
                if key != "labels" && key != "matchLabels" {
                    plant_secrets(field);
                }
            }
            fields.insert("password".into(), "HUNTER2".into());
        }
        _ => {}
    }
}

#[test]
fn nothing_else_is_kept() {
    let objects = [cluster(), objects_with_keys()].concat();
    let mut with_secrets = objects.clone();
    for object in &mut with_secrets {
        *object = object.take().annotated("note", "HUNTER2");
        if !["Node", "PersistentVolume", "LVMVolumeGroup"].iter().any(|kind| object["kind"] == *kind) {
            *object = object.take().labelled("team", "HUNTER2");
        }
        plant_secrets(object);
    }
    // Headroom's own driver refuses a class with a parameter that it does not know, so that one's name is read.
    let with_its_name = |object: Value| {
        if object["provisioner"] == DRIVER { object.parameter("password", "") } else { object }
    };
    assert_eq!(excerpts(with_secrets), Vec::from_iter(excerpts(objects).into_iter().map(with_its_name)));
}
