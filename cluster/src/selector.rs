//! Kubernetes' three ways of selecting nodes, as the ledger's selectors.

use headroom_ledger::labels::{Operator, Requirement, Selector, Subject};

use crate::lenient::Text;
use crate::metadata::TextMap;
use crate::shape::object_fields;

#[derive(Debug, thiserror::Error)]
#[error("invalid operator {operator:?} for {key}")]
pub(crate) struct InvalidOperator {
    operator: String,
    key: String,
}

object_fields! {
    pub(crate) struct Expression { key = "key": String, operator = "operator": String, values = "values": Vec<Text> }

    pub(crate) struct NodeSelector { terms = "nodeSelectorTerms": Vec<NodeSelectorTerm> }

    pub(crate) struct NodeSelectorTerm {
        expressions = "matchExpressions": Vec<Expression>,
        fields = "matchFields": Vec<Expression>,
    }

    pub(crate) struct TopologyTerm { expressions = "matchLabelExpressions": Vec<Expression> }

    pub(crate) struct LabelSelector {
        labels = "matchLabels": TextMap,
        expressions = "matchExpressions": Vec<Expression>,
    }
}

/// Tells the ledger which labels usually hold the name of their node.
fn label(key: &str) -> Subject<'_> {
    let names_node = matches!(key.rsplit('/').next(), Some("hostname" | "node" | "nodename"));
    if names_node { Subject::NameLabel(key) } else { Subject::Label(key) }
}

impl Expression {
    /// `None` if it is invalid.
    fn requirement(&self, subject: Subject<'_>) -> Option<Requirement> {
        let bound = || if let [value] = &self.values[..] { value.parse().ok() } else { None };
        let operator = match self.operator.as_str() {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::GreaterThan(bound()?),
            "Lt" => Operator::LessThan(bound()?),
            _ => return None,
        };
        Some(Requirement::new(subject, operator, &self.values))
    }
}

impl NodeSelector {
    /// As in kube-scheduler, a term that is empty or invalid matches no node.
    pub fn selector(&self) -> Selector {
        let term = |term: &NodeSelectorTerm| -> Option<Vec<Requirement>> {
            let labels = term.expressions.iter().map(|it| it.requirement(label(&it.key)));
            let fields = term
                .fields
                .iter()
                .map(|it| it.requirement(Subject::Name).filter(|_| it.key == "metadata.name"));
            labels.chain(fields).collect()
        };
        Selector::any_of(self.terms.iter().filter_map(term).filter(|term| !term.is_empty()))
    }
}

/// `None` for an empty list, which allows every node.
pub(crate) fn allowed_topologies(terms: &[TopologyTerm]) -> Option<Selector> {
    let requirement = |it: &Expression| Requirement::new(label(&it.key), Operator::In, &it.values);
    let listed = terms.iter().map(|term| term.expressions.iter().map(requirement).collect::<Vec<_>>());
    (!terms.is_empty()).then(|| Selector::any_of(listed.filter(|term| !term.is_empty())))
}

impl LabelSelector {
    pub fn selector(&self) -> Result<Selector, InvalidOperator> {
        let labels =
            self.labels.iter().map(|(key, value)| Ok(Requirement::new(label(key), Operator::In, &[value])));
        let expressions = self.expressions.iter().map(|it| {
            it.requirement(label(&it.key))
                .ok_or_else(|| InvalidOperator { operator: it.operator.clone(), key: it.key.clone() })
        });
        labels.chain(expressions).collect::<Result<_, _>>().map(Selector::all_of)
    }

    /// The same text for selectors that say the same, much as kubectl writes them.
    pub fn text(&self) -> String {
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={}", &**value));
        let expressions = self.expressions.iter().map(|it| {
            let mut values: Vec<&str> = it.values.iter().map(|value| &**value).collect();
            values.sort_unstable();
            match (it.operator.as_str(), &values[..]) {
                ("In", [value]) => format!("{}={value}", it.key),
                (operator, _) => format!("{} {operator} ({})", it.key, values.join(" ")),
            }
        });
        let mut parts: Vec<String> = labels.chain(expressions).collect();
        parts.sort_unstable();
        parts.join(",")
    }
}
