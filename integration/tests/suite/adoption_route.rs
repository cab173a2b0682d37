//! `/admission/pods` on the wire. `chart::adoption` has the real API server call it.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use crate::sample::{self, CLASS, NAMESPACE};

fn review(spec: Value) -> Value {
    let spec = json!({"schedulerName": "default-scheduler"}).with(spec);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review-1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "namespace": NAMESPACE,
        "operation": "CREATE",
        "object": {"metadata": {"generateName": "db-"}, "spec": spec},
    }})
}

fn mounting(claims: &[&str]) -> Value {
    json!({"volumes": objects::pod(NAMESPACE, "db", claims)["spec"]["volumes"]})
}

fn ephemeral(class: Value) -> Value {
    json!({"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": class}}}}]})
}

async fn is_adopted(headroom: &Headroom, review: &Value) -> Result<bool> {
    let response = headroom.call("/admission/pods", review).await?["response"].take();
    ensure!(response["allowed"] == true, "{response}");
    let Some(patch) = response["patch"].as_str() else { return Ok(false) };
    let patch: Value = serde_json::from_slice(&openssl::base64::decode_block(patch)?)?;
    ensure!(patch == json!([{"op": "add", "path": "/spec/schedulerName", "value": "storage"}]), "{patch}");
    Ok(true)
}

fn launch() -> Launch {
    let mut cluster = sample::with_claims(&[10], &[("data", 1), ("too-large", 11)]);
    cluster[0]["metadata"]["annotations"] = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let bound = sample::claim("bound", GI).with(objects::bound_to("pvc-uid-bound"));
    cluster.extend([objects::persistent_volume(&bound, objects::LOCAL_DRIVER, "n0"), bound]);
    cluster.extend([
        objects::class("nfs", "nfs.example.com", json!({})),
        objects::claim(NAMESPACE, "shared", "nfs", GI),
    ]);
    Headroom::on_snapshot(cluster)
}

#[tokio::test]
async fn only_a_new_pod_with_a_managed_claim_and_no_choice_of_its_own_is_adopted() -> Result<()> {
    let headroom = launch().config(json!({"adopt-pods-for": "storage"})).start().await?;
    for (spec, expected) in [
        (mounting(&["data"]), true),
        (mounting(&["too-large"]), true),
        (mounting(&["bound"]), true),
        (mounting(&["missing", "shared", "data"]), true),
        (ephemeral(json!(CLASS)), true),
        (ephemeral(Value::Null), true),
        (json!({}), false),
        (mounting(&["shared", "missing", "../odd"]), false),
        (ephemeral(json!("nfs")), false),
        (ephemeral(json!("")), false),
        (mounting(&["data"]).with(json!({"schedulerName": "volcano"})), false),
        (mounting(&["data"]).with(json!({"nodeName": "n0"})), false),
        (json!({"volumes": "unreadable"}), false),
    ] {
        assert_eq!(is_adopted(&headroom, &review(spec.clone())).await?, expected, "{spec}");
    }
    let update = review(mounting(&["data"])).with(json!({"request": {"operation": "UPDATE"}}));
    assert!(!is_adopted(&headroom, &update).await?);
    assert_eq!(headroom.cache().await?, "");
    Ok(())
}

#[tokio::test]
async fn none_is_adopted_unless_the_config_says_so_and_it_enforces() -> Result<()> {
    for config in [json!({}), json!({"adopt-pods-for": "storage", "mode": "observe"})] {
        let headroom = launch().config(config.clone()).start().await?;
        assert!(!is_adopted(&headroom, &review(mounting(&["data"]))).await?, "{config}");
    }
    Ok(())
}
