//! What changed between two versions of an object.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use similar::{Algorithm, DiffTag};

use super::conditions::{self, Table};
use super::outline::{self, Row};
use super::output::{self, Block, CYAN, DIM, GREEN, Line, RED};

const HIDDEN_METADATA: [&str; 4] = ["managedFields", "resourceVersion", "uid", "creationTimestamp"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// After this the diff is still right, but may be longer than needed.
const SEARCH_LIMIT: Duration = Duration::from_millis(200);

/// An object without its noise.
#[derive(PartialEq)]
pub struct View {
    body: Value,
    conditions: Vec<Value>,
}

impl View {
    pub fn of(mut body: Value) -> Self {
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| !HIDDEN_METADATA.contains(&key.as_str()));
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove(LAST_APPLIED);
                if annotations.is_empty() {
                    metadata.remove("annotations");
                }
            }
        }
        Self { conditions: conditions::take(&mut body), body }
    }

    /// The whole object.
    pub fn show(&self) -> Block {
        let rows = outline::rows(&self.body).into_iter();
        let lines = rows.map(|row| Line::default().with(DIM, format!("  │ {}", row.text))).collect();
        self.framed("conditions", &self.conditions, lines)
    }

    /// The lines that differ from `before`, under their paths.
    pub fn show_since(&self, before: &Self) -> Block {
        let title =
            if self.conditions == before.conditions { "conditions (unchanged)" } else { "conditions" };
        self.framed(
            title,
            &before.conditions,
            hunks(&outline::rows(&before.body), &outline::rows(&self.body)),
        )
    }

    fn framed(&self, title: &str, earlier_conditions: &[Value], body: Block) -> Block {
        let frame = |text: &str| Line::default().with(DIM, text);
        let generation = self.body["metadata"]["generation"].as_i64();
        let table = Table { generation, now: Timestamp::now(), width: output::width() };
        let mut block = table.rows(earlier_conditions, &self.conditions);
        if block.is_empty() {
            block.push(frame("  ┌"));
        } else {
            block.insert(0, frame(&format!("  ┌ {title}")));
            block.extend((!body.is_empty()).then(|| frame("  ├──")));
        }
        block.extend(body);
        block.push(frame("  └"));
        block
    }
}

fn hunks(before: &[Row], after: &[Row]) -> Block {
    let deadline = Some(Instant::now() + SEARCH_LIMIT);
    let mut block = Block::new();
    let mut heading: Option<&str> = None;
    for operation in similar::capture_diff_slices_deadline(Algorithm::Patience, before, after, deadline) {
        let (tag, removed, added) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            continue;
        }
        for (rows, sign, style) in [(&before[removed], '-', RED), (&after[added], '+', GREEN)] {
            for (index, row) in rows.iter().enumerate() {
                // Within a run of lines, the children of a shown line need no heading of their own.
                if !heading
                    .is_some_and(|path| path == row.parent || (index > 0 && contains(path, &row.parent)))
                {
                    let path = if row.parent.is_empty() { "." } else { &row.parent };
                    block.push(Line::default().with(DIM, "  │ ").with(CYAN, format!("── {path}")));
                    heading = Some(&row.parent);
                }
                block.push(Line::default().with(DIM, "  │ ").with(style, format!("{sign}{}", row.text)));
            }
        }
    }
    block
}

fn contains(outer: &str, inner: &str) -> bool {
    outer.is_empty() || inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with(['.', '[']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(before: Value, after: Value) -> Vec<String> {
        View::of(after).show_since(&View::of(before)).iter().map(Line::plain).collect()
    }

    #[test]
    fn each_change_stands_under_its_path_without_context() {
        let group = |free, pool| json!({"status": {"pools": [{"name": "a", "used": pool}], "size": 9, "vgFree": free}});
        let expected = [
            "  ┌",
            "  │ ── status.pools[0]",
            "  │ -      used: 1",
            "  │ +      used: 2",
            "  │ ── status",
            "  │ -  vgFree: 100Gi",
            "  │ +  vgFree: 90Gi",
            "  └",
        ];
        assert_eq!(changes(group("100Gi", 1), group("90Gi", 2)), expected);
    }

    #[test]
    fn a_new_subtree_has_one_heading() {
        let lines = changes(json!({"spec": {"a": 1}}), json!({"spec": {"a": 1, "b": {"c": [2]}}}));
        assert_eq!(lines, ["  ┌", "  │ ── spec", "  │ +  b:", "  │ +    c:", "  │ +      - 2", "  └"]);
    }

    #[test]
    fn bookkeeping_and_heartbeats_are_no_change() {
        let node = |metadata, beat| {
            let conditions = json!([{"type": "Ready", "lastHeartbeatTime": beat}]);
            View::of(json!({"metadata": metadata, "status": {"conditions": conditions}}))
        };
        let noisy =
            json!({"resourceVersion": "2", "managedFields": [{}], "annotations": {LAST_APPLIED: "{}"}});
        assert!(node(json!({"resourceVersion": "1"}), "1") == node(noisy, "2"));
        assert!(node(json!({}), "1") != node(json!({"annotations": {"a": "b"}}), "1"));
    }
}
