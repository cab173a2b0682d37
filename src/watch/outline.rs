//! An object as YAML lines that each know their path, which no serialiser tells.

use std::hash::{Hash, Hasher};

use serde_json::{Map, Value};

const LEADING_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// One line. Rows are equal by text alone: a list item is the same item at another index.
#[derive(Debug, Eq)]
pub struct Row {
    /// The path of what contains the line, such as `spec.volumes[0]`.
    pub parent: String,
    pub text: String,
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Hash for Row {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

pub fn rows(object: &Value) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Value::Object(fields) = object {
        add_fields(&mut rows, fields, "", "");
    }
    rows
}

/// `lead` starts the first line, and may end in a list's dash.
fn add_fields(rows: &mut Vec<Row>, fields: &Map<String, Value>, path: &str, lead: &str) {
    let rank = |key: &str| LEADING_KEYS.iter().position(|leading| path.is_empty() && *leading == key);
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(key, _)| (rank(key).unwrap_or(usize::MAX), *key));
    let indent = " ".repeat(lead.len());
    for (index, (key, value)) in fields.into_iter().enumerate() {
        let head = format!("{}{}:", if index == 0 { lead } else { &indent }, scalar(key));
        let own_path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        add_value(rows, value, path, &own_path, &head, &format!("{indent}  "));
    }
}

fn add_value(rows: &mut Vec<Row>, value: &Value, parent: &str, path: &str, head: &str, indent: &str) {
    let row = |parent: &str, text| Row { parent: parent.into(), text };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            rows.push(row(parent, head.into()));
            add_fields(rows, fields, path, indent);
        }
        Value::Array(items) if !items.is_empty() => {
            rows.push(row(parent, head.into()));
            for (index, item) in items.iter().enumerate() {
                let (item_path, dash) = (format!("{path}[{index}]"), format!("{indent}- "));
                match item {
                    Value::Object(fields) if !fields.is_empty() => {
                        add_fields(rows, fields, &item_path, &dash)
                    }
                    _ => add_value(rows, item, path, &item_path, dash.trim_end(), &format!("{indent}  ")),
                }
            }
        }
        // Line by line, so that an edit to an embedded file is a small diff.
        Value::String(text) if text.contains('\n') => {
            rows.push(row(parent, format!("{head} {}", if text.ends_with('\n') { "|" } else { "|-" })));
            rows.extend(text.split_terminator('\n').map(|line| row(path, format!("{indent}{line}"))));
        }
        Value::String(text) => rows.push(row(parent, format!("{head} {}", scalar(text)))),
        other => rows.push(row(parent, format!("{head} {other}"))),
    }
}

/// Quotes a string that could be taken for something else.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_alphanumeric() || first == '/')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(char::is_control);
    let is_other_type = text.parse::<f64>().is_ok()
        || ["true", "false", "null", "yes", "no", "on", "off"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word));
    if is_word && !is_other_type { text.into() } else { Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lines_are_yaml_of_the_same_object() {
        let object = json!({
            "data": {"file": "one\n  two\n", "short": "a\nb", "a: b": "", "count": "12", "flag": "True"},
            "spec": {"list": [1, null, [2, "- x"], {}, {"p": {"q": []}, "r": "10Gi"}]},
        });
        let text: String = rows(&object).iter().map(|row| format!("{}\n", row.text)).collect();
        let options = serde_saphyr::options! { strict_booleans: true };
        assert_eq!(serde_saphyr::from_str_with_options::<Value>(&text, options).unwrap(), object, "{text}");
    }

    #[test]
    fn well_known_keys_lead_and_each_line_knows_its_parent() {
        let object = json!({"data": 1, "status": {"pools": [{"free": "1Gi"}]}, "kind": "K"});
        let found: Vec<_> = rows(&object).iter().map(|row| format!("{}|{}", row.parent, row.text)).collect();
        assert_eq!(
            found,
            ["|kind: K", "|status:", "status|  pools:", "status.pools[0]|    - free: 1Gi", "|data: 1"]
        );
    }
}
