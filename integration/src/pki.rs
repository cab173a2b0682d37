//! Throw-away certificates.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use anyhow::Result;
use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, ExtendedKeyUsage, SubjectAlternativeName};
use openssl::x509::{X509, X509Builder, X509Name};

const DAYS: u32 = 30;

/// A certificate and its key, good for both servers and clients.
#[derive(Clone)]
pub struct Identity {
    /// The certificate alone, with no chain.
    pub certificate: X509,
    /// A P-256 key.
    pub key: PKey<Private>,
}

impl Identity {
    /// The content of a `tls.crt`.
    pub fn certificate_pem(&self) -> Result<String> {
        Ok(String::from_utf8(self.certificate.to_pem()?)?)
    }

    /// The content of a `tls.key`, as PKCS #8.
    pub fn key_pem(&self) -> Result<String> {
        Ok(String::from_utf8(self.key.private_key_to_pem_pkcs8()?)?)
    }
}

/// A certificate authority.
#[derive(Clone)]
pub struct Authority(Identity);

impl Authority {
    /// A self-signed authority with a new key, valid for 30 days.
    pub fn new() -> Result<Self> {
        let key = new_key()?;
        let subject = subject("sandbox authority", None)?;
        let mut draft = draft(&subject, &key, DAYS)?;
        draft.set_issuer_name(&subject)?;
        draft.append_extension(BasicConstraints::new().critical().ca().build()?)?;
        draft.sign(&key, MessageDigest::sha256())?;
        Ok(Self(Identity { certificate: draft.build(), key }))
    }

    /// What a client must trust.
    pub fn certificate(&self) -> &X509 {
        &self.0.certificate
    }

    /// The content of a `ca.crt`.
    pub fn certificate_pem(&self) -> Result<String> {
        self.0.certificate_pem()
    }

    /// A certificate for `localhost` and 127.0.0.1.
    pub fn loopback(&self) -> Result<Identity> {
        self.issue("localhost", None, &["localhost", "127.0.0.1"])
    }

    /// A certificate for `hosts`. Kubernetes reads `name` as the user and `group` as its group.
    pub fn issue(&self, name: &str, group: Option<&str>, hosts: &[&str]) -> Result<Identity> {
        self.issue_for_days(DAYS, name, group, hosts)
    }

    /// As [`Authority::issue`], for a certificate that ends in so many days.
    #[doc(hidden)]
    pub fn issue_for_days(
        &self,
        days: u32,
        name: &str,
        group: Option<&str>,
        hosts: &[&str],
    ) -> Result<Identity> {
        let key = new_key()?;
        let mut draft = draft(&subject(name, group)?, &key, days)?;
        draft.set_issuer_name(self.certificate().subject_name())?;
        draft.append_extension(ExtendedKeyUsage::new().server_auth().client_auth().build()?)?;
        if !hosts.is_empty() {
            let mut names = SubjectAlternativeName::new();
            for host in hosts {
                if host.parse::<IpAddr>().is_ok() {
                    names.ip(host);
                } else {
                    names.dns(host);
                }
            }
            let names = names.build(&draft.x509v3_context(Some(self.certificate()), None))?;
            draft.append_extension(names)?;
        }
        draft.sign(&self.0.key, MessageDigest::sha256())?;
        Ok(Identity { certificate: draft.build(), key })
    }

    /// Writes `ca.crt`, `tls.crt` and `tls.key`, the keys of a TLS Secret.
    pub fn write_secret(&self, identity: &Identity, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("ca.crt"), self.certificate_pem()?)?;
        fs::write(folder.join("tls.crt"), identity.certificate_pem()?)?;
        fs::write(folder.join("tls.key"), identity.key_pem()?)?;
        Ok(())
    }
}

fn new_key() -> Result<PKey<Private>> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    Ok(PKey::from_ec_key(EcKey::generate(&curve)?)?)
}

fn subject(name: &str, group: Option<&str>) -> Result<X509Name> {
    let mut subject = X509Name::builder()?;
    if let Some(group) = group {
        subject.append_entry_by_nid(Nid::ORGANIZATIONNAME, group)?;
    }
    // An explicit string type lifts OpenSSL's 64-character limit, which service accounts' names pass.
    subject.append_entry_by_nid_with_type(Nid::COMMONNAME, name, openssl::asn1::Asn1Type::UTF8STRING)?;
    Ok(subject.build())
}

fn draft(subject: &X509Name, key: &PKey<Private>, days: u32) -> Result<X509Builder> {
    let mut serial = BigNum::new()?;
    serial.rand(100, MsbOption::MAYBE_ZERO, false)?;
    let mut draft = X509::builder()?;
    draft.set_version(2)?;
    draft.set_serial_number(&*serial.to_asn1_integer()?)?;
    draft.set_subject_name(subject)?;
    draft.set_pubkey(key)?;
    draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
    draft.set_not_after(&*Asn1Time::days_from_now(days)?)?;
    Ok(draft)
}
