//! Why the certificate files cannot be served.

use std::io;
use std::path::PathBuf;

use openssl::error::ErrorStack;

/// Each message starts with the config key that names the file at fault.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error("{config_key}: cannot read {}: {source}", .path.display())]
    Unreadable { config_key: &'static str, path: PathBuf, source: io::Error },
    #[error("{config_key}: {} holds no PEM certificate", .path.display())]
    NoCertificate { config_key: &'static str, path: PathBuf, source: Option<ErrorStack> },
    #[error("key-file: {} holds no unencrypted PEM private key", .path.display())]
    NoKey { path: PathBuf, source: ErrorStack },
    #[error("key-file: {} is not the key of {}", .key.display(), .certificate.display())]
    WrongKey { key: PathBuf, certificate: PathBuf },
    #[error("cert-file: OpenSSL refuses it: {0}")]
    Refused(#[from] ErrorStack),
}
