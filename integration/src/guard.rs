//! Registering Headroom's guard with a control plane, as the chart does.

use anyhow::{Result, bail};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::objects::{self, GI, With};
use crate::scene::Scene;
use crate::service::Headroom;
use crate::wait::eventually;

#[doc(hidden)]
impl Scene<'_> {
    /// Has the API server ask about the scene's claims, and waits until it does. Returns the registration.
    pub async fn register_guard(&self, headroom: &Headroom, node: &str) -> Result<Value> {
        let webhook = json!({
            "name": "claims.headroom.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Ignore",
            "clientConfig": {
                "url": format!("{}/admission/claims", headroom.url()),
                "caBundle": openssl::base64::encode_block(headroom.authority.certificate_pem()?.as_bytes()),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
            "rules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["persistentvolumeclaims"],
                "operations": ["CREATE", "UPDATE"],
            }],
        });
        let registration =
            objects::object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", &self.name);
        let registration = self.cluster.create(&registration.with(json!({"webhooks": [webhook]}))).await?;
        self.cluster.create(&self.claim("too-large", 1_000_000 * GI)).await?;
        eventually("the API server asks the guard", async || match self.try_too_large_a_pin(node).await {
            Err(error) if error.to_string().contains("enough space") => Ok(()),
            other => bail!("{other:?}"),
        })
        .await?;
        Ok(registration)
    }

    /// A dry run, which only the guard refuses. Call [`Scene::register_guard`] first.
    pub async fn try_too_large_a_pin(&self, node: &str) -> Result<()> {
        let claims = self.cluster.api("v1", "PersistentVolumeClaim", Some(&self.name));
        let pin = Patch::Merge(objects::pinned_to(node));
        claims.patch("too-large", &PatchParams::default().dry_run(), &pin).await?;
        Ok(())
    }
}
