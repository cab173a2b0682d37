//! Objects with the bulk that real ones have, for measuring what it costs to read them.

use serde_json::{Value, json};

use crate::objects::{self, With};

/// A Node with the labels and status that a kubelet gives it, most of which Headroom must skip.
pub fn node(name: &str, zone: &str) -> Value {
    let image = |image| {
        let digest = format!("registry.example.com/apps/image-{image}@sha256:{image:064x}");
        json!({"names": [digest], "sizeBytes": 50_000_000 + image})
    };
    objects::node(name).with(json!({
        "metadata": {
            "labels": {
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "storage-large",
                "topology.kubernetes.io/zone": zone,
            },
            "annotations": {"node.alpha.kubernetes.io/ttl": "0"},
        },
        "status": {
            "addresses": [{"type": "Hostname", "address": name}],
            "images": (0..6).map(image).collect::<Vec<_>>(),
            "nodeInfo": {"bootID": objects::uid_of(name), "kubeletVersion": "v1.34.3", "operatingSystem": "linux"},
        },
    }))
}

/// A StatefulSet's pod, as kube-scheduler sends it.
pub fn pod(namespace: &str, name: &str, claims: &[&str]) -> Value {
    let variable = |index| json!({"name": format!("SETTING_{index}"), "value": "a value of usual length"});
    let resources = json!({"cpu": "500m", "memory": "1Gi"});
    objects::pod(namespace, name, claims).with(json!({
        "metadata": {"uid": objects::uid_of(&format!("pod {name}")), "labels": {"app": "headroom-bench"}},
        "spec": {
            "containers": [{
                "name": "main",
                "image": "registry.example.com/apps/database:1",
                "env": (0..16).map(variable).collect::<Vec<_>>(),
                "resources": {"requests": resources, "limits": resources},
            }],
            "schedulerName": "default-scheduler",
        },
        "status": {"phase": "Pending", "qosClass": "Guaranteed"},
    }))
}
