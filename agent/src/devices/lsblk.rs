//! lsblk's JSON tree.

use std::collections::HashSet;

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
    #[serde(rename = "log-sec", deserialize_with = "number")]
    pub sector_bytes: i64,
    /// Emptied by `parse`, which gives each a row of its own.
    children: Vec<Row>,
}

pub fn parse(output: &str) -> Result<Vec<Row>, OutputError> {
    #[derive(Deserialize)]
    struct Output {
        blockdevices: Vec<Row>,
    }
    let mut rows = Vec::new();
    flatten(serde_json::from_str::<Output>(output)?.blockdevices, &mut HashSet::new(), &mut rows);
    Ok(rows)
}

/// The tree repeats all that lies on a device under each of that device's parents.
fn flatten(level: Vec<Row>, seen: &mut HashSet<(String, String)>, rows: &mut Vec<Row>) {
    for mut row in level {
        if row.pkname.is_empty() || seen.insert((row.kname.clone(), row.pkname.clone())) {
            let children = std::mem::take(&mut row.children);
            rows.push(row);
            flatten(children, seen, rows);
        }
    }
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
