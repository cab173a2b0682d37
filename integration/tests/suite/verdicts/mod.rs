//! `explain` beside the real kube-scheduler.

mod comparison;
mod remedies;
mod seeded;
mod service;

use anyhow::{Context, Result, ensure};
use headroom_integration::{Cluster, eventually, headroom_command};
use serde_json::Value;

use crate::commands::run;

/// The exit code of `headroom explain WORDS`, and its answer.
async fn explain(words: &str) -> Result<(Option<i32>, Value)> {
    let output = run(headroom_command()?, &format!("explain {words} -o json")).await?;
    let answer = serde_json::from_slice(&output.stdout).with_context(|| format!("{words}: {output:?}"))?;
    Ok((output.status.code(), answer))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The scheduler's message, if it has refused the pod.
fn refusal_of(pod: &Value) -> Option<&str> {
    let mut conditions = items(&pod["status"]["conditions"]);
    conditions
        .find(|it| it["type"] == "PodScheduled" && it["status"] == "False")
        .map(|it| text(&it["message"]))
}

async fn until_refused(cluster: &Cluster, pod: &Value) -> Result<()> {
    eventually("the scheduler refuses the pod", async || {
        let pod = cluster.get(pod).await?;
        ensure!(refusal_of(&pod).is_some(), "{}", pod["spec"]["nodeName"]);
        Ok(())
    })
    .await
}
