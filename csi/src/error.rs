//! Why the driver could not start, or had to stop.

use std::path::PathBuf;

/// Why the driver could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kubeconfig or the service account is unusable.
    #[error("cannot make a Kubernetes client")]
    Client(#[source] Box<kube::Error>),
    /// The socket cannot be opened.
    #[error("cannot listen at the --endpoint {}", path.display())]
    Listen {
        /// The socket's path.
        path: PathBuf,
        /// What the system answered.
        source: std::io::Error,
    },
    /// The handlers for SIGINT and SIGTERM cannot be installed.
    #[error("cannot handle signals")]
    Signals(#[source] std::io::Error),
    /// The first command failed, for the reason in the text, so no later one would work.
    #[error("{0}; check --command-prefix, and that the node has util-linux")]
    Commands(String),
    /// With `--probe`: no driver answers.
    #[error("no driver is ready at the --endpoint {}", path.display())]
    Probe {
        /// The socket's path.
        path: PathBuf,
        /// How the call failed.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The gRPC server ended.
    #[error("cannot serve")]
    Serve(#[source] Box<dyn std::error::Error + Send + Sync>),
}
