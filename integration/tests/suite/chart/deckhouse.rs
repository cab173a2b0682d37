//! Deckhouse's wiring and every option. These change the cluster's API, so they get a control plane of their own.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::release::{NAME, Release};

#[tokio::test]
async fn deckhouse_gets_the_ca_and_every_option_installs() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "chart").await?;
    let kinds = [
        ("deckhouse.io/v1alpha1", "KubeSchedulerWebhookConfiguration", "Cluster"),
        ("monitoring.coreos.com/v1", "ServiceMonitor", "Namespaced"),
        ("monitoring.coreos.com/v1", "PodMonitor", "Namespaced"),
        ("monitoring.coreos.com/v1", "PrometheusRule", "Namespaced"),
        ("cert-manager.io/v1", "Issuer", "Namespaced"),
        ("cert-manager.io/v1", "Certificate", "Namespaced"),
        ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "Namespaced"),
    ];
    scene.cluster.install(&kinds.map(open_definition)).await?;
    let release = Release::prepare(&scene).await?;
    let webhook = objects::object(kinds[0].0, kinds[0].1, "headroom.chart-system");
    let entry = async || anyhow::Ok(scene.cluster.get(&webhook).await?["webhooks"][0].take());

    release.deploy(json!({})).await?;
    let mut secret = release.get("v1", "Secret", "headroom-tls").await?;
    let service = json!({"name": NAME, "namespace": release.namespace, "port": 8099, "path": "/scheduler"});
    let client_config = json!({"service": service, "caBundle": secret["data"]["ca.crt"]});
    let expected =
        json!({"weight": 5, "failurePolicy": "Ignore", "timeoutSeconds": 5, "clientConfig": client_config});
    assert_eq!(entry().await?, expected);
    let scheduler = objects::namespaced("apps/v1", "Deployment", &release.namespace, "headroom-scheduler");
    assert_eq!(release.cluster.find(&scheduler).await?, None);
    assert!(release.renew().await?.contains("already has the CA"));

    // Helm must be able to change the entry that the Job wrote to.
    let definitions = remove_storage_definitions(&scene.cluster).await?;
    release.deploy(every_option()).await?;
    assert_eq!(entry().await?, expected.with(json!({"weight": 7, "preemptVerb": "preempt"})));

    // cert-manager does not run here, so its Secret is made for it.
    let other_ca = json!(openssl::base64::encode_block(Authority::new()?.certificate_pem()?.as_bytes()));
    secret["metadata"] = json!({"name": "headroom-cert-manager-tls", "namespace": release.namespace});
    scene.cluster.create(&secret.with(json!({"data": {"ca.crt": other_ca}}))).await?;
    release.deploy(every_option().with(json!({"tls": {"mode": "cert-manager"}}))).await?;
    let certificate = release.get("cert-manager.io/v1", "Certificate", NAME).await?;
    assert_eq!(certificate["spec"]["secretName"], "headroom-cert-manager-tls");
    assert_eq!(certificate["spec"]["dnsNames"][1], "headroom.chart-system.svc.cluster.local");
    assert_eq!(entry().await?["clientConfig"]["caBundle"], other_ca);

    release.helm(&["uninstall", NAME]).await?;
    assert_eq!(scene.cluster.find(&webhook).await?, None);
    for definition in &definitions {
        assert_eq!(scene.cluster.get(definition).await?["metadata"].get("deletionTimestamp"), None);
    }
    Ok(())
}

fn every_option() -> Value {
    let on = json!({"enabled": true});
    json!({
        "scheduler": {"weight": 7, "deckhouse": {"preempt": true}},
        "crds": {"install": true},
        "agent": {"enabled": true, "extraArgs": ["--external-controller"], "priorityClassName": "system-node-critical"},
        "csi": {"enabled": true, "snapshots": true, "storageClass": {"default": true}},
        "networkPolicy": {"enabled": true, "apiFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "metricsFrom": [{"podSelector": {}}]},
        "verticalPodAutoscaler": on,
        "monitoring": {"serviceMonitor": {"enabled": true, "labels": {"a": "b"}}, "alerts": on, "dashboard": on},
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"a": "b"},
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"a": "b"},
    })
}

/// Makes room for the chart's own, and returns them.
async fn remove_storage_definitions(cluster: &Cluster) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(super::release::chart_path().join("files/crds.yaml"))?;
    let definitions = definitions::parse_yaml(&text)?;
    for definition in &definitions {
        cluster.delete(definition).await?;
    }
    for definition in &definitions {
        eventually("the definition is gone", async || {
            ensure!(cluster.find(definition).await?.is_none());
            Ok(())
        })
        .await?;
    }
    Ok(definitions)
}

/// Another project's kind, with no schema.
fn open_definition((api_version, kind, scope): (&str, &str, &str)) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    objects::object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).with(
        json!({
            "metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, a test's stand-in"}},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }),
    )
}
