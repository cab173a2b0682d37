//! TLS: the serving certificate, its renewal, client certificates, and the connections between replicas.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    AlpnError, SniError, Ssl, SslAcceptor, SslAcceptorBuilder, SslContext, SslContextBuilder, SslMethod,
    SslVerifyMode, SslVersion, select_next_proto,
};
use openssl::x509::X509;
use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use slog::{Logger, info, warn};
use tokio::sync::watch;

const LOOK_FOR_RENEWAL: Duration = Duration::from_secs(2);

/// Replicas see a renewed Secret up to a minute apart, and must recognise each other meanwhile.
const OWN_CERTIFICATES_KEPT: usize = 3;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// If set, only callers with a certificate from one of these authorities are served.
    pub client_authority: Option<PathBuf>,
}

/// The bytes of every file, to tell when one has changed.
#[derive(PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    client_authority: Option<Vec<u8>>,
    /// `ca.crt` beside the certificate, as a Secret has it.
    own_authority: Vec<u8>,
}

impl TlsFiles {
    fn read(&self) -> Result<Contents, String> {
        let read = |key: &str, path: &Path| {
            let bytes = std::fs::read(path)
                .map_err(|error| format!("{key}: cannot read {}: {error}", path.display()))?;
            Ok::<_, String>(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).to_vec())
        };
        Ok(Contents {
            certificate: read("cert-file", &self.certificate)?,
            key: read("key-file", &self.key)?,
            client_authority: self
                .client_authority
                .as_deref()
                .map(|path| read("client-ca-file", path))
                .transpose()?,
            own_authority: read("", &self.certificate.with_file_name("ca.crt")).unwrap_or_default(),
        })
    }
}

struct Pair {
    /// The leaf first.
    chain: Vec<X509>,
    key: PKey<Private>,
}

impl Pair {
    fn install(&self, builder: &mut SslContextBuilder) -> Outcome<()> {
        builder.set_certificate(&self.chain[0])?;
        self.chain[1..].iter().try_for_each(|issuer| builder.add_extra_chain_cert(issuer.clone()))?;
        Ok(builder.set_private_key(&self.key)?)
    }
}

/// What one version of the files gives.
struct Material {
    pair: Pair,
    client_authorities: Option<Vec<X509>>,
    /// This and the last few certificates, and their authorities.
    own: Vec<(X509, Vec<X509>)>,
}

fn certificates(key: &str, path: &Path, pem: &[u8]) -> Result<Vec<X509>, String> {
    let found = X509::stack_from_pem(pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("{key}: {} holds no PEM certificate", path.display()))
}

fn store<'a>(trusted: impl Iterator<Item = &'a X509>) -> Outcome<X509Store> {
    let mut store = X509StoreBuilder::new()?;
    trusted.cloned().try_for_each(|certificate| store.add_cert(certificate))?;
    // An intermediate authority, or the certificate itself, may be all that there is to trust.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    Ok(store.build())
}

impl Material {
    fn new(files: &TlsFiles, contents: &Contents, earlier: Option<&Self>) -> Result<Self, String> {
        let chain = certificates("cert-file", &files.certificate, &contents.certificate)?;
        // With a passphrase given, OpenSSL does not prompt for one.
        let key = PKey::private_key_from_pem_passphrase(&contents.key, b"")
            .map_err(|_| format!("key-file: {} holds no unencrypted PEM private key", files.key.display()))?;
        if !chain[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err(format!(
                "key-file: {} is not the key of {}",
                files.key.display(),
                files.certificate.display()
            ));
        }
        let client_authorities =
            (files.client_authority.as_deref().zip(contents.client_authority.as_deref()))
                .map(|(path, pem)| certificates("client-ca-file", path, pem))
                .transpose()?;
        let mut own =
            vec![(chain[0].clone(), X509::stack_from_pem(&contents.own_authority).unwrap_or_default())];
        own.extend(earlier.iter().flat_map(|earlier| &earlier.own).take(OWN_CERTIFICATES_KEPT - 1).cloned());
        Ok(Self { pair: Pair { chain, key }, client_authorities, own })
    }

