//! Giving the API server the CA, so that it can call the admission webhooks.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

pub const VALIDATING: &str = "ValidatingWebhookConfiguration";
pub const MUTATING: &str = "MutatingWebhookConfiguration";

/// Sets `caBundle` in each webhook of a configuration of this `kind`, and says whether it had to.
pub async fn publish_ca(
    client: Client,
    kind: &str,
    name: &str,
    ca_pem: &[u8],
    manager: &str,
) -> Result<bool> {
    let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind);
    let api = Api::<DynamicObject>::all_with(client, &ApiResource::from_gvk(&kind));
    let configuration = api.get(name).await?.data;
    let webhooks = configuration["webhooks"].as_array().context("it has no webhooks")?;

    let bundle = Value::from(openssl::base64::encode_block(ca_pem));
    let outdated = webhooks.iter().filter(|webhook| webhook["clientConfig"]["caBundle"] != bundle);
    let changes: Vec<Value> = outdated
        .map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}}))
        .collect();
    if changes.is_empty() {
        return Ok(false);
    }
    // This merges webhooks by name, and so leaves every other field to Helm.
    let patch = Patch::Strategic(json!({"webhooks": changes}));
    let params = PatchParams { field_manager: Some(manager.into()), ..Default::default() };
    api.patch(name, &params, &patch).await?;
    Ok(true)
}
