//! lsblk's JSON list.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::lvm::OutputError;

/// A device with several parents has a row for each.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Row {
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub kname: String,
    #[serde(deserialize_with = "text")]
    pub pkname: String,
    #[serde(rename = "maj:min", deserialize_with = "text")]
    pub number: String,
    #[serde(rename = "type", deserialize_with = "text")]
    pub type_: String,
    #[serde(deserialize_with = "number")]
    pub size: i64,
    #[serde(deserialize_with = "text")]
    pub fstype: String,
    #[serde(deserialize_with = "text")]
    pub mountpoint: String,
    #[serde(deserialize_with = "text")]
    pub partuuid: String,
    #[serde(deserialize_with = "text")]
    pub serial: String,
    #[serde(deserialize_with = "text")]
    pub wwn: String,
    #[serde(deserialize_with = "text")]
    pub model: String,
    #[serde(deserialize_with = "flag")]
    pub rota: bool,
    #[serde(deserialize_with = "flag")]
    pub hotplug: bool,
}

pub fn parse(output: &str) -> Result<Vec<Row>, OutputError> {
    #[derive(Deserialize)]
    struct Output {
        blockdevices: Vec<Row>,
    }
    Ok(serde_json::from_str::<Output>(output)?.blockdevices)
}

/// Before util-linux 2.33 every value is a string or null.
fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    })
}

fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    Ok(text(deserializer)?.parse().unwrap_or(0))
}

fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(matches!(text(deserializer)?.as_str(), "true" | "1"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn old_and_new_formats_read_alike() {
        let output =
            r#"{"blockdevices": [{"size": 5, "rota": true, "wwn": null}, {"size": "5", "rota": "1"}]}"#;
        let rows: Vec<_> =
            super::parse(output).unwrap().into_iter().map(|row| (row.size, row.rota)).collect();
        assert_eq!(rows, [(5, true); 2]);
        assert!(super::parse("").is_err());
    }
}
