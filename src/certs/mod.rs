//! `headroom certs`: keeps the service's TLS Secret valid.

pub mod admission;
mod deckhouse;
mod issue;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use headroom_cluster::names::is_dns_name;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};

use self::issue::{Pair, Wanted};
use crate::connect;

const MANAGER: &str = "headroom-certs";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const CA_CERTIFICATE: &str = "ca.crt";
const CA_KEY: &str = "ca.key";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// Make or renew the CA and serving certificate in a Secret
///
/// Each is kept until a third of its life is left, so this is safe to run at any time. The Helm chart
/// runs it before each install and upgrade, and daily.
#[derive(clap::Args)]
pub struct Args {
    /// The Secret that holds ca.crt, ca.key, tls.crt and tls.key
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    secret: String,
    /// A name for the certificate; repeat for more. With none, the Secret is only read
    #[arg(long = "dns-name", value_name = "NAME", value_parser = dns_name)]
    #[arg(required_unless_present_any = ["deckhouse_webhook", "admission_webhook", "mutating_webhook"])]
    dns_names: Vec<String>,
    /// How long a new certificate lasts
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=i64::from(issue::MAX_DAYS)))]
    days: u32,
    /// Copy the CA into this KubeSchedulerWebhookConfiguration
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    deckhouse_webhook: Option<String>,
    /// Copy the CA into this ValidatingWebhookConfiguration
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    admission_webhook: Option<String>,
    /// Copy the CA into this MutatingWebhookConfiguration
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    mutating_webhook: Option<String>,
    #[command(flatten)]
    cluster: connect::Args,
}

pub async fn run(args: Args) -> Result<()> {
    let cluster = args.cluster.connect().await?;
    let secrets = Api::<Secret>::namespaced(cluster.client.clone(), &cluster.namespace);
    let title = format!("Secret {}/{}", cluster.namespace, args.secret);
    let mut secret = secrets.get_opt(&args.secret).await.with_context(|| format!("cannot read {title}"))?;

    if !args.dns_names.is_empty() {
        let wanted = Wanted { dns_names: &args.dns_names, days: args.days };
        let (renewed, expiry) = renew(&args.secret, secret.as_ref(), &wanted, Timestamp::now())
            .with_context(|| format!("will not change {title}"))?;
        let outcome = match &secret {
            Some(current) if renewed.data.iter().flatten().all(|(key, new)| entry(current, key) == new.0) => {
                "kept"
            }
            Some(_) => "renewed",
            None => "created",
        };
        if outcome != "kept" {
            // Unlike a POST, an apply can be allowed for one name only.
            let (params, patch) = (PatchParams::apply(MANAGER).force(), Patch::Apply(&renewed));
            let written = secrets.patch(&args.secret, &params, &patch).await;
            secret = Some(written.with_context(|| format!("cannot write {title}"))?);
        }
        writeln!(io::stdout(), "{title} {outcome}; its certificate is valid until {expiry}")?;
    }

    let ca = || {
        let secret = secret.as_ref().with_context(|| format!("{title} does not exist yet"))?;
        trust_anchor(secret).with_context(|| format!("cannot use {title}"))
    };
    if let Some(name) = &args.deckhouse_webhook {
        let changed = deckhouse::publish_ca(cluster.client.clone(), name, ca()?, MANAGER).await;
        report_publication(&format!("KubeSchedulerWebhookConfiguration {name}"), changed)?;
    }
    for (kind, name) in
        [(admission::VALIDATING, &args.admission_webhook), (admission::MUTATING, &args.mutating_webhook)]
    {
        let Some(name) = name else { continue };
        let changed = admission::publish_ca(cluster.client.clone(), kind, name, ca()?, MANAGER).await;
        report_publication(&format!("{kind} {name}"), changed)?;
    }
    Ok(())
}

fn report_publication(title: &str, changed: Result<bool>) -> Result<()> {
    let changed = changed.with_context(|| format!("cannot put the CA in {title}"))?;
    Ok(writeln!(io::stdout(), "{title} {} the CA", if changed { "was given" } else { "already has" })?)
}

