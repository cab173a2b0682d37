//! Why the agent could not start, or had to stop.

/// Why the agent could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kubeconfig or the service account is unusable.
    #[error("cannot make a Kubernetes client")]
    Client(#[source] Box<kube::Error>),
    /// A port for the probes or the metrics cannot be opened.
    #[error("cannot listen at the {flag} address")]
    Listen {
        /// The flag that gave the address.
        flag: &'static str,
        /// What the system answered.
        source: std::io::Error,
    },
    /// The handlers for SIGINT and SIGTERM cannot be installed.
    #[error("cannot handle signals")]
    Signals(#[source] std::io::Error),
    /// The first commands failed, for the reason in the text, so no later one would work.
    #[error("{0}; check --command-prefix and --lvm-program")]
    Commands(String),
    /// The actor that runs the passes had died by the time it was told to stop.
    #[error("the reconciler stopped unexpectedly")]
    Stopped,
}
