//! What the chart gives every pod: probes, labels, images and a priority.

use anyhow::Result;
use headroom_integration::*;
use serde_json::{Value, json};

use super::json::{items, text};
use super::release::{render, render_with};
use super::rendering::{find, service_config};

fn render_all(values: Value) -> Result<Vec<Value>> {
    let on = json!({"enabled": true});
    let monitoring = json!({"serviceMonitor": on, "alerts": on, "dashboard": on});
    render(json!({"csi": {"enabled": true, "snapshots": true}, "monitoring": monitoring}).with(values))
}

/// Each object that makes pods, with its pod.
fn pods(rendered: &[Value]) -> impl Iterator<Item = (&Value, &Value)> {
    rendered.iter().filter_map(|object| match text(&object["kind"]) {
        "Pod" => Some((object, object)),
        "CronJob" => Some((object, &object["spec"]["jobTemplate"]["spec"]["template"])),
        _ => Some((object, object["spec"].get("template")?)),
    })
}

#[test]
fn every_pod_that_keeps_running_has_a_startup_probe_whose_timing_can_be_set() -> Result<()> {
    let probes = json!({"probes": {"startup": {"failureThreshold": 7}}});
    let values =
        json!({"scheduler": {"bundled": probes}, "agent": probes, "csi": probes}).with(probes.clone());
    let rendered = render_all(values)?;
    let lasting = Vec::from_iter(pods(&rendered).filter(|(_, pod)| pod["spec"]["restartPolicy"].is_null()));
    assert_eq!(lasting.len(), 5);
    for (object, pod) in lasting {
        let probe = &pod["spec"]["containers"][0]["startupProbe"];
        let has_action = probe["httpGet"].is_object() || probe["exec"].is_object();
        assert!(has_action && probe["failureThreshold"] == 7, "{}", objects::name_of(object));
    }
    Ok(())
}

#[test]
fn the_drivers_probe_is_a_command_of_the_binary_and_fails_while_none_serves() -> Result<()> {
    let rendered = render_all(json!({}))?;
    let pod = &find(&rendered, "DaemonSet", "headroom-csi-node")?["spec"]["template"]["spec"];
    let words = items(&pod["containers"][0]["startupProbe"]["exec"]["command"]).skip(1).map(text);
    let scratch = Scratch::new()?;
    let in_scratch = |word: &str| word.replace("/csi/", &format!("{}/", scratch.path().display()));
    let output = headroom_command()?.args(words.map(in_scratch)).output()?;
    let said = String::from_utf8(output.stderr)?;
    assert!(output.status.code() == Some(1) && said.contains("no driver is ready"), "{said}");
    Ok(())
}

#[test]
fn labels_reach_every_object_and_pod_and_replace_none_of_the_charts() -> Result<()> {
    let name = "app.kubernetes.io/name";
    let rendered = render_all(json!({
        "commonLabels": {"team": "storage", name: "other"},
        "podLabels": {"tier": "1", name: "other"},
        "monitoring": {"alerts": {"labels": {"team": "alerts"}}},
    }))?;
    for object in rendered.iter().filter(|object| object["kind"] != "CustomResourceDefinition") {
        let (labels, team) = (
            &object["metadata"]["labels"],
            if object["kind"] == "PrometheusRule" { "alerts" } else { "storage" },
        );
        assert_eq!([&labels["team"], &labels[name]], [team, "headroom"], "{}", object["metadata"]);
    }
    for labels in pods(&rendered).map(|(_, pod)| &pod["metadata"]["labels"]) {
        assert_eq!([&labels["team"], &labels["tier"], &labels[name]], ["storage", "1", "headroom"]);
    }
    Ok(())
}

#[test]
fn every_image_can_be_pinned_by_its_digest() -> Result<()> {
    let digest = format!("sha256:{}", "a".repeat(64));
    let pinned = json!({"digest": digest});
    let rendered = render_all(json!({
        "image": pinned,
        "agent": {"image": pinned},
        "scheduler": {"bundled": {"image": pinned}},
        "csi": {"images": {"provisioner": pinned, "resizer": pinned, "snapshotter": pinned, "registrar": pinned}},
    }))?;
    let images = Vec::from_iter(
        pods(&rendered).flat_map(|(_, pod)| items(&pod["spec"]["containers"])).map(|it| text(&it["image"])),
    );
    assert!(
        images.len() > 10 && images.iter().all(|image| image.ends_with(&format!("@{digest}"))),
        "{images:?}"
    );
    Ok(())
}

#[test]
fn the_bundled_scheduler_has_a_tag_however_the_version_is_given() -> Result<()> {
    for (version, tag) in
        [("1.34", "v1.34.0"), ("v1.31.4-eks-2d5f260", "v1.31.4"), ("1.33.2+k3s1", "v1.33.2")]
    {
        let rendered = render_with(json!({}), &["--kube-version", version])?;
        let pod = &find(&rendered, "Deployment", "headroom-scheduler")?["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["image"], format!("registry.k8s.io/kube-scheduler:{tag}"));
    }
    Ok(())
}

#[test]
fn pods_outrank_ordinary_ones_and_evict_none_unless_another_class_is_named() -> Result<()> {
    let rendered = render_all(json!({}))?;
    let class = find(&rendered, "PriorityClass", "headroom.default")?;
    assert_eq!((&class["value"], &class["preemptionPolicy"]), (&json!(1_000_000_000), &json!("Never")));
    for (object, pod) in pods(&rendered) {
        let precedes_the_class = objects::name_of(object) == "headroom-certs-hook";
        assert_eq!(
            pod["spec"]["priorityClassName"],
            json!((!precedes_the_class).then_some("headroom.default"))
        );
    }
    let rendered = render_all(json!({"priorityClassName": "own", "agent": {"priorityClassName": "own"}}))?;
    assert!(find(&rendered, "PriorityClass", "headroom.default").is_err());
    assert!(pods(&rendered).all(|(_, pod)| pod["spec"]["priorityClassName"] == "own"));
    Ok(())
}

#[test]
fn while_it_observes_nothing_waits_for_headroom() -> Result<()> {
    let strict = json!({"guard": {"failurePolicy": "Fail"}, "scheduler": {"bundled": {"adoptPods": true}}});
    let rendered = render(strict.clone().with(json!({"mode": "observe"})))?;
    assert_eq!(rendered, render(strict.with(json!({"config": {"mode": "observe"}})))?);
    assert_eq!(service_config(&rendered)?["mode"], "observe");
    let guard = find(&rendered, "ValidatingWebhookConfiguration", "headroom.default")?;
    assert_eq!(guard["webhooks"][0]["failurePolicy"], "Ignore");
    assert!(
        text(&find(&rendered, "ConfigMap", "headroom-scheduler")?["data"]["config.yaml"])
            .contains("ignorable: true")
    );
    assert!(find(&rendered, "MutatingWebhookConfiguration", "headroom.default").is_err());
    Ok(())
}

#[test]
fn pods_can_be_adopted_without_the_guard() -> Result<()> {
    let rendered =
        render(json!({"guard": {"enabled": false}, "scheduler": {"bundled": {"adoptPods": true}}}))?;
    assert_eq!(service_config(&rendered)?["admission-listen"], ":10250");
    let job = find(&rendered, "Job", "headroom-publish-ca")?.to_string();
    assert!(job.contains("--mutating-webhook=") && !job.contains("--admission-webhook="), "{job}");
    Ok(())
}
