//! The value of `-l`, and the objects of a dump that it selects.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::str::FromStr;

use anyhow::ensure;
use headroom_cluster::Identity;
use headroom_cluster::dump::{Dump, Object};
use headroom_cluster::label_query::{self, BadRequirement};
use kube::core::SelectorExt;
use serde::Deserialize;

#[derive(Debug, Clone)]
pub struct Selector(kube::core::Selector);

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
        label_query::parse(text).map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
