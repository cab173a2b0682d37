//! The Helm chart, with real `helm` on the real API server.

mod bundled;
mod deckhouse;
mod external;
mod kubelet;
mod monitoring;
mod release;
mod rendering;

use serde_json::Value;

/// The items of a JSON array; none if `value` is absent.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
