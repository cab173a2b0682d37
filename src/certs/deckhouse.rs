//! Giving Deckhouse the CA, which does not exist yet when Helm renders a first install.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};
use serde_json::Value;

/// Sets `caBundle` in each webhook of a KubeSchedulerWebhookConfiguration, and says whether it had to.
/// Deckhouse restarts kube-scheduler on a change, so an equal value is not written.
pub async fn publish_ca(client: Client, name: &str, ca_pem: &[u8], field_manager: &str) -> Result<bool> {
    let kind = GroupVersionKind::gvk("deckhouse.io", "v1alpha1", "KubeSchedulerWebhookConfiguration");
    let api = Api::<DynamicObject>::all_with(client, &ApiResource::from_gvk(&kind));
    let params = PostParams { field_manager: Some(field_manager.into()), ..Default::default() };
    let mut object = api.get(name).await?;

    let bundle = Value::from(openssl::base64::encode_block(ca_pem));
    let webhooks =
        object.data.get_mut("webhooks").and_then(Value::as_array_mut).context("it has no webhooks")?;
    let mut changed = false;
    for webhook in webhooks {
        let client_config = webhook.get_mut("clientConfig").and_then(Value::as_object_mut);
        let client_config = client_config.context("a webhook has no clientConfig")?;
        changed |= client_config.insert("caBundle".into(), bundle.clone()).as_ref() != Some(&bundle);
    }
    if changed {
        object = api.replace(name, &params, &object).await?;
    }

    // The list is atomic, so that write took all of it from Helm, whose next server-side apply would
    // fail with a conflict. Give the ownership up.
    let owners = object.metadata.managed_fields.get_or_insert_default();
    if let Some(ours) = owners.iter().position(|owner| owner.manager.as_deref() == Some(field_manager)) {
        owners.remove(ours);
        api.replace(name, &params, &object).await?;
    }
    Ok(changed)
}
