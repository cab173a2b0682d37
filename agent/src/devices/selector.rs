//! Label selectors over BlockDevices and Nodes.

use headroom_cluster::names;
use headroom_cluster::resources::{DeviceSelector, SelectorExpression};
use kube::core::{Expression, SelectorExt};

use super::labels::{self, Labels};

#[derive(Debug, thiserror::Error)]
pub enum SelectorError {
    #[error("{0:?} is not a label key")]
    Key(String),
    #[error("{0:?} is not a label value")]
    Value(String),
    #[error("{operator} on {key} needs values")]
    NeedsValues { operator: String, key: String },
    #[error("{operator} on {key} takes no values")]
    TakesNoValues { operator: String, key: String },
    #[error("the operator {0:?} is not In, NotIn, Exists or DoesNotExist")]
    Operator(String),
}

#[derive(Debug, Default)]
pub struct Selector {
    terms: Vec<Expression>,
}

impl Selector {
    /// A group's selector chooses the disks to format, so no part of it may be left out.
    pub fn strict(selector: &DeviceSelector) -> Result<Self, SelectorError> {
        let terms = expressions(selector).map(|expression| term(&expression)).collect::<Result<_, _>>()?;
        Ok(Self { terms })
    }

    /// Adds a filter's terms and returns what is wrong with it. Its valid terms still apply, since they
    /// exclude nothing that the whole was meant to admit.
    pub fn add_filter(&mut self, filter: &DeviceSelector) -> Vec<SelectorError> {
        let is_void = |expression: &SelectorExpression| {
            ["In", "NotIn"].contains(&expression.operator.as_str())
                && expression.values.as_ref().is_none_or(Vec::is_empty)
        };
        let mut errors = Vec::new();
        for mut expression in expressions(filter) {
            // No label can have an invalid value, so the list means the same without it.
            if let ("In" | "NotIn", Some(values)) = (expression.operator.as_str(), &mut expression.values) {
                let invalid = values.extract_if(.., |value| !names::is_label_value(value));
                errors.extend(invalid.map(SelectorError::Value));
            }
            if is_void(&expression) {
                continue;
            }
            match term(&expression) {
                Ok(term) => self.terms.push(term),
                Err(error) => errors.push(error),
            }
        }
        errors
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms.iter().all(|term| term.matches(labels))
    }

    /// Whether it asks for something. Terms that only exclude admit whatever nobody has thought of.
    pub fn asks_for_a_label(&self) -> bool {
        self.terms.iter().any(|term| matches!(term, Expression::In(..) | Expression::Exists(_)))
    }

    /// For the API server to apply.
    pub fn to_query(&self) -> kube::core::Selector {
        self.terms.iter().cloned().collect()
    }

    /// The devices that are asked for by name.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let lists = self.terms.iter().filter_map(|term| match term {
            Expression::In(key, names) if key == labels::NAME => Some(names),
            _ => None,
        });
        lists.flatten()
    }
}

fn expressions(selector: &DeviceSelector) -> impl Iterator<Item = SelectorExpression> {
    let equalities = selector.match_labels.iter().flatten().map(|(key, value)| SelectorExpression {
        key: key.clone(),
        operator: "In".to_owned(),
        values: Some(vec![value.clone()]),
    });
    equalities.chain(selector.match_expressions.iter().flatten().cloned())
}

fn term(expression: &SelectorExpression) -> Result<Expression, SelectorError> {
    let (key, values) = (expression.key.clone(), expression.values.clone().unwrap_or_default());
    if !names::is_label_key(&key) {
        return Err(SelectorError::Key(key));
    }
    if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
        return Err(SelectorError::Value(value.clone()));
    }
    match (expression.operator.as_str(), values.is_empty()) {
        ("In", false) => Ok(Expression::In(key, values.into_iter().collect())),
        ("NotIn", false) => Ok(Expression::NotIn(key, values.into_iter().collect())),
        ("Exists", true) => Ok(Expression::Exists(key)),
        ("DoesNotExist", true) => Ok(Expression::DoesNotExist(key)),
        (operator @ ("In" | "NotIn"), true) => {
            Err(SelectorError::NeedsValues { operator: operator.into(), key })
        }
        (operator @ ("Exists" | "DoesNotExist"), false) => {
            Err(SelectorError::TakesNoValues { operator: operator.into(), key })
        }
        (operator, _) => Err(SelectorError::Operator(operator.into())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_filter_drops_what_is_empty_and_reports_what_is_invalid() {
        for (expression, admits, is_invalid) in [
            (json!({"key": "a", "operator": "In", "values": ["1"]}), true, false),
            (json!({"key": "a", "operator": "NotIn", "values": ["1"]}), false, false),
            (json!({"key": "z", "operator": "NotIn", "values": ["1"]}), true, false),
            (json!({"key": "a", "operator": "DoesNotExist"}), false, false),
            (json!({"key": "a", "operator": "In", "values": []}), true, false),
            (json!({"key": "a", "operator": "NotIn", "values": null}), true, false),
            (json!({"key": "a", "operator": "Near", "values": ["2"]}), true, true),
            (json!({"key": "a", "operator": "Exists", "values": ["2"]}), true, true),
            (json!({"key": "a b", "operator": "Exists"}), true, true),
            (json!({"key": "a", "operator": "In", "values": ["/dev/sda"]}), true, true),
            (json!({"key": "a", "operator": "NotIn", "values": ["/dev/sda", "1"]}), false, true),
            (json!({"key": "a", "operator": "NotIn", "values": ["/dev/sda", "2"]}), true, true),
            (json!({"key": "a", "operator": "In", "values": ["/dev/sda", "2"]}), false, true),
            (json!({"key": "a", "operator": "In", "values": ["/dev/sda", "1"]}), true, true),
        ] {
            let filter = json!({"matchLabels": {"b": "2"}, "matchExpressions": [expression]});
            let mut selector = Selector::default();
            let errors = selector.add_filter(&serde_json::from_value(filter).unwrap());
            let labels = |b: &str| Labels::from([("a".into(), "1".into()), ("b".into(), b.into())]);
            assert_eq!(
                (selector.matches(&labels("2")), !errors.is_empty()),
                (admits, is_invalid),
                "{expression}"
            );
            assert!(!selector.matches(&labels("3")), "the rest of the filter applies: {expression}");
        }
    }

    #[test]
    fn an_empty_list_does_not_give_a_group_every_disk() {
        let selector = json!({"matchExpressions": [{"key": "a", "operator": "In", "values": []}]});
        assert!(Selector::strict(&serde_json::from_value(selector).unwrap()).is_err());
    }
}
