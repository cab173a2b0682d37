//! TLS: the serving certificate, its renewal, client certificates, and the connections between replicas.

mod credentials;
mod error;
mod files;

use std::sync::Arc;
use std::time::Duration;

use openssl::error::ErrorStack;
use openssl::ssl::{SniError, Ssl, SslAcceptorBuilder, SslContext, SslVerifyMode};
use slog::{Logger, info, warn};
use tokio::sync::watch;

use self::credentials::Credentials;
pub(crate) use self::error::TlsError;
use self::files::Contents;
pub use self::files::TlsFiles;

const LOOK_FOR_RENEWAL: Duration = Duration::from_secs(2);

/// Whom a port lets in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callers {
    /// Those with a certificate from `client-ca-file`, if that is set.
    Verified,
    Anyone,
}

/// A version of the files that OpenSSL has accepted.
struct Version {
    credentials: Credentials,
    server: SslContext,
    peer: SslContext,
}

impl Version {
    fn new(files: &TlsFiles, contents: &Contents, earlier: Option<&Self>) -> Result<Self, TlsError> {
        let credentials = Credentials::parse(files, contents, earlier.map(|earlier| &earlier.credentials))?;
        let server = credentials.acceptor()?.build().into_context();
        let peer = credentials.peer_context()?;
        Ok(Self { credentials, server, peer })
    }
}

/// Always the newest version of the files that was usable.
#[derive(Clone)]
pub(crate) struct Tls(watch::Receiver<Arc<Version>>);

impl Tls {
    /// Reads the files, and from then on looks for new versions of them.
    pub fn start(files: TlsFiles, log: Logger) -> Result<Self, TlsError> {
        let contents = files.read()?;
        let (sender, receiver) = watch::channel(Arc::new(Version::new(&files, &contents, None)?));
        actix::spawn(keep_renewed(files, contents, sender, log));
        Ok(Self(receiver))
    }

    /// An acceptor that switches each connection to the current certificate. Each acceptor has its own sessions
    /// and ticket keys, so a caller that one has let in cannot resume at another.
    pub fn acceptor(&self, callers: Callers) -> Result<SslAcceptorBuilder, ErrorStack> {
        let first = self.0.borrow().clone();
        let mut builder = first.credentials.acceptor()?;
        let current = self.0.clone();
        // OpenSSL calls this even when the client sends no name.
        builder.set_servername_callback(move |ssl, _| {
            ssl.set_ssl_context(&current.borrow().server).map_err(|_| SniError::ALERT_FATAL)
        });
        if callers == Callers::Verified && first.credentials.checks_clients() {
            let current = self.0.clone();
            // Another replica presents our own certificate, and the handshake proves that it has our key.
            builder.set_verify_callback(
                SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
                move |valid, check| {
                    let leaf = check.chain().and_then(|chain| chain.get(0));
                    valid || leaf.is_some_and(|leaf| current.borrow().credentials.is_own(leaf))
                },
            );
        }
        Ok(builder)
    }

    /// The serving certificate, and the issuers that are sent with it.
    pub fn chain_as_pem(&self) -> String {
        let current = self.0.borrow().clone();
        let pems = current.credentials.chain().iter().flat_map(|certificate| certificate.to_pem());
        String::from_utf8_lossy(&pems.collect::<Vec<_>>().concat()).into_owned()
    }

    /// When the first of the certificates that a caller relies on ends, in seconds since 1970.
    pub fn expiry(&self) -> Option<i64> {
        self.0.borrow().credentials.expiry()
    }

    /// For a connection to another replica. Pod addresses are in no certificate, so the peer must have the
    /// first name that our own certificate has.
    pub fn to_peer(&self) -> Result<Ssl, ErrorStack> {
        let current = self.0.borrow().clone();
        let mut ssl = Ssl::new(&current.peer)?;
        current.credentials.require_own_name(ssl.param_mut())?;
        Ok(ssl)
    }
}

/// The files are compared by content, since a mounted Secret changes by a swap of symlinks. A fault is logged
/// once, and again only when it changes.
async fn keep_renewed(files: TlsFiles, first: Contents, current: watch::Sender<Arc<Version>>, log: Logger) {
    let warn =
        |why: &str| warn!(log, "the certificate files are broken; keeping the old pair"; "error" => why);
    let mut last_read = Ok(first);
    loop {
        tokio::time::sleep(LOOK_FOR_RENEWAL).await;
        let read = files.read().map_err(|error| error.to_string());
        if read == last_read {
            continue;
        }
        let earlier = current.borrow().clone();
        match &read {
            Ok(contents) => match Version::new(&files, contents, Some(&earlier)) {
                Ok(renewed) => {
                    current.send_replace(Arc::new(renewed));
                    info!(log, "serving the renewed certificate");
                }
                Err(error) => warn(&error.to_string()),
            },
            Err(why) => warn(why),
        }
        last_read = read;
    }
}
