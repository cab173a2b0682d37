//! What the API server asks the guard, and what it must answer.

use anyhow::{Context, Result, ensure};
use headroom_integration::With;
use headroom_integration::objects::{pinned_to, uid_of};
use serde_json::{Value, json};

use crate::cluster::kinds::{add_managed_fields, stamp};

/// The AdmissionReview of kube-scheduler's pinning the claim to the node.
pub fn review_of_pin(mut claim: Value, node: &str) -> Value {
    stamp(&mut claim);
    claim["metadata"]["resourceVersion"] = "1".into();
    claim["status"] = json!({"phase": "Pending"});
    let mut pinned = claim.clone().with(pinned_to(node));
    add_managed_fields(&mut claim);
    add_managed_fields(&mut pinned);
    let kind = json!({"group": "", "version": "v1", "kind": "PersistentVolumeClaim"});
    let resource = json!({"group": "", "version": "v1", "resource": "persistentvolumeclaims"});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": uid_of(node),
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "name": claim["metadata"]["name"],
        "namespace": claim["metadata"]["namespace"],
        "operation": "UPDATE",
        "userInfo": {"username": "system:kube-scheduler", "groups": ["system:authenticated"]},
        "object": pinned,
        "oldObject": claim,
        "dryRun": false,
    }})
}

/// A warning would say that the claim's space was not checked.
pub fn check_allowed(reply: &[u8]) -> Result<()> {
    let review: Value = serde_json::from_slice(reply).context("not an AdmissionReview")?;
    let response = &review["response"];
    ensure!(response["allowed"] == true && response["warnings"].is_null(), "a pin that fits got {response}");
    Ok(())
}
