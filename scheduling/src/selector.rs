//! Selecting objects by their labels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// An object's labels.
pub type Labels = BTreeMap<Arc<str>, Arc<str>>;

/// What a label must be.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Operator {
    /// One of these.
    In(Vec<Arc<str>>),
    /// Absent, or none of these.
    NotIn(Vec<Arc<str>>),
    /// Present.
    Exists,
    /// Absent.
    DoesNotExist,
    /// A larger integer.
    GreaterThan(i64),
    /// A smaller integer.
    LessThan(i64),
}

impl Operator {
    pub(crate) fn accepts(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[Arc<str>]| values.iter().any(|it| Some(&**it) == value);
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Self::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// A condition on one label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The label's key.
    pub key: Arc<str>,
    /// What its value must be.
    pub operator: Operator,
}

impl Requirement {
    /// The label must have exactly this value.
    pub fn equal(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In(vec![value.into()]) }
    }
}

/// As kubectl's `-l` takes it.
impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.operator {
            Operator::In(values) if values.len() == 1 => write!(formatter, "{key}={}", values[0]),
            Operator::NotIn(values) if values.len() == 1 => write!(formatter, "{key}!={}", values[0]),
            Operator::In(values) => write!(formatter, "{key} in ({})", values.join(",")),
            Operator::NotIn(values) => write!(formatter, "{key} notin ({})", values.join(",")),
            Operator::Exists => write!(formatter, "{key}"),
            Operator::DoesNotExist => write!(formatter, "!{key}"),
            Operator::GreaterThan(bound) => write!(formatter, "{key}>{bound}"),
            Operator::LessThan(bound) => write!(formatter, "{key}<{bound}"),
        }
    }
}

/// Requirements that must all hold. With none, it matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector(pub Vec<Requirement>);

impl LabelSelector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|it| it.operator.accepts(labels.get(&it.key).map(|value| &**value)))
    }

    /// The requirements that list their values. An index finds every match of the selector under any one of them.
    pub(crate) fn listed_values(&self) -> impl Iterator<Item = (&Arc<str>, &[Arc<str>])> {
        self.0.iter().filter_map(|it| match &it.operator {
            Operator::In(values) => Some((&it.key, &values[..])),
            _ => None,
        })
    }
}

/// Terms of which one must hold. With none, it matches no node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeSelector(pub Vec<NodeTerm>);

/// Conditions on a node that must all hold.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeTerm {
    /// Its `matchExpressions`.
    pub labels: LabelSelector,
    /// Its `matchFields`, which can only test the node's name.
    pub name: Vec<Operator>,
}
