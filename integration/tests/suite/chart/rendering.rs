//! What the chart renders, with no cluster.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::release::{chart_path, render};

fn printed(args: &[&str]) -> Result<String> {
    Ok(String::from_utf8(headroom_command()?.args(args).output()?.stdout)?)
}

pub fn find<'a>(rendered: &'a [Value], kind: &str, name: &str) -> Result<&'a Value> {
    let found = rendered.iter().find(|it| it["kind"] == kind && objects::name_of(it) == name);
    found.with_context(|| format!("no {kind} {name}"))
}

#[test]
fn the_definitions_and_the_version_are_the_binarys() -> Result<()> {
    let is_current = fs::read_to_string(chart_path().join("files/crds.yaml"))? == printed(&["crds"])?;
    assert!(is_current, "run: cargo run -- crds > chart/files/crds.yaml");
    let chart = definitions::parse_yaml(&fs::read_to_string(chart_path().join("Chart.yaml"))?)?.remove(0);
    assert_eq!(printed(&["--version"])?, format!("headroom {}\n", text(&chart["appVersion"])));
    Ok(())
}

#[test]
fn permissions_follow_the_drivers() -> Result<()> {
    let granted = |driver: &str| {
        let rendered = render(json!({"drivers": [driver]}))?;
        let may_mark_groups = find(&rendered, "ClusterRole", "headroom.default:overseer").is_ok();
        assert_eq!(may_mark_groups, driver == objects::LOCAL_DRIVER, "{driver}");
        let rules = items(&find(&rendered, "ClusterRole", "headroom.default")?["rules"]);
        let resources = rules.flat_map(|rule| {
            assert!(
                items(&rule["verbs"]).all(|verb| ["get", "list", "watch"].contains(&text(verb))),
                "{rule}"
            );
            items(&rule["resources"])
                .map(|resource| format!("{}.{}", text(resource), text(&rule["apiGroups"][0])))
        });
        anyhow::Ok(resources.collect::<BTreeSet<_>>())
    };
    let marks = [
        ("local.csi.storage.deckhouse.io", "lvmvolumegroups.storage.deckhouse.io"),
        ("topolvm.io", "logicalvolumes.topolvm.io"),
        ("topolvm.cybozu.com", "logicalvolumes.topolvm.cybozu.com"),
        ("local.csi.openebs.io", "lvmnodes.local.openebs.io"),
        ("csi.example.com", "csistoragecapacities.storage.k8s.io"),
    ];
    for (driver, _) in marks {
        let resources = granted(driver)?;
        for (owner, resource) in marks {
            assert_eq!(resources.contains(resource), owner == driver, "{driver} and {resource}");
        }
    }
    Ok(())
}

#[test]
fn the_bundled_scheduler_is_configured_as_the_command_would() -> Result<()> {
    let scratch = Scratch::new()?;
    let ca = scratch.write("ca.crt", Authority::new()?.certificate_pem()?.replace('\n', "\r\n"))?;
    let by_command = printed(&[
        "scheduler-config",
        "--url=https://headroom.default.svc:8099",
        "--scheduler-name=headroom",
        &format!("--certificate-authority={}", ca.display()),
    ])?;
    let rendered = render(json!({}))?;
    let by_chart = text(&find(&rendered, "ConfigMap", "headroom-scheduler")?["data"]["config.yaml"]);
    let without_credentials = |yaml: &str| {
        let mut config = definitions::parse_yaml(yaml)?.remove(0);
        config["extenders"][0]["tlsConfig"].take();
        anyhow::Ok(config.with(
            json!({"clientConnection": {"kubeconfig": null}, "leaderElection": {"resourceNamespace": null}}),
        ))
    };
    assert_eq!(without_credentials(by_chart)?, without_credentials(&by_command)?);
    Ok(())
}

