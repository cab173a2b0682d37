//! Reading the certificate files.

use std::fs;
use std::path::{Path, PathBuf};

use super::error::TlsError;

/// The PEM files of the API port. They are read again every few seconds, so they may be renewed in place.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    /// The serving certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key, unencrypted.
    pub key: PathBuf,
    /// If set, only callers with a certificate from one of these authorities are served.
    pub client_authority: Option<PathBuf>,
}

/// The bytes of every file, to tell when one has changed. OpenSSL skips a byte order mark by itself.
#[derive(PartialEq)]
pub(super) struct Contents {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub client_authority: Option<Vec<u8>>,
    /// `ca.crt` beside the certificate, as a Secret has it; empty if there is none.
    pub own_authority: Vec<u8>,
}

impl TlsFiles {
    pub(super) fn read(&self) -> Result<Contents, TlsError> {
        let read = |config_key, path: &Path| {
            fs::read(path).map_err(|source| TlsError::Unreadable { config_key, path: path.into(), source })
        };
        Ok(Contents {
            certificate: read("cert-file", &self.certificate)?,
            key: read("key-file", &self.key)?,
            client_authority: match &self.client_authority {
                Some(path) => Some(read("client-ca-file", path)?),
                None => None,
            },
            own_authority: fs::read(self.certificate.with_file_name("ca.crt")).unwrap_or_default(),
        })
    }
}
