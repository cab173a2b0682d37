//! Reads manifests, in which any field may be absent.

use serde_json::Value;

/// The items of a JSON array; none if `value` is absent.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