/// The PEM that clients should trust for a TLS Secret.
pub fn trust_anchor(secret: &Secret) -> Result<&[u8]> {
    let pem = entry(secret, CA_CERTIFICATE);
    ensure!(openssl::x509::X509::from_pem(pem).is_ok(), "it has no PEM certificate under {CA_CERTIFICATE}");
    Ok(pem)
}

/// The Secret as it should be, and when its serving certificate ends.
fn renew(name: &str, current: Option<&Secret>, wanted: &Wanted, now: Timestamp) -> Result<(Secret, String)> {
    let ca = issue::ca(current.map(stored_ca).transpose()?.as_ref(), now)?;
    let serving =
        current.and_then(|secret| Pair::from_pem(entry(secret, CERTIFICATE), entry(secret, KEY)).ok());
    let serving = issue::serving(serving.as_ref(), &ca, wanted, now)?;
    let data = [
        (CA_CERTIFICATE, ca.certificate.to_pem()?),
        (CA_KEY, ca.key.private_key_to_pem_pkcs8()?),
        (CERTIFICATE, serving.certificate.to_pem()?),
        (KEY, serving.key.private_key_to_pem_pkcs8()?),
    ];
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some(BTreeMap::from([(MANAGED_BY.into(), MANAGER.into())])),
            resource_version: current.and_then(Secret::resource_version),
            ..Default::default()
        },
        type_: Some("kubernetes.io/tls".into()),
        data: Some(data.into_iter().map(|(key, pem)| (key.into(), ByteString(pem))).collect()),
        ..Default::default()
    };
    Ok((secret, serving.certificate.not_after().to_string()))
}

/// A new CA would cut off every running scheduler, so an unusable one is an error and never replaced.
fn stored_ca(secret: &Secret) -> Result<Pair> {
    ensure!(
        secret.labels().get(MANAGED_BY).is_some_and(|manager| manager == MANAGER),
        "it was not made by `headroom certs`; choose another name, or delete it"
    );
    Pair::from_pem(entry(secret, CA_CERTIFICATE), entry(secret, CA_KEY))
        .context("its CA is damaged; restore it, or delete the Secret and give the scheduler the new CA")
}

fn entry<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |bytes| &bytes.0)
}

fn dns_name(text: &str) -> Result<String> {
    ensure!(is_dns_name(text), "expected lower-case letters, digits, `-` and `.`");
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renewed(current: Option<&Secret>) -> Result<Secret> {
        let wanted = Wanted { dns_names: &["a.svc".into()], days: 365 };
        Ok(renew("tls", current, &wanted, Timestamp::now())?.0)
    }

    fn damaged(mut secret: Secret, key: &str) -> Secret {
        secret.data.as_mut().unwrap().insert(key.into(), ByteString(b"junk".into()));
        secret
    }

    #[test]
    fn a_second_run_changes_nothing() {
        let first = renewed(None).unwrap();
        assert_eq!(renewed(Some(&first)).unwrap(), first);
    }

    #[test]
    fn a_damaged_certificate_is_replaced_under_the_same_ca() {
        let first = renewed(None).unwrap();
        let second = renewed(Some(&damaged(first.clone(), CERTIFICATE))).unwrap();
        assert_eq!(entry(&second, CA_CERTIFICATE), entry(&first, CA_CERTIFICATE));
        assert!(Pair::from_pem(entry(&second, CERTIFICATE), entry(&second, KEY)).is_ok());
    }

    #[test]
    fn a_damaged_ca_and_a_foreign_secret_are_left_alone() {
        let refusal = |secret| renewed(Some(&secret)).unwrap_err().to_string();
        assert!(refusal(damaged(renewed(None).unwrap(), CA_KEY)).contains("CA is damaged"));
        assert!(refusal(Secret::default()).contains("not made by"));
    }
}