#[test]
fn by_default_nothing_is_privileged_and_no_pod_gets_the_cas_key() -> Result<()> {
    let rendered = Value::from(render(json!({}))?).to_string();
    for word in ["DaemonSet", "privileged", "CustomResourceDefinition", "ca.key"] {
        assert!(!rendered.contains(word), "{word}");
    }
    Ok(())
}

fn webhook_registration(rendered: &[Value]) -> Result<&Value> {
    find(rendered, "ValidatingWebhookConfiguration", "headroom.default")
}

pub fn service_config(rendered: &[Value]) -> Result<Value> {
    let yaml = text(&find(rendered, "ConfigMap", "headroom")?["data"]["config.yaml"]);
    Ok(definitions::parse_yaml(yaml)?.remove(0))
}

/// `helm upgrade --reuse-values` from a chart without these values leaves them out, as `null` does.
#[test]
fn values_that_an_earlier_release_lacked_have_their_defaults() -> Result<()> {
    let policy = json!({"networkPolicy": {"enabled": true}});
    let lacking = json!({
        "guard": null, "mode": null, "commonLabels": null, "podLabels": null, "probes": null,
        "image": {"digest": null},
        "scheduler": {"qps": null, "burst": null, "bundled": {"adoptPods": null, "probes": null}},
        "networkPolicy": {"enabled": true, "admissionFrom": null},
    });
    assert_eq!(render(lacking)?, render(policy)?);
    Ok(())
}

#[test]
fn the_guard_is_on_unless_it_is_turned_off() -> Result<()> {
    let rendered = render(json!({"guard": {"resizes": "deny"}, "agent": {"enabled": true}}))?;
    let config = service_config(&rendered)?;
    assert_eq!((&config["guarded"], &config["resizes"]), (&json!(true), &json!("deny")));
    assert_eq!(webhook_registration(&rendered)?["webhooks"][0]["failurePolicy"], "Ignore");
    for word in ["persistentVolumeClaim", "volumeClaimTemplate"] {
        assert!(!Value::from(&rendered[..]).to_string().contains(word), "a pod would wait for the webhook");
    }

    let without = Value::from(render(json!({"guard": {"enabled": false}}))?).to_string();
    assert!(
        ["admission-listen", "WebhookConfiguration", "guarded"].iter().all(|word| !without.contains(word))
    );
    Ok(())
}

#[test]
fn the_network_policy_admits_the_api_server_to_the_guards_port_only() -> Result<()> {
    let rendered = render(json!({"networkPolicy": {"enabled": true}}))?;
    let port = &webhook_registration(&rendered)?["webhooks"][0]["clientConfig"]["service"]["port"];
    let rules = items(&find(&rendered, "NetworkPolicy", "headroom")?["spec"]["ingress"]);
    let open_ports: Vec<_> =
        rules.filter(|rule| rule["from"].is_null()).map(|rule| &rule["ports"][0]["port"]).collect();
    assert_eq!(open_ports, [port, &json!(8081)]);
    Ok(())
}

#[test]
fn cert_manager_is_asked_to_inject_the_ca_of_the_serving_certificate() -> Result<()> {
    let rendered = render(json!({"tls": {"mode": "cert-manager"}}))?;
    let annotations = &webhook_registration(&rendered)?["metadata"]["annotations"];
    assert_eq!(annotations["cert-manager.io/inject-ca-from"], "default/headroom");
    assert_eq!(find(&rendered, "Certificate", "headroom")?["spec"]["dnsNames"][0], "headroom.default.svc");
    assert!(rendered.iter().all(|object| object["kind"] != "Job"));
    Ok(())
}

#[test]
fn the_guard_can_be_called_through_another_service() -> Result<()> {
    let rendered = render(json!({"guard": {"serviceName": "old"}}))?;
    let called = &webhook_registration(&rendered)?["webhooks"][0]["clientConfig"]["service"];
    assert_eq!((&called["name"], &called["port"]), (&json!("old"), &json!(8099)));
    assert_eq!(service_config(&rendered)?.get("admission-listen"), None);
    Ok(())
}

