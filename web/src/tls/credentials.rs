//! One version of the certificate files, parsed and checked, and the OpenSSL contexts that follow from it.

use std::net::IpAddr;
use std::path::Path;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    AlpnError, SslAcceptor, SslAcceptorBuilder, SslContext, SslContextBuilder, SslMethod, SslVerifyMode,
    SslVersion, select_next_proto,
};
use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::verify::{X509VerifyFlags, X509VerifyParamRef};
use openssl::x509::{X509, X509Ref};

use super::error::TlsError;
use super::files::{Contents, TlsFiles};

/// Replicas see a renewed Secret up to a minute apart, and must recognise each other meanwhile.
const OWN_CERTIFICATES_KEPT: usize = 3;

pub(super) struct Credentials {
    /// The serving certificate first, so never empty.
    chain: Vec<X509>,
    key: PKey<Private>,
    client_authorities: Option<Vec<X509>>,
    /// What another replica may be serving: this certificate and the last few.
    own: Vec<OwnCertificate>,
}

#[derive(Clone)]
struct OwnCertificate {
    leaf: X509,
    authorities: Vec<X509>,
}

impl Credentials {
    pub fn parse(files: &TlsFiles, contents: &Contents, earlier: Option<&Self>) -> Result<Self, TlsError> {
        let chain = certificates("cert-file", &files.certificate, &contents.certificate)?;
        // With a passphrase given, OpenSSL does not prompt for one.
        let key = PKey::private_key_from_pem_passphrase(&contents.key, b"")
            .map_err(|source| TlsError::NoKey { path: files.key.clone(), source })?;
        if !chain[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err(TlsError::WrongKey {
                key: files.key.clone(),
                certificate: files.certificate.clone(),
            });
        }
        let client_authorities = match (&files.client_authority, &contents.client_authority) {
            (Some(path), Some(pem)) => Some(certificates("client-ca-file", path, pem)?),
            _ => None,
        };
        let authorities = X509::stack_from_pem(&contents.own_authority).unwrap_or_default();
        let mut own = vec![OwnCertificate { leaf: chain[0].clone(), authorities }];
        if let Some(earlier) = earlier {
            own.extend(earlier.own.iter().take(OWN_CERTIFICATES_KEPT - 1).cloned());
        }
        Ok(Self { chain, key, client_authorities, own })
    }

    pub fn chain(&self) -> &[X509] {
        &self.chain
    }

    /// The end of the chain or of its authority, whichever is first, in seconds since 1970. While a CA is being
    /// replaced `ca.crt` has several, and the one that lasts longest counts.
    pub fn expiry(&self) -> Option<i64> {
        let end_of = |certificate: &X509| {
            let since_epoch = Asn1Time::from_unix(0).ok()?.diff(certificate.not_after()).ok()?;
            Some(i64::from(since_epoch.days) * 24 * 3600 + i64::from(since_epoch.secs))
        };
        let authority = self.own[0].authorities.iter().filter_map(end_of).max();
        self.chain.iter().filter_map(end_of).chain(authority).min()
    }

    pub fn checks_clients(&self) -> bool {
        self.client_authorities.is_some()
    }

    pub fn is_own(&self, certificate: &X509Ref) -> bool {
        self.own.iter().any(|own| *own.leaf == *certificate)
    }

    pub fn acceptor(&self) -> Result<SslAcceptorBuilder, ErrorStack> {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        self.install(&mut builder)?;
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

    /// For connections to other replicas. It trusts only our own certificates and their authorities.
    pub fn peer_context(&self) -> Result<SslContext, ErrorStack> {
        let mut builder = SslContext::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        self.install(&mut builder)?;
        let trusted = self.own.iter().flat_map(|own| own.authorities.iter().chain([&own.leaf]));
        builder.set_cert_store(store(trusted)?);
        builder.set_verify(SslVerifyMode::PEER);
        Ok(builder.build())
    }

    /// Asks of a peer the first DNS name that our own certificate has, or else its first IP address.
    pub fn require_own_name(&self, rules: &mut X509VerifyParamRef) -> Result<(), ErrorStack> {
        let Some(names) = self.chain[0].subject_alt_names() else { return Ok(()) };
        if let Some(name) = names.iter().find_map(|name| name.dnsname()) {
            rules.set_host(name)?;
        } else if let Some(address) = names.iter().find_map(|name| ip_address(name.ipaddress()?)) {
            rules.set_ip(address)?;
        }
        Ok(())
    }

    fn install(&self, builder: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        builder.set_certificate(&self.chain[0])?;
        for issuer in &self.chain[1..] {
            builder.add_extra_chain_cert(issuer.clone())?;
        }
        builder.set_private_key(&self.key)
    }
}

/// At least one.
fn certificates(config_key: &'static str, path: &Path, pem: &[u8]) -> Result<Vec<X509>, TlsError> {
    match X509::stack_from_pem(pem) {
        Ok(found) if !found.is_empty() => Ok(found),
        other => Err(TlsError::NoCertificate { config_key, path: path.into(), source: other.err() }),
    }
}

fn store<'a>(trusted: impl Iterator<Item = &'a X509>) -> Result<X509Store, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    for certificate in trusted {
        store.add_cert(certificate.clone())?;
    }
    // An intermediate authority, or the certificate itself, may be all that there is to trust.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    Ok(store.build())
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => Some(v4.into()),
        Err(_) => <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from),
    }
}
