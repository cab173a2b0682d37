//! Kubernetes' selectors as those of the scheduler's checks.

use headroom_scheduling::{self as model, Labels, NodeTerm, Operator, Requirement};

use crate::metadata::TextMap;
use crate::selector::{Expression, LabelSelector, NodeSelector, NodeSelectorTerm, TopologyTerm};

pub(super) fn labels(map: &TextMap) -> Labels {
    map.iter().map(|(key, value)| (key.as_str().into(), (**value).into())).collect()
}

pub(super) fn equal_to(map: &TextMap) -> model::LabelSelector {
    model::LabelSelector(map.iter().map(|(key, value)| Requirement::equal(key, value)).collect())
}

/// `None` if it is invalid, which the API server does not let it be.
pub(super) fn label_selector(selector: &LabelSelector) -> Option<model::LabelSelector> {
    let mut all = equal_to(&selector.labels);
    for expression in &selector.expressions {
        all.0.push(requirement(expression)?);
    }
    Some(all)
}

/// A term that is empty or invalid matches no node.
pub(super) fn node_selector(selector: &NodeSelector) -> model::NodeSelector {
    let read = |term: &NodeSelectorTerm| {
        let labels = term.expressions.iter().map(requirement).collect::<Option<_>>()?;
        let name = term.fields.iter().map(|it| operator(it).filter(|_| it.key == "metadata.name"));
        Some(NodeTerm { labels: model::LabelSelector(labels), name: name.collect::<Option<_>>()? })
    };
    model::NodeSelector(selector.terms.iter().filter_map(read).filter(is_not_empty).collect())
}

/// `None` for an empty list, which allows every node.
pub(super) fn allowed_topologies(terms: &[TopologyTerm]) -> Option<model::NodeSelector> {
    let requirement =
        |it: &Expression| Requirement { key: it.key.as_str().into(), operator: Operator::In(values(it)) };
    let read = |term: &TopologyTerm| NodeTerm {
        labels: model::LabelSelector(term.expressions.iter().map(requirement).collect()),
        name: Vec::new(),
    };
    (!terms.is_empty()).then(|| model::NodeSelector(terms.iter().map(read).filter(is_not_empty).collect()))
}

fn is_not_empty(term: &NodeTerm) -> bool {
    *term != NodeTerm::default()
}

fn requirement(expression: &Expression) -> Option<Requirement> {
    Some(Requirement { key: expression.key.as_str().into(), operator: operator(expression)? })
}

fn operator(expression: &Expression) -> Option<Operator> {
    let bound = || if let [value] = &expression.values[..] { value.parse().ok() } else { None };
    Some(match expression.operator.as_str() {
        "In" => Operator::In(values(expression)),
        "NotIn" => Operator::NotIn(values(expression)),
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::DoesNotExist,
        "Gt" => Operator::GreaterThan(bound()?),
        "Lt" => Operator::LessThan(bound()?),
        _ => return None,
    })
}

fn values(expression: &Expression) -> Vec<std::sync::Arc<str>> {
    expression.values.iter().map(|value| (**value).into()).collect()
}
