//! One line of a pod's log. Text passes as it is, and a JSON record is made readable.

use serde_json::{Map, Value};

use super::objects::Selection;
use super::output::{DIM, GREEN, Line, PLAIN, RED, YELLOW};

/// The fields in which a record names an object as `namespace/name`, and the plural of its kind.
const SUBJECT_FIELDS: [(&str, &str); 2] = [("pod", "pods"), ("claim", "persistentvolumeclaims")];
const TIME_FIELDS: [&str; 3] = ["ts", "time", "timestamp"];
const TRACE_FIELDS: [&str; 2] = ["traceid", "reconcileID"];

/// The watched objects, so that records about others can be left out.
pub struct Interest(pub Vec<Selection>);

impl Interest {
    /// Continues `line` with `text`, or gives `None` for a record about an object that is not watched.
    pub fn render(&self, line: Line, text: &str) -> Option<Line> {
        match serde_json::from_str::<Map<String, Value>>(text) {
            Ok(record) if record.get("msg").is_some_and(Value::is_string) => {
                self.covers(&record).then(|| render_record(line, record))
            }
            _ => Some(line.with(PLAIN, text)),
        }
    }

    fn covers(&self, record: &Map<String, Value>) -> bool {
        let verdicts = SUBJECT_FIELDS.iter().filter_map(|(field, plural)| {
            let (namespace, name) = record.get(*field)?.as_str()?.split_once('/')?;
            let mut of_kind = self.0.iter().filter(|it| it.kind.resource.plural == *plural).peekable();
            of_kind.peek()?;
            Some(of_kind.any(|it| {
                it.namespace.as_ref().is_none_or(|it| it == namespace)
                    && it.name.as_ref().is_none_or(|it| it == name)
            }))
        });
        verdicts.reduce(|one, other| one || other).unwrap_or(true)
    }
}

fn render_record(mut line: Line, mut record: Map<String, Value>) -> Line {
    let mut take = |key: &str| {
        record.remove(key).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    for key in TIME_FIELDS {
        take(key);
    }
    if let Some(trace) = TRACE_FIELDS.iter().find_map(|key| take(key)) {
        line = line.with(DIM, format!("{trace:.8} "));
    }
    if let Some(level) = take("level").map(|level| level.to_uppercase()) {
        let style = match level.get(..3) {
            Some("ERR" | "CRI" | "FAT") => RED,
            Some("WAR") => YELLOW,
            Some("INF") => GREEN,
            _ => DIM,
        };
        line = line.with(style, format!("{level} "));
    }
    line = line.with(PLAIN, take("msg").unwrap_or_default());
    for (key, value) in record {
        let word = value.as_str().filter(|text| !text.is_empty() && !text.contains([' ', '"']));
        line = line
            .with(DIM, format!(" {key}="))
            .with(PLAIN, word.map_or_else(|| value.to_string(), String::from));
    }
    line
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::api::ApiResource;

    use super::super::targets::ServedKind;
    use super::*;

    fn shown(interest: &Interest, text: &str) -> Option<String> {
        interest.render(Line::default(), text).map(|line| line.plain())
    }

    #[test]
    fn a_record_is_reformatted_and_anything_else_passes() {
        let everything = Interest(Vec::new());
        let record = r#"{"msg":"filtered","level":"info","ts":"x","traceid":"0123456789abcdef","pod":"a/b","why":"no room"}"#;
        assert_eq!(shown(&everything, record).unwrap(), r#"01234567 INFO filtered pod=a/b why="no room""#);
        for text in ["I0101 plain text", r#"{"no":"message"}"#, "{broken"] {
            assert_eq!(shown(&everything, text).unwrap(), text);
        }
    }

    #[test]
    fn a_record_about_another_pod_is_hidden() {
        let kind =
            ServedKind { resource: ApiResource::erase::<Pod>(&()), is_namespaced: true, short_names: vec![] };
        let (namespace, name) = (Some("shop".into()), Some("db".into()));
        let interest = Interest(vec![Selection {
            label: "pod".into(),
            kind,
            namespace,
            name,
            labels: None,
            is_implied: false,
        }]);
        let is_shown = |fields: &str| shown(&interest, &format!(r#"{{"msg":"m"{fields}}}"#)).is_some();
        assert!(is_shown("") && is_shown(r#","pod":"shop/db""#) && is_shown(r#","claim":"bank/data""#));
        assert!(!is_shown(r#","pod":"shop/web""#) && !is_shown(r#","pod":"bank/db""#));
    }
}
