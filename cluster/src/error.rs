//! Why an object cannot be turned into facts. Each message starts with the path of the field to blame.

use crate::csi_class::ParameterError;
use crate::lenient::JsonError;
use crate::quantity::QuantityError;
use crate::selector::InvalidOperator;
use crate::text::YamlError;

/// The object is left out.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ObjectError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("metadata: it has no name")]
    NoName,
    #[error("spec: resources: requests: storage: it is negative")]
    NegativeRequest,
    #[error("spec: selector: {0}")]
    Selector(#[source] InvalidOperator),
    #[error("spec: size: {0}")]
    VolumeSize(#[source] QuantityError),
    #[error("spec: volumeAccess: {0:?} is not known")]
    UnknownVolumeAccess(String),
    #[error("nodeTopology: {0}")]
    NodeTopology(#[source] InvalidOperator),
}

/// The StorageClass stays known, so that its claims are refused with this reason and not passed unchecked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ClassError {
    #[error("annotation {key}: {why}")]
    Annotation { key: &'static str, why: String },
    #[error(transparent)]
    Parameter(#[from] ParameterError),
    #[error("parameter {0} is missing")]
    MissingParameter(&'static str),
    #[error("parameter {key}: {source}")]
    NotYaml { key: &'static str, source: YamlError },
    #[error("parameter {key} is not a regular expression: {source}")]
    NotARegex { key: &'static str, source: regex_lite::Error },
}