#[test]
fn values_that_cannot_work_are_refused_by_name() {
    let deckhouse = json!({"scheduler": {"mode": "deckhouse"}});
    for (values, named) in [
        (json!({"replica": 3}), "replica"),
        (json!({"drivers": []}), "drivers"),
        (json!({"config": {"strategy": "tight"}}), "strategy"),
        (json!({"config": {"listen": ":1"}}), "listen"),
        (json!({"tls": {"mode": "secret"}}), "tls.secretName"),
        (json!({"tls": {"secretName": "own"}}), "tls.mode=secret"),
        (json!({"tls": {"issuerRef": {"name": "own"}}}), "tls.mode=cert-manager"),
        (json!({"scheduler": {"bundled": {"name": "default-scheduler"}}}), "scheduler.bundled.name"),
        (json!({"csi": {"kubeletDir": "kubelet"}}), "kubeletDir"),
        (json!({"csi": {"images": {"attacher": {}}}}), "attacher"),
        (json!({"csi": {"images": {"resizer": {"tag": ""}}}}), "tag"),
        (json!({"csi": {"snapshots": true}}), "csi.enabled"),
        (
            json!({"csi": {"enabled": true, "storageClass": {"name": "", "default": true}}}),
            "csi.storageClass.name",
        ),
        (json!({"mode": "watch"}), "mode"),
        (json!({"mode": "observe", "config": {"mode": "enforce"}}), "config.mode"),
        (json!({"mode": "enforce", "config": {"mode": "observe"}}), "config.mode"),
        (json!({"image": {"digest": "abc"}}), "digest"),
        (json!({"probes": {"startup": {"period": 1}}}), "period"),
        (deckhouse.clone().with(json!({"scheduler": {"bundled": {"adoptPods": true}}})), "adoptPods"),
        (json!({"guard": {"resizes": "allow"}}), "resizes"),
        (json!({"guard": {"port": 8099}}), "port"),
        (json!({"guard": {"enabled": false, "resizes": "deny"}}), "guard.enabled"),
        (json!({"guard": {"serviceName": "old"}, "tls": {"verifyClients": true}}), "guard.serviceName"),
        (
            json!({"guard": {"serviceName": "old"}, "networkPolicy": {"enabled": true}}),
            "networkPolicy.apiFrom",
        ),
        (deckhouse.clone().with(json!({"tls": {"verifyClients": true}})), "tls.verifyClients"),
        (deckhouse.with(json!({"networkPolicy": {"enabled": true}})), "networkPolicy.apiFrom"),
    ] {
        let complaint = render(values.clone()).map(drop).expect_err(&values.to_string()).to_string();
        assert!(complaint.contains(named), "{values}: {complaint}");
    }
}

#[test]
fn deckhouses_controller_can_find_an_agent_that_relies_on_it() -> Result<()> {
    const FLAG: &str = "--external-controller";
    for (agent, is_external) in [
        (json!({}), false),
        (json!({"externalController": true}), true),
        (json!({"extraArgs": [FLAG]}), true),
        (json!({"externalController": true, "extraArgs": [FLAG]}), true),
    ] {
        let labels = json!({"team": "storage", "app.kubernetes.io/component": "other"});
        let rendered = render(json!({"agent": agent.with(json!({"enabled": true, "podLabels": labels}))}))?;
        let pod = &find(&rendered, "DaemonSet", "headroom-agent")?["spec"]["template"];
        let labels = &pod["metadata"]["labels"];
        assert_eq!(labels["app"], json!(is_external.then_some("sds-node-configurator")));
        assert_eq!([&labels["team"], &labels["app.kubernetes.io/component"]], ["storage", "agent"]);
        let flags = items(&pod["spec"]["containers"][0]["args"]).filter(|flag| *flag == FLAG);
        assert_eq!(flags.count(), usize::from(is_external));
    }
    Ok(())
}
