//! Characters that a terminal obeys reach no reader as they are, wherever they came from.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use crate::commands::run;
use crate::sample;

const OBEYED: &str = "\x1b\x7f\u{9b}\u{200f}\u{2028}\u{202e}\u{2066}";

fn ensure_inert(what: &str, text: &str) -> Result<()> {
    ensure!(!text.contains(|character| OBEYED.contains(character)), "{what}: {text:?}");
    ensure!(text.contains("202e"), "{what} does not show the name: {text:?}");
    Ok(())
}

#[tokio::test]
async fn control_and_direction_characters_are_escaped_everywhere() -> Result<()> {
    let name = format!("odd{OBEYED}");
    let name_in_yaml = headroom_cluster::escape::json(&json!(name).to_string()).into_owned();
    let pod = objects::pod(sample::NAMESPACE, "db", &[&name]);
    let cluster = [
        objects::node(&name),
        objects::group(&name, &name, 10 * GI, 10 * GI),
        objects::local_class(sample::CLASS, &[name_in_yaml]),
        sample::claim(&name, 20 * GI),
        pod.clone(),
    ];
    let scratch = Scratch::new()?;
    let file = scratch.write("cluster.json", json!({"kind": "List", "items": cluster}).to_string())?;
    let headroom = Headroom::on_snapshot_file(&file).start().await?;

    let filter = extender_args(&pod, &[&name]).to_string();
    let requests = [
        ("/v1/lvg/filter-and-score", reservation(&name, "1m", GI, &[&name]).to_string()),
        ("/scheduler/filter", filter.clone()),
        ("/scheduler/filter", extender_args(&sample::pod(&[]), &["odd\u{202e}"]).to_string()),
        ("/scheduler/prioritize", filter),
        ("/v1/plan", pod.to_string()),
        ("/v1/explain", pod.to_string()),
        ("/v1/pools", String::new()),
        ("/page/status", String::new()),
        ("/cache", String::new()),
        ("/stat", String::new()),
    ];
    for (path, body) in requests {
        ensure_inert(path, &headroom.api.post(path, body).await?.ok()?)?;
    }
    let error = headroom.api.post("/scheduler/filter", json!({"dryRun": name}).to_string()).await?;
    ensure_inert("an error", &error.text)?;
    ensure_inert("/metrics", &headroom.probe.get("/metrics").await?.ok()?)?;
    eventually("the refusal is logged", async || ensure_inert("the log", &headroom.process.output())).await?;
    assert_eq!(headroom.pools().await?[0]["name"], name, "JSON keeps its value");

    for words in ["pools -o json", "explain shop/db -o json", "snapshot -o json"] {
        let output = run(headroom_command()?, &format!("{words} --snapshot {}", file.display())).await?;
        let text = String::from_utf8(output.stdout)?;
        ensure_inert(words, &text)?;
        serde_json::from_str::<Value>(&text)?;
    }
    Ok(())
}
