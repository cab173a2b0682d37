//! What an unquoted scalar means, by the rules of the Go library that kubectl uses.

use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

/// The boolean fields that Headroom reads.
///
/// kubectl takes `yes`, `n`, `on` and the like for booleans anywhere, and the API server then refuses them where it
/// wants a string. So they are booleans only here, and a node in a dump may be called `n`.
const BOOLEAN_FIELDS: &[&str] = &[
    "agentReady",
    "allowVolumeExpansion",
    "controller",
    "hostNetwork",
    "nodeReady",
    "ready",
    "storageCapacity",
    "suspend",
    "unschedulable",
];

pub(super) fn to_json(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> String {
    let is_resolved = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null")),
        None => style == ScalarStyle::Plain,
    };
    match text {
        _ if !is_resolved => quoted(text),
        "" | "~" | "null" | "Null" | "NULL" => "null".into(),
        "true" | "True" | "TRUE" => "true".into(),
        "false" | "False" | "FALSE" => "false".into(),
        _ => number(text).unwrap_or_else(|| quoted(text)),
    }
}

pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// The meaning of an unquoted word in one of the [`BOOLEAN_FIELDS`]. Both arguments are JSON.
pub(super) fn as_boolean_field(key: &str, value: &str) -> Option<bool> {
    let meaning = match value.trim_matches('"') {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true,
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false,
        _ => return None,
    };
    BOOLEAN_FIELDS.contains(&key.trim_matches('"')).then_some(meaning)
}

/// `None` for what is no number, and for one too large to be, such as the commit `12e45678`.
fn number(text: &str) -> Option<String> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = integer(&text) {
        return Some(integer.to_string());
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // As in Go, `2.0` is written `2`, and so can be a count of replicas.
    let is_whole = float.fract() == 0.0 && float.abs() < 1e18;
    Some(if is_whole { float.to_string() } else { Value::from(float).to_string() })
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
