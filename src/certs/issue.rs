//! Deciding what to renew, and signing it. The time is an argument.
//!
//! kube-scheduler reads its CA once, at start. So the CA's key and name never change: a renewed CA
//! certificate and the one before it both verify every serving certificate.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName,
    SubjectKeyIdentifier,
};
use openssl::x509::{X509, X509Builder, X509Name};

const CA_DAYS: u32 = 3650;
/// Under a third of `CA_DAYS`, so that no serving certificate outlives the CA that signed it.
pub const MAX_DAYS: u32 = 1000;
/// Certificates start this far in the past, for machines whose clocks lag.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// A certificate and its private key.
#[derive(Clone)]
pub struct Pair {
    pub certificate: X509,
    pub key: PKey<Private>,
}

/// What the serving certificate must be.
pub struct Wanted<'a> {
    pub dns_names: &'a [String],
    pub days: u32,
}

impl Pair {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self> {
        let certificate = X509::from_pem(certificate).ok().context("the certificate is not PEM")?;
        // An explicit passphrase keeps OpenSSL from prompting for one.
        let key = PKey::private_key_from_pem_passphrase(key, b"").ok().context("the key is not plain PEM")?;
        ensure!(certificate.public_key()?.public_eq(&key), "the key does not belong to the certificate");
        Ok(Self { certificate, key })
    }

    /// Whether over a third of a life of `days` is left.
    fn is_fresh(&self, days: u32, now: Timestamp) -> Result<bool> {
        Ok(self.certificate.not_after() > asn1(now + span(days) / 3)?)
    }

    fn serves(&self, ca: &Pair, dns_names: &[String]) -> bool {
        let names = self.certificate.subject_alt_names();
        // The order matters: replicas know each other by the first name.
        names.iter().flatten().filter_map(|name| name.dnsname()).eq(dns_names)
            && self.certificate.verify(&ca.key).unwrap_or(false)
    }
}

/// The CA to store: `current` while it is fresh, and otherwise a new certificate for the same key.
pub fn ca(current: Option<&Pair>, now: Timestamp) -> Result<Pair> {
    let key = match current {
        Some(current) if current.is_fresh(CA_DAYS, now)? => return Ok(current.clone()),
        Some(current) => current.key.clone(),
        None => new_key()?,
    };
    let name = common_name("Headroom CA")?;
    let mut draft = draft(&name, &key, CA_DAYS, now)?;
    draft.set_issuer_name(&name)?;
    draft.append_extension(BasicConstraints::new().critical().ca().pathlen(0).build()?)?;
    draft.append_extension(KeyUsage::new().critical().key_cert_sign().build()?)?;
    draft.append_extension(SubjectKeyIdentifier::new().build(&draft.x509v3_context(None, None))?)?;
    draft.sign(&key, MessageDigest::sha256())?;
    Ok(Pair { certificate: draft.build(), key })
}

/// The serving pair to store: `current` while it is fresh and right, and otherwise a new one.
pub fn serving(current: Option<&Pair>, ca: &Pair, wanted: &Wanted, now: Timestamp) -> Result<Pair> {
    if let Some(current) = current
        && current.serves(ca, wanted.dns_names)
        && current.is_fresh(wanted.days, now)?
    {
        return Ok(current.clone());
    }
    let key = new_key()?;
    let mut draft = draft(&common_name("headroom")?, &key, wanted.days, now)?;
    draft.set_issuer_name(ca.certificate.subject_name())?;
    let mut names = SubjectAlternativeName::new();
    for name in wanted.dns_names {
        names.dns(name);
    }
    // `kubectl port-forward` reaches the service at this address.
    names.ip("127.0.0.1");
    let context = draft.x509v3_context(Some(&ca.certificate), None);
    let extensions = [
        names.build(&context)?,
        AuthorityKeyIdentifier::new().keyid(false).build(&context)?,
        BasicConstraints::new().critical().build()?,
        KeyUsage::new().critical().digital_signature().build()?,
        // A follower presents it to the leader as a client certificate.
        ExtendedKeyUsage::new().server_auth().client_auth().build()?,
    ];
    for extension in extensions {
        draft.append_extension(extension)?;
    }
    draft.sign(&ca.key, MessageDigest::sha256())?;
    Ok(Pair { certificate: draft.build(), key })
}

fn draft(subject: &X509Name, key: &PKey<Private>, days: u32, now: Timestamp) -> Result<X509Builder> {
    const X509_V3: i32 = 2;
    let mut serial = BigNum::new()?;
    serial.rand(127, MsbOption::ONE, false)?;
    let mut draft = X509::builder()?;
    draft.set_version(X509_V3)?;
    draft.set_serial_number(&*serial.to_asn1_integer()?)?;
    draft.set_subject_name(subject)?;
    draft.set_pubkey(key)?;
    draft.set_not_before(&*asn1(now - CLOCK_SKEW)?)?;
    draft.set_not_after(&*asn1(now + span(days))?)?;
    Ok(draft)
}

