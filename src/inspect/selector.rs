//! Label selectors, as `kubectl -l` takes them. kube can match one, but has no parser.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;

use anyhow::ensure;
use headroom_cluster::Identity;
use headroom_cluster::dump::{Dump, Object};
use headroom_cluster::names::{is_label_key, is_label_value};
use kube::core::{Expression, SelectorExt};
use serde::Deserialize;

#[derive(Debug, Clone)]
pub struct Selector(kube::core::Selector);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not of the form KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY")]
pub struct BadRequirement(String);

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }

    /// An object whose labels cannot be read has none.
    pub fn matches_object(&self, object: &Object) -> bool {
        #[derive(Deserialize, Default)]
        struct Labelled {
            metadata: Metadata,
        }
        #[derive(Deserialize, Default)]
        struct Metadata {
            labels: BTreeMap<String, String>,
        }
        let labelled: Labelled = serde_json::from_str(object.json.get()).unwrap_or_default();
        self.matches(&labelled.metadata.labels)
    }

    /// The names of the dump's nodes that match. None is an error, since an empty answer would hide a mistyped label.
    pub fn node_names(&self, dump: &Dump) -> anyhow::Result<HashSet<String>> {
        let nodes = dump.objects.iter().filter(|object| object.kind == "Node" && self.matches_object(object));
        let identities = nodes.filter_map(|node| Identity::of(node.json.get()).ok());
        let names: HashSet<String> = identities.map(|node| node.name.0).collect();
        ensure!(
            !names.is_empty(),
            "no node matches {self}; `kubectl get nodes --show-labels` lists the labels"
        );
        Ok(names)
    }
}

impl FromStr for Selector {
    type Err = BadRequirement;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() {
            return Ok(Self(kube::core::Selector::default()));
        }
        let mut is_in_set = false;
        let ends_requirement = |letter| {
            is_in_set = letter == '(' || (is_in_set && letter != ')');
            letter == ',' && !is_in_set
        };
        let mut expressions = Vec::new();
        for requirement in text.split(ends_requirement).map(str::trim) {
            expressions.push(expression(requirement).ok_or_else(|| BadRequirement(requirement.into()))?);
        }
        Ok(Self(expressions.into_iter().collect()))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

fn expression(text: &str) -> Option<Expression> {
    if let Some((left, right)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(left)?, value(right)?));
    }
    if let Some((left, right)) = text.split_once("==").or_else(|| text.split_once('=')) {
        return Some(Expression::Equal(key(left)?, value(right)?));
    }
    if let Some((head, set)) = text.split_once('(') {
        let values: BTreeSet<String> = set.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(char::is_whitespace)? {
            (left, "in") => Some(Expression::In(key(left)?, values)),
            (left, "notin") => Some(Expression::NotIn(key(left)?, values)),
            _ => None,
        };
    }
    match text.strip_prefix('!') {
        Some(absent) => key(absent).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

fn key(text: &str) -> Option<String> {
    is_label_key(text.trim()).then(|| text.trim().into())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_label_value(text)).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_kubectl() {
        let labels = [("example.com/zone", "a"), ("tier", "db"), ("blank", "")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        for (text, expected) in [
            ("", true),
            ("tier=db", true),
            ("tier == db , example.com/zone=a", true),
            ("tier=db,example.com/zone=b", false),
            ("tier!=db", false),
            ("absent!=db", true),
            ("blank=", true),
            ("tier in (web, db),!absent", true),
            ("tier in(web)", false),
            ("tier notin (web,db)", false),
            ("absent notin (web),tier", true),
            ("absent", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
        }
        for text in ["=db", "tier=a b", "tier in (db", "tier on (db)", "tier,", "a=b=c", "!", "a b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
