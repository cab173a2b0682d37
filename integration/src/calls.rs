//! Requests to a running Headroom, in the form that its real callers send.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::service::Headroom;
use crate::wait::eventually;

/// The answer to a filter request by node names.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Verdict {
    /// Sorted.
    #[serde(rename = "nodenames")]
    pub passed: Vec<String>,
    /// The reason for each node that the scheduler may try again after evicting pods.
    #[serde(rename = "failedNodes")]
    pub failed: BTreeMap<String, String>,
    /// The reason for each node where evicting pods would not help.
    #[serde(rename = "failedAndUnresolvableNodes")]
    pub unresolvable: BTreeMap<String, String>,
}

impl Verdict {
    /// Why `node` was refused, or the empty string.
    pub fn reason(&self, node: &str) -> &str {
        self.unresolvable.get(node).or_else(|| self.failed.get(node)).map_or("", String::as_str)
    }
}

/// The body of kube-scheduler's filter and prioritize requests.
pub fn extender_args(pod: &Value, nodes: &[impl AsRef<str>]) -> Value {
    json!({"Pod": pod, "Nodes": null, "NodeNames": nodes.iter().map(AsRef::as_ref).collect::<Vec<_>>()})
}

/// The body of a filter-and-score request. A pool is `group` or `group/thinpool`.
pub fn reservation(id: &str, ttl: &str, bytes: i64, pools: &[impl AsRef<str>]) -> Value {
    let pools: Vec<_> = pools.iter().map(|pool| wire_pool(pool.as_ref())).collect();
    json!({"reservationID": id, "reservationTTL": ttl, "size": bytes, "lvgs": pools})
}

fn wire_pool(pool: &str) -> Value {
    match pool.split_once('/') {
        Some((group, thin_pool)) => json!({"name": group, "thinPoolName": thin_pool}),
        None => json!({"name": pool}),
    }
}

impl Headroom {
    /// Posts JSON and expects 200 with JSON.
    pub async fn call(&self, path: &str, body: &Value) -> Result<Value> {
        self.api.post(path, body.to_string()).await?.json().with_context(|| format!("POST {path}"))
    }

    /// Asks which nodes can take the pod, which holds its space on those.
    pub async fn filter(&self, pod: &Value, nodes: &[impl AsRef<str>]) -> Result<Verdict> {
        let answer = self.call("/scheduler/filter", &extender_args(pod, nodes)).await?;
        let mut verdict =
            Verdict::deserialize(&answer).with_context(|| format!("filter answered {answer}"))?;
        verdict.passed.sort();
        Ok(verdict)
    }

    /// Each node's score.
    pub async fn prioritize(&self, pod: &Value, nodes: &[impl AsRef<str>]) -> Result<BTreeMap<String, i64>> {
        let answer = self.call("/scheduler/prioritize", &extender_args(pod, nodes)).await?;
        let score = |entry: &Value| Some((entry["host"].as_str()?.to_owned(), entry["score"].as_i64()?));
        let scores = answer.as_array().and_then(|entries| entries.iter().map(score).collect());
        scores.with_context(|| format!("prioritize answered {answer}"))
    }

    /// Calls filter-and-score, and returns the granted pools, best first.
    pub async fn reserve(
        &self,
        id: &str,
        ttl: &str,
        bytes: i64,
        pools: &[impl AsRef<str>],
    ) -> Result<Vec<String>> {
        let answer = self.call("/v1/lvg/filter-and-score", &reservation(id, ttl, bytes, pools)).await?;
        let name = |entry: &Value| match (entry["name"].as_str()?, entry["thinPoolName"].as_str()) {
            (group, Some(thin_pool)) => Some(format!("{group}/{thin_pool}")),
            (group, None) => Some(group.to_owned()),
        };
        let granted = answer["lvgs"].as_array().and_then(|entries| entries.iter().map(name).collect());
        granted.with_context(|| format!("filter-and-score answered {answer}"))
    }

    /// Keeps a reservation in one pool, for a new TTL.
    pub async fn narrow(&self, id: &str, ttl: &str, pool: &str) -> Result<()> {
        let body = json!({"reservationID": id, "reservationTTL": ttl, "lvg": wire_pool(pool)});
        let answer = self.call("/v1/lvg/narrow-reservation", &body).await?;
        ensure!(answer == json!({}), "narrow-reservation answered {answer}");
        Ok(())
    }

    /// The text of `/cache`.
    pub async fn cache(&self) -> Result<String> {
        self.api.get("/cache").await?.ok()
    }

    /// The entries of `/v1/pools`.
    pub async fn pools(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.api.get("/v1/pools").await?.json()?["pools"].take())?)
    }

    /// One figure of a pool: `total`, `volumes`, `unaccounted`, `held` or `available`.
    pub async fn pool_bytes(&self, pool: &str, figure: &str) -> Result<i64> {
        let pools = self.pools().await?;
        let entry =
            pools.iter().find(|entry| entry["name"] == pool).with_context(|| format!("no pool {pool}"))?;
        entry[figure].as_i64().with_context(|| format!("no {figure} in {entry}"))
    }

    /// Waits until a figure of a pool is `bytes`.
    pub async fn until_pool(&self, pool: &str, figure: &str, bytes: i64) -> Result<()> {
        eventually(&format!("{pool} has {bytes} bytes {figure}"), async || {
            let actual = self.pool_bytes(pool, figure).await?;
            ensure!(actual == bytes, "it has {actual}");
            Ok(())
        })
        .await
    }

    /// The sum of a metric's series that have all the `labels`. It fails if there is none.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let text = self.probe.get("/metrics").await?.ok()?;
        let matching = text.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(series, _)| {
            series.split('{').next() == Some(name)
                && labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        });
        let values = matching.map(|(_, value)| value.parse()).collect::<Result<Vec<f64>, _>>()?;
        ensure!(!values.is_empty(), "no series {name} with {labels:?}");
        Ok(values.iter().sum())
    }
}
