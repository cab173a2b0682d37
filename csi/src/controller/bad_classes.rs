//! Telling a claim that its class has a bad parameter.
//!
//! The extender refuses every node to such a claim's pod. So the claim is never pinned, the provisioner never calls,
//! and without this the claim's only event would say that it waits for a consumer.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use headroom_cluster::csi_class::{DRIVER, Parameters};
use k8s_openapi::api::core::v1::{Event, EventSource, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Resource, ResourceExt};
use slog::{Logger, warn};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::cluster::{Cluster, in_time};
use crate::plan::marks::id_for;

/// Events expire after an hour, so the claims are gone over again.
const ROUND: Duration = Duration::from_secs(20 * 60);
const RETRY_PAUSE: Duration = Duration::from_secs(30);

/// What is wrong with each class, by its name.
type Faults = BTreeMap<String, String>;

/// Runs for ever. Claims are watched only while some class is bad.
pub async fn report(cluster: Cluster, log: Logger) {
    let (classes, writer) = reflector::store();
    let mut changes =
        pin!(watcher(cluster.api::<StorageClass>(), watcher::Config::default()).reflect(writer));
    let mut faults = Faults::new();
    loop {
        let changed = async {
            loop {
                if let Some(Err(error)) = changes.next().await {
                    warn!(log, "cannot watch StorageClasses"; "error" => %error);
                    sleep(RETRY_PAUSE).await;
                }
                let now: Faults = classes.state().iter().filter_map(|class| fault_of(class)).collect();
                if now != faults {
                    return now;
                }
            }
        };
        faults = tokio::select! {
            now = changed => now,
            () = keep_telling(&cluster, &faults, &log), if !faults.is_empty() => continue,
        };
    }
}

/// The provisioner itself reports on the claims of an `Immediate` class.
fn fault_of(class: &StorageClass) -> Option<(String, String)> {
    if class.provisioner != DRIVER || class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer") {
        return None;
    }
    let entries = class.parameters.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
    let error = Parameters::parse(entries).err()?;
    Some((class.name_any(), format!("StorageClass {}: {error}", class.name_any())))
}

async fn keep_telling(cluster: &Cluster, faults: &Faults, log: &Logger) {
    loop {
        let claims =
            watcher(cluster.api::<PersistentVolumeClaim>(), watcher::Config::default()).applied_objects();
        let round = claims.try_for_each(|claim| async move {
            tell(cluster, faults, &claim, log).await;
            Ok(())
        });
        if let Ok(Err(error)) = timeout(ROUND, round).await {
            warn!(log, "cannot watch PersistentVolumeClaims"; "error" => %error);
            sleep(RETRY_PAUSE).await;
        }
    }
}

async fn tell(cluster: &Cluster, faults: &Faults, claim: &PersistentVolumeClaim, log: &Logger) {
    let unbound =
        claim.spec.as_ref().filter(|spec| spec.volume_name.as_deref().unwrap_or_default().is_empty());
    let Some(message) = unbound.and_then(|spec| faults.get(spec.storage_class_name.as_ref()?)) else {
        return;
    };
    // Every replica gives it the same name, so it is told once.
    let name = id_for("class-", &format!("{} {message}", claim.uid().unwrap_or_default()));
    let now = Some(Time(jiff::Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: claim.object_ref(&()),
        type_: Some("Warning".into()),
        reason: Some("ProvisioningFailed".into()),
        message: Some(message.clone()),
        source: Some(EventSource { component: Some(DRIVER.into()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    let events = Api::namespaced(cluster.client.clone(), &claim.namespace().unwrap_or_default());
    if let Err(failure) = in_time(events.create(&PostParams::default(), &event)).await
        && failure.code != Code::Aborted
    {
        warn!(log, "cannot write an event"; "claim" => claim.name_any(), "error" => %failure);
    }
}
