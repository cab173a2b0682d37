//! What the service holds when the watch starts.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::output::{BOLD, Block, DIM, Line, PLAIN, Screen};
use crate::scheduler_config::SERVICE_LABELS;
use crate::terminal::one_line;

const PROXY_LIMIT: Duration = Duration::from_secs(10);

/// `/status`, `/cache` and `/stat`, each fetched with `get`.
pub async fn read(get: impl AsyncFn(&str) -> Result<String>) -> Result<Block> {
    let mut block = Block::new();
    for path in ["/status", "/cache", "/stat"] {
        let text = get(path).await?;
        block.push(Line::stamped(Timestamp::now(), "extender-snapshot").with(BOLD, path));
        block.extend(text.lines().map(|line| Line::default().with(PLAIN, format!("  {line}"))));
        block.extend(text.is_empty().then(|| Line::default().with(DIM, "  (empty)")));
    }
    Ok(block)
}

/// Shows the state of each Service that the chart made, through the API server's proxy.
pub async fn show_installed(client: Client, screen: Screen) {
    // Someone who may not list Services still gets the rest of the watch.
    let listed =
        Api::<Service>::all(client.clone()).list(&ListParams::default().labels(SERVICE_LABELS)).await;
    for service in listed.into_iter().flatten() {
        let (namespace, name) = (service.namespace().unwrap_or_default(), service.name_any());
        let get = async |path: &str| {
            let url = format!("/api/v1/namespaces/{namespace}/services/https:{name}:https/proxy{path}");
            let answer = client.request_text(http::Request::get(url).body(Vec::new())?);
            Ok(tokio::time::timeout(PROXY_LIMIT, answer).await.context("no answer")??)
        };
        let failed =
            |error| format!("cannot read the state of {namespace}/{name} ({}); try --url", one_line(&error));
        screen.show(read(get).await.unwrap_or_else(|error| vec![Line::notice(failed(error))])).await;
    }
}