fn new_key() -> Result<PKey<Private>> {
    let p256 = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    Ok(PKey::from_ec_key(EcKey::generate(&p256)?)?)
}

fn common_name(text: &str) -> Result<X509Name> {
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, text)?;
    Ok(name.build())
}

fn span(days: u32) -> SignedDuration {
    SignedDuration::from_hours(24 * i64::from(days))
}

fn asn1(time: Timestamp) -> Result<Asn1Time> {
    Ok(Asn1Time::from_unix(time.as_second())?)
}

#[cfg(test)]
mod tests {
    use openssl::stack::Stack;
    use openssl::x509::store::X509StoreBuilder;
    use openssl::x509::verify::X509VerifyParam;
    use openssl::x509::{X509PurposeId, X509StoreContext};

    use super::*;

    fn day(number: u32) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() + span(number)
    }

    fn issue(current: Option<&Pair>, ca: &Pair, names: &[&str], on: u32) -> Pair {
        let dns_names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        serving(current, ca, &Wanted { dns_names: &dns_names, days: 365 }, day(on)).unwrap()
    }

    fn trusts(ca: &Pair, serving: &Pair, host: &str, on: u32) -> bool {
        [X509PurposeId::SSL_SERVER, X509PurposeId::SSL_CLIENT].into_iter().all(|purpose| {
            let mut rules = X509VerifyParam::new().unwrap();
            rules.set_time(day(on).as_second());
            rules.set_host(host).unwrap();
            let mut store = X509StoreBuilder::new().unwrap();
            store.add_cert(ca.certificate.clone()).unwrap();
            store.set_param(&rules).unwrap();
            store.set_purpose(purpose).unwrap();
            let (store, chain) = (store.build(), Stack::new().unwrap());
            let mut check = X509StoreContext::new().unwrap();
            check.init(&store, &serving.certificate, &chain, |check| check.verify_cert()).unwrap()
        })
    }

    #[test]
    fn a_certificate_is_good_for_its_names_and_days() {
        let ca = ca(None, day(0)).unwrap();
        let pair = issue(None, &ca, &["a.svc", "b.svc"], 0);
        assert!(trusts(&ca, &pair, "a.svc", 0) && trusts(&ca, &pair, "b.svc", 364));
        assert!(!trusts(&ca, &pair, "c.svc", 0) && !trusts(&ca, &pair, "a.svc", 366));
    }

    #[test]
    fn a_certificate_is_kept_until_a_third_is_left() {
        let ca = ca(None, day(0)).unwrap();
        let first = issue(None, &ca, &["a.svc"], 0);
        assert_eq!(issue(Some(&first), &ca, &["a.svc"], 243).certificate, first.certificate);
        assert!(trusts(&ca, &issue(Some(&first), &ca, &["a.svc"], 244), "a.svc", 600));
    }

    #[test]
    fn other_names_or_another_ca_get_a_new_certificate() {
        let (ours, other) = (ca(None, day(0)).unwrap(), ca(None, day(0)).unwrap());
        let first = issue(None, &ours, &["a.svc"], 0);
        assert!(trusts(&ours, &issue(Some(&first), &ours, &["a.svc", "b.svc"], 1), "b.svc", 1));
        assert!(trusts(&other, &issue(Some(&first), &other, &["a.svc"], 1), "a.svc", 1));
    }

    #[test]
    fn a_scheduler_that_holds_the_old_ca_trusts_certificates_of_the_renewed_one() {
        let old = ca(None, day(0)).unwrap();
        assert_eq!(ca(Some(&old), day(2433)).unwrap().certificate, old.certificate);
        let renewed = ca(Some(&old), day(2434)).unwrap();
        assert!(trusts(&old, &issue(None, &renewed, &["a.svc"], 3600), "a.svc", 3600));
        assert!(trusts(&renewed, &issue(None, &renewed, &["a.svc"], 4000), "a.svc", 4000));
    }

    #[test]
    fn a_key_of_another_certificate_is_refused() {
        let (one, two) = (ca(None, day(0)).unwrap(), ca(None, day(0)).unwrap());
        let (certificate, key) =
            (one.certificate.to_pem().unwrap(), two.key.private_key_to_pem_pkcs8().unwrap());
        assert!(Pair::from_pem(&certificate, &key).err().unwrap().to_string().contains("does not belong"));
    }
}
