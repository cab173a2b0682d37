//! `status.conditions` as a table.

use anstyle::Style;
use jiff::Timestamp;
use serde_json::Value;

use super::output::{DIM, GREEN, Line, PLAIN, RED, YELLOW};

/// A kubelet renews these all the time, and they say nothing new.
const HEARTBEATS: [&str; 2] = ["lastHeartbeatTime", "lastProbeTime"];

/// Takes the conditions out of `object`. A field of that name and another shape stays, for the diff.
pub fn take(object: &mut Value) -> Vec<Value> {
    let Some(status) = object.get_mut("status").and_then(Value::as_object_mut) else { return Vec::new() };
    let Some(Value::Array(listed)) = status.get_mut("conditions") else { return Vec::new() };
    if !listed.iter().all(|condition| condition["type"].is_string()) {
        return Vec::new();
    }
    let mut conditions = std::mem::take(listed);
    status.remove("conditions");
    for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
        condition.retain(|key, _| !HEARTBEATS.contains(&key.as_str()));
    }
    conditions
}

/// What the rows of one table share.
pub struct Table {
    pub generation: Option<i64>,
    pub now: Timestamp,
    /// Where messages are cut.
    pub width: Option<usize>,
}

impl Table {
    /// A row for each of `after`, marked `+` if new and `~` if changed, then a `-` row for each that went.
    pub fn rows(&self, before: &[Value], after: &[Value]) -> Vec<Line> {
        let has_type =
            |list: &[Value], condition: &Value| list.iter().any(|it| it["type"] == condition["type"]);
        let present =
            after.iter().map(|condition| match (before.contains(condition), has_type(before, condition)) {
                (true, _) => (' ', DIM, condition),
                (false, true) => ('~', YELLOW, condition),
                (false, false) => ('+', GREEN, condition),
            });
        let gone = before.iter().filter(|old| !has_type(after, old)).map(|old| ('-', RED, old));
        let rows: Vec<_> = present.chain(gone).collect();
        let type_width = rows.iter().map(|(.., it)| field(it, "type").chars().count()).max().unwrap_or(0);
        rows.into_iter().map(|(mark, style, it)| self.row(mark, style, it, type_width.min(40))).collect()
    }

    fn row(&self, mark: char, style: Style, condition: &Value, type_width: usize) -> Line {
        let currency = match (condition["observedGeneration"].as_i64(), self.generation) {
            (Some(seen), Some(current)) if seen < current => '◌',
            (Some(_), _) => '⊙',
            (None, _) => '∅',
        };
        let [kind, status, reason, message] =
            ["type", "status", "reason", "message"].map(|key| field(condition, key));
        let (verdict, verdict_style) = match status {
            "True" => ('✓', GREEN),
            "False" => ('✗', RED),
            _ => ('?', YELLOW),
        };
        let since = field(condition, "lastTransitionTime").parse::<Timestamp>();
        let age = since.map_or("-".into(), |since| age(self.now.duration_since(since).as_secs()));
        let facts = format!(" ⏱{age:<4} {kind:<type_width$} {status} {reason}");
        let line = Line::default()
            .with(DIM, "  │ ")
            .with(style, format!("{mark} {currency}"))
            .with(verdict_style, verdict)
            .with(if mark == ' ' { PLAIN } else { style }, facts.trim_end());
        if message.is_empty() {
            return line;
        }
        let room =
            self.width.map_or(usize::MAX, |width| width.saturating_sub(line.plain().chars().count() + 2));
        line.with(DIM, format!("  {}", cut(message, room)))
    }
}

fn field<'a>(condition: &'a Value, key: &str) -> &'a str {
    condition[key].as_str().unwrap_or_default()
}

fn age(seconds: i64) -> String {
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(size, _)| seconds >= *size);
    let (size, letter) = unit.unwrap_or((1, 's'));
    format!("{}{letter}", seconds.max(0) / size)
}

fn cut(message: &str, room: usize) -> String {
    let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
    if message.chars().count() <= room {
        return message;
    }
    message.chars().take(room.saturating_sub(1)).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(width: Option<usize>, before: &[Value], after: &[Value]) -> Vec<String> {
        let table = Table { generation: Some(2), now: "2026-01-01T00:05:30Z".parse().unwrap(), width };
        table.rows(before, after).iter().map(Line::plain).collect()
    }

    #[test]
    fn rows_show_change_currency_status_and_age() {
        let same = json!({"type": "Ready", "status": "True", "reason": "Fine", "observedGeneration": 2,
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let before = [same.clone(), json!({"type": "Up", "status": "True"}), json!({"type": "Old"})];
        let after =
            [same, json!({"type": "Up", "status": "False", "observedGeneration": 1}), json!({"type": "New"})];
        let rows = [
            "  │   ⊙✓ ⏱5m   Ready True Fine",
            "  │ ~ ◌✗ ⏱-    Up    False",
            "  │ + ∅? ⏱-    New",
            "  │ - ∅? ⏱-    Old",
        ];
        assert_eq!(shown(None, &before, &after), rows);
    }

    #[test]
    fn a_message_is_cut_to_the_terminal_only() {
        let long = [json!({"type": "T", "status": "True", "message": "é".repeat(100)})];
        assert_eq!(shown(Some(60), &[], &long)[0].chars().count(), 60);
        assert!(shown(None, &[], &long)[0].ends_with(&"é".repeat(100)));
    }

    #[test]
    fn conditions_of_another_shape_stay_in_the_object() {
        let mut object = json!({"status": {"conditions": ["sunny"]}});
        assert!(take(&mut object).is_empty());
        assert_eq!(object["status"]["conditions"][0], "sunny");
    }
}
