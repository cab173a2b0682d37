//! The certificate that the replicas serve is not near its end, and those who call them trust it.

use std::collections::BTreeSet;

use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::error::ErrorStack;
use openssl::stack::Stack;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::{X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509StoreContext};
use serde_json::Value;

use super::api::{Api, items, text};
use super::finding::{Finding, Unread, or_ok};
use super::installation::{Installation, Wiring};
use crate::certs::admission::{MUTATING, VALIDATING};

/// A certificate is renewed with a third of its life left, so with a sixth left its renewal has failed. One that
/// lasts for years is not near its end until this many seconds before it.
const LONGEST_NOTICE: i64 = 14 * DAY;
const DAY: i64 = 24 * 3600;

const RENEW: &str =
    "Renew it. With tls.mode=hook, read the log of the CronJob that does, or run `helm upgrade`.";
const PUBLISH: &str =
    "Run `helm upgrade`, whose Job copies the CA there. With cert-manager, check its cainjector.";

impl From<ErrorStack> for Unread {
    fn from(error: ErrorStack) -> Self {
        Self {
            why: format!("A certificate cannot be read: {error}"),
            cure: "Check the service's TLS Secret.",
        }
    }
}

pub async fn check(api: &Api, installation: &Installation) -> Result<Vec<Finding>, Unread> {
    let mut callers = Vec::new();
    for kind in [VALIDATING, MUTATING] {
        callers.extend(api.get::<Value>(&installation.webhook_path(kind)).await?.map(|it| (kind, it)));
    }
    if let Wiring::Deckhouse(configuration) = &installation.wiring {
        callers.push(("KubeSchedulerWebhookConfiguration", configuration.clone()));
    }
    let chains: BTreeSet<&str> = installation.checkups()?.0.iter().map(|it| &*it.certificates).collect();
    let (mut faults, mut ends) = (Vec::new(), String::new());
    for chain in chains {
        let chain = X509::stack_from_pem(chain.as_bytes())?;
        let Some((leaf, issuers)) = chain.split_first() else { continue };
        ends = leaf.not_after().to_string();
        if is_near_its_end(leaf)? {
            faults
                .push(Finding::failed(format!("The serving certificate is valid only until {ends}."), RENEW));
            continue;
        }
        for (kind, configuration) in &callers {
            for webhook in items(&configuration["webhooks"]) {
                let distrust = distrust(&webhook["clientConfig"], leaf, issuers)?;
                faults.extend(distrust.map(|why| Finding::failed(format!("The {kind} {why}."), PUBLISH)));
            }
        }
    }
    let trusted = if callers.is_empty() { "" } else { ", and each webhook trusts it" };
    Ok(or_ok(faults, format!("The serving certificate is valid until {ends}{trusted}.")))
}

fn is_near_its_end(certificate: &X509) -> Result<bool, ErrorStack> {
    let seconds_left = |from: &Asn1TimeRef| {
        from.diff(certificate.not_after()).map(|span| i64::from(span.days) * DAY + i64::from(span.secs))
    };
    let life = seconds_left(certificate.not_before())?;
    Ok(seconds_left(Asn1Time::days_from_now(0)?.as_ref())? < LONGEST_NOTICE.min(life / 6))
}

/// What keeps a caller with this `clientConfig` from accepting the certificate, now or soon.
fn distrust(client: &Value, leaf: &X509, issuers: &[X509]) -> Result<Option<String>, ErrorStack> {
    let bundle = openssl::base64::decode_block(text(&client["caBundle"])).unwrap_or_default();
    let authorities = X509::stack_from_pem(&bundle).unwrap_or_default();
    if authorities.is_empty() {
        return Ok(Some("has no CA".into()));
    }
    let mut rules = X509VerifyParam::new()?;
    // As in Go, whatever is in the bundle is trusted, root or not.
    rules.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    if let [Some(name), Some(namespace)] = ["name", "namespace"].map(|key| client["service"][key].as_str()) {
        rules.set_host(&format!("{name}.{namespace}.svc"))?;
    }
    let (mut trusted, mut sent) = (X509StoreBuilder::new()?, Stack::new()?);
    trusted.set_param(&rules)?;
    authorities.iter().try_for_each(|authority| trusted.add_cert(authority.clone()))?;
    issuers.iter().try_for_each(|issuer| sent.push(issuer.clone()))?;
    X509StoreContext::new()?.init(&trusted.build(), leaf, &sent, |check| {
        if !check.verify_cert()? {
            return Ok(Some(format!("does not accept the serving certificate: {}", check.error())));
        }
        let anchor = check.chain().and_then(|chain| chain.iter().last()).map(ToOwned::to_owned);
        match anchor {
            Some(anchor) if is_near_its_end(&anchor)? => {
                Ok(Some(format!("has a CA that is valid only until {}", anchor.not_after())))
            }
            _ => Ok(None),
        }
    })
}
