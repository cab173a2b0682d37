//! The error of one call.
//!
//! Its code matters. After `Aborted`, `DeadlineExceeded` and `Unavailable` the caller assumes that the call may
//! have had an effect, and repeats or undoes it. After any other it assumes that nothing is left behind.

use headroom_cluster::csi_class::ParameterError;
use headroom_cluster::escape::printable;
use tonic::{Code, Status};

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{code:?}: {message}")]
pub struct Failure {
    pub code: Code,
    /// Ends up in an event of the claim or the pod.
    pub message: String,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub fn precondition(message: impl Into<String>) -> Self {
        Self::new(Code::FailedPrecondition, message)
    }
}

impl From<ParameterError> for Failure {
    fn from(error: ParameterError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let code = if status.code == 409 { Code::Aborted } else { Code::Unavailable };
                Self::new(code, format!("the API server answered {}: {}", status.code, status.message))
            }
            other => Self::new(Code::Unavailable, format!("the API server did not answer: {other}")),
        }
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code, printable(&failure.message))
    }
}
