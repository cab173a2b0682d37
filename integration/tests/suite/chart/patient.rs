//! A release on a control plane of its own, whose API server reaches the pods, for `headroom doctor` to examine.

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::kubelet::Pod;
use super::release::Release;
use super::service_proxy::ServiceProxy;
use super::tunnel::publish_replica;
use crate::commands::run;

pub struct Patient<'plane> {
    pub release: Release<'plane>,
    /// Carries the webhooks' calls.
    pub proxy: ServiceProxy,
}

impl<'plane> Patient<'plane> {
    pub async fn prepare(scene: &Scene<'plane>) -> Result<Self> {
        Ok(Self { release: Release::prepare(scene).await?, proxy: ServiceProxy::start().await? })
    }

    /// Installs or upgrades, and starts a replica. Returns it with its API port.
    pub async fn deploy(&self, values: Value) -> Result<(Pod, u16)> {
        self.release.deploy(values.with(json!({"guard": {"port": self.proxy.port}}))).await?;
        let (replica, port) = self.release.start_replica().await?;
        publish_replica(&self.release, &replica).await?;
        Ok((replica, port))
    }

    /// Lets the API server call the webhooks.
    pub async fn connect_webhooks(&self, replica: &Pod) -> Result<()> {
        self.proxy.stand_in_for(&self.release).await?;
        self.proxy.lead_to(replica.port("admission")?);
        Ok(())
    }

    /// The exit code, and what it printed.
    pub async fn doctor(&self, flags: &str) -> Result<(i32, String)> {
        let words = format!("doctor --kubeconfig {} {flags}", self.release.plane.kubeconfig().display());
        let output = run(headroom_command()?, &words).await?;
        let code = output.status.code().context("a signal ended it")?;
        Ok((code, String::from_utf8([output.stdout, output.stderr].concat())?))
    }

    /// Waits until each `(CHECK, TEXT)` fails, with that text in its message or its cure. No other check may fail.
    pub async fn until_failing(&self, flags: &str, expected: &[(&str, &str)]) -> Result<Value> {
        eventually(&format!("just these fail: {expected:?}"), async || {
            let (code, printed) = self.doctor(&format!("-o json {flags}")).await?;
            let report: Value = serde_json::from_str(&printed).with_context(|| printed.clone())?;
            let failed = || items(&report["checks"]).filter(|check| check["status"] == "failed");
            for (name, words) in expected {
                ensure!(
                    failed().any(|it| it["name"] == *name && it.to_string().contains(words)),
                    "{printed}"
                );
            }
            for check in failed() {
                ensure!(expected.iter().any(|(name, _)| check["name"] == *name), "{printed}");
                ensure!(!text(&check["cure"]).is_empty(), "{check} has no cure");
            }
            ensure!(code == i32::from(!expected.is_empty()), "exit code {code}: {printed}");
            Ok(report)
        })
        .await
    }
}