    fn acceptor(&self) -> Outcome<SslAcceptorBuilder> {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        self.pair.install(&mut builder)?;
        // actix sets this only on the context that it is given, and without it HTTP/2 would silently stop.
        builder.set_alpn_select_callback(|_, offered| {
            select_next_proto(b"\x02h2\x08http/1.1", offered).ok_or(AlpnError::NOACK)
        });
        if let Some(authorities) = &self.client_authorities {
            builder.set_verify_cert_store(store(authorities.iter())?)?;
            builder.set_session_id_context(b"headroom")?;
        }
        Ok(builder)
    }

    fn peer_context(&self) -> Outcome<SslContext> {
        let mut builder = SslContext::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        self.pair.install(&mut builder)?;
        builder.set_cert_store(store(
            self.own.iter().flat_map(|(leaf, authorities)| authorities.iter().chain([leaf])),
        )?);
        builder.set_verify(SslVerifyMode::PEER);
        Ok(builder.build())
    }
}

struct Current {
    material: Material,
    server: SslContext,
    peer: SslContext,
}

impl Current {
    fn new(material: Material) -> Result<Self, String> {
        let contexts =
            || Outcome::Ok((material.acceptor()?.build().into_context(), material.peer_context()?));
        let (server, peer) = contexts().map_err(|error| format!("cert-file: OpenSSL refuses it: {error}"))?;
        Ok(Self { material, server, peer })
    }
}

/// Always the newest version of the files that was usable.
#[derive(Clone)]
pub(crate) struct Tls(watch::Receiver<Arc<Current>>);

impl Tls {
    /// Reads the files, and from then on looks for new versions of them.
    pub fn start(files: TlsFiles, log: Logger) -> Result<Self, String> {
        let contents = files.read()?;
        let (current, receiver) =
            watch::channel(Arc::new(Current::new(Material::new(&files, &contents, None)?)?));
        let mut seen = Ok(contents);
        actix::spawn(async move {
            loop {
                tokio::time::sleep(LOOK_FOR_RENEWAL).await;
                // Compared by content, since a mounted Secret changes by a swap of symlinks.
                let contents = files.read();
                if contents == seen {
                    continue;
                }
                let earlier = current.borrow().clone();
                let material = contents
                    .as_ref()
                    .map_err(String::clone)
                    .and_then(|it| Material::new(&files, it, Some(&earlier.material)));
                match material.and_then(Current::new) {
                    Ok(renewed) => {
                        current.send_replace(Arc::new(renewed));
                        info!(log, "serving the renewed certificate");
                    }
                    Err(why) => {
                        warn!(log, "the certificate files are broken; keeping the old pair"; "error" => why)
                    }
                }
                seen = contents;
            }
        });
        Ok(Self(receiver))
    }

    /// An acceptor that switches each connection to the current certificate.
    pub fn acceptor(&self) -> Result<SslAcceptorBuilder, String> {
        let first = self.0.borrow().clone();
        let mut builder = first.material.acceptor().map_err(|error| error.to_string())?;
        let current = self.0.clone();
        // OpenSSL calls this even when the client sends no name.
        builder.set_servername_callback(move |ssl, _| {
            ssl.set_ssl_context(&current.borrow().server).map_err(|_| SniError::ALERT_FATAL)
        });
        if first.material.client_authorities.is_some() {
            let current = self.0.clone();
            // Another replica presents our own certificate, and the handshake proves that it has our key.
            builder.set_verify_callback(
                SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
                move |valid, check| {
                    let leaf = check.chain().and_then(|chain| chain.get(0));
                    valid || current.borrow().material.own.iter().any(|(own, _)| leaf == Some(own))
                },
            );
        }
        Ok(builder)
    }

    /// For a connection to another replica. Pod addresses are in no certificate, so the peer must have the
    /// first name that our own certificate has.
    pub fn to_peer(&self) -> Outcome<Ssl> {
        let current = self.0.borrow().clone();
        let mut ssl = Ssl::new(&current.peer)?;
        let names = current.material.pair.chain[0].subject_alt_names();
        let ip = |bytes: &[u8]| {
            <[u8; 4]>::try_from(bytes)
                .map(IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                .ok()
        };
        if let Some(name) = names.iter().flatten().find_map(|name| name.dnsname()) {
            ssl.param_mut().set_host(name)?;
        } else if let Some(address) = names.iter().flatten().find_map(|name| ip(name.ipaddress()?)) {
            ssl.param_mut().set_ip(address)?;
        }
        Ok(ssl)
    }
}
