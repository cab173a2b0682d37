//! Quantities by the name of their resource. CPU is in thousandths, and everything else in whole units.

use std::collections::BTreeMap;

use serde::de::{Deserialize, Deserializer, Error};

use crate::metadata::TextMap;
use crate::quantity;
use crate::shape::{Shape, Shaped};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Amounts(pub BTreeMap<String, i64>);

impl Amounts {
    pub fn get(&self, resource: &str) -> Option<i64> {
        self.0.get(resource).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(resource, &amount)| (resource.as_str(), amount))
    }

    pub fn set(&mut self, resource: impl Into<String>, amount: i64) {
        self.0.insert(resource.into(), amount);
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Takes from `other` the resources that this does not name.
    pub fn fill_from(&mut self, other: &Self) {
        self.combine(other, |own, _| own);
    }

    fn combine(&mut self, other: &Self, both: impl Fn(i64, i64) -> i64) {
        for (resource, amount) in other.iter() {
            self.set(resource, self.get(resource).map_or(amount, |own| both(own, amount)));
        }
    }
}

fn is_cpu(resource: &str) -> bool {
    matches!(resource, "cpu" | "requests.cpu" | "limits.cpu")
}

/// The amount as an exact Kubernetes quantity.
pub(super) fn quantity_of(resource: &str, amount: i64) -> String {
    let is_bytes =
        resource.ends_with("storage") || resource.ends_with("memory") || resource.contains("hugepages-");
    if is_cpu(resource) {
        if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") }
    } else if is_bytes {
        quantity::format(amount)
    } else {
        amount.to_string()
    }
}

impl<'de> Deserialize<'de> for Amounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut amounts = Self::default();
        for (resource, text) in TextMap::deserialize(deserializer)? {
            let amount = match &*text {
                "" => Ok(0),
                text if is_cpu(&resource) => quantity::parse_thousandths(text),
                text => quantity::parse(text),
            };
            amounts.set(resource, amount.map_err(D::Error::custom)?);
        }
        Ok(amounts)
    }
}

impl Shaped for Amounts {
    fn shape() -> Shape {
        Shape::all_keys()
    }
}
