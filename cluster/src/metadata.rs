//! The parts of `metadata` that translation reads.

use std::collections::BTreeMap;

use crate::lenient;
use crate::lenient::Text;

pub(crate) type TextMap = BTreeMap<String, Text>;

lenient! {
    pub(crate) struct Metadata {
        name = "name": Text,
        namespace = "namespace": Text,
        uid = "uid": Text,
        labels = "labels": TextMap,
        annotations = "annotations": TextMap,
        created = "creationTimestamp": String,
        deletion = "deletionTimestamp": Option<Text>,
    }

    /// Enough of an object to tell which it is, even if the rest cannot be read.
    pub struct Identity {
        name = "name": Text,
        namespace = "namespace": Text,
        resource_version = "resourceVersion": Text,
    }

    struct Identified { metadata = "metadata": Identity }
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| &**value).filter(|value| !value.is_empty())
    }

    pub fn namespace(&self) -> &str {
        or_default_namespace(&self.namespace)
    }
}

/// Manifests that people write often leave it out.
pub(crate) fn or_default_namespace(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

impl Identity {
    pub fn of(json: &str) -> Result<Self, String> {
        serde_json::from_str::<Identified>(json)
            .map(|object| object.metadata)
            .map_err(|error| error.to_string())
    }

    /// Resource versions of one kind are increasing integers. One that is not counts as the oldest.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{}{slash}{}", &*self.namespace, &*self.name)
    }
}
