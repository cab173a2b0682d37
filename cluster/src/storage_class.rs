//! The fields of a StorageClass, from which its driver tells where its volumes go.

use std::fmt::Display;

use crate::error::ClassError;
use crate::metadata::{Metadata, TextMap};
use crate::selector::TopologyTerm;
use crate::shape::object_fields;

object_fields! {
    pub(crate) struct StorageClass {
        metadata = "metadata": Metadata,
        provisioner = "provisioner": String,
        parameters = "parameters": TextMap,
        binding_mode = "volumeBindingMode": String,
        topologies = "allowedTopologies": Vec<TopologyTerm>,
    }
}

impl StorageClass {
    /// It is the default mode.
    pub fn is_immediate(&self) -> bool {
        self.binding_mode != "WaitForFirstConsumer"
    }

    /// `None` if it is absent or empty.
    pub fn annotation<T, E: Display>(
        &self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ClassError> {
        let value = self.metadata.annotation(key).map(|text| parse(text.trim())).transpose();
        value.map_err(|why| ClassError::Annotation { key, why: why.to_string() })
    }

    /// `None` if it is absent or empty. The key must be among the `class_parameters` of the driver's module.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(|value| &**value).filter(|value| !value.is_empty())
    }
}
