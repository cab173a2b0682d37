//! Nodes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::selector::Labels;

/// Amounts by the resource's name: thousandths for `cpu`, and whole units for any other.
pub type Resources = BTreeMap<Arc<str>, i64>;

/// What the checks read of a Node.
#[derive(Debug, Clone, Default)]
pub struct Node {
    /// Its name.
    pub name: Arc<str>,
    /// All of its labels.
    pub labels: Labels,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    /// Those that keep pods off. `PreferNoSchedule` does not.
    pub taints: Vec<Taint>,
    /// `None` if the object does not say, as in a manifest or an older snapshot.
    pub allocatable: Option<Resources>,
    /// Its `Ready` condition, if it has one. The scheduler goes by the taints that follow from it.
    pub ready: Option<bool>,
}

/// A mark that keeps off the pods that do not tolerate it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Taint {
    /// Its key.
    pub key: Arc<str>,
    /// May be empty.
    pub value: Arc<str>,
    /// Whom it keeps off.
    pub effect: Effect,
}

/// The effect of a taint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Only the scheduler heeds it.
    NoSchedule,
    /// The kubelet does too.
    NoExecute,
}

/// As `kubectl taint` takes it.
impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}
