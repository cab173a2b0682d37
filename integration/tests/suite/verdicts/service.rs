//! `/v1/explain`, which goes by the nodes last offered and the pod's own condition.

use anyhow::Result;
use headroom_integration::*;
use serde_json::{Value, json};

use super::{explain, text, until_refused};

#[tokio::test]
async fn the_service_goes_by_what_it_has_seen_of_the_scheduler() -> Result<()> {
    let scene = Scene::shared("seen").await?;
    let nodes = scene.add_groups(&[20 * GI, 8 * GI]).await?;
    scene.cluster.patch(&objects::node(&nodes[0]), json!({"spec": {"unschedulable": true}})).await?;
    let lost_class = objects::claim("seen", "typo", "seen-tpyo", GI);
    scene.cluster.create_all([scene.claim("big", 10 * GI), scene.claim("small", GI), lost_class]).await?;
    let headroom = scene.headroom().start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;
    let ask = async |name: &str, spec: Value| {
        let pod = scene.cluster.create(&scene.pod(name, &[name]).with(json!({"spec": spec}))).await?;
        until_refused(&scene.cluster, &pod).await?;
        let service =
            format!("--url {} --certificate-authority {}", headroom.url(), headroom.ca_file().display());
        explain(&format!("seen/{name} --strict {service}")).await
    };

    let (code, big) = ask("big", json!({})).await?;
    assert_eq!((code, &big["fits"], &big["schedulable"]), (Some(1), &json!(true), &json!(false)), "{big}");
    assert_eq!(big["steps"][0], format!("Free or add 2Gi in {0} on {0}.", nodes[1]));
    assert_eq!(big["refusals"][0]["code"], "not-offered");
    assert!(text(&big["schedulerMessage"]).contains("were unschedulable"), "{big}");

    let (_, never_offered) = ask("small", json!({"nodeSelector": {"no": "node"}})).await?;
    assert_eq!(never_offered["causes"][0]["code"], "refused-by-scheduler", "{never_offered}");
    assert_eq!((&never_offered["schedulable"], &never_offered["steps"]), (&json!(false), &json!([])));

    let (_, typo) = ask("typo", json!({})).await?;
    assert_eq!(
        (&typo["schedulable"], &typo["causes"][0]["code"]),
        (&json!(false), &json!("class-not-found"))
    );
    Ok(())
}
