//! Why a manifest cannot be asked about.

use crate::error::ObjectError;
use crate::lenient::JsonError;
use crate::names::MAX_NAME_BYTES;

#[derive(Debug, thiserror::Error)]
pub(super) enum ManifestError {
    #[error(transparent)]
    Field(#[from] JsonError),
    #[error(transparent)]
    Identity(#[from] serde_json::Error),
    #[error(transparent)]
    Object(#[from] ObjectError),
    #[error("it is not an object")]
    NotAnObject,
    #[error("it is no claim")]
    NotAClaim,
    #[error("spec: it has no template")]
    NoTemplate,
    #[error("spec: resources: requests: storage: it is missing")]
    NoRequest,
    #[error("volumeClaimTemplates: one has no name")]
    UnnamedClaimTemplate,
    #[error("{name}: {source}")]
    InClaimTemplate { name: String, source: Box<Self> },
    #[error("a name is longer than {MAX_NAME_BYTES} characters")]
    OverlongName,
    #[error("at most {limit} classes can be supposed")]
    TooManyClasses { limit: usize },
    #[error("more than {limit} manifests are of kinds that cannot be judged")]
    TooManySkipped { limit: usize },
    #[error("a pod can have at most {limit} claims")]
    TooManyClaimsInPod { limit: usize },
    #[error("at most {pods} pods with {claims} claims can be planned at once")]
    TooLarge { pods: usize, claims: usize },
}
