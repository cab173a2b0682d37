//! TLS: renewal without a restart, and who may call.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::access::until_logged;
use crate::sample;

/// A folder laid out as the kubelet mounts a Secret: each key is a link through the link `..data`.
struct MountedSecret {
    folder: Scratch,
    versions: usize,
}

impl MountedSecret {
    fn new(authority: &Authority, identity: &Identity) -> Result<Self> {
        let mut secret = Self { folder: Scratch::new()?, versions: 0 };
        secret.update(authority, identity)?;
        for key in ["ca.crt", "tls.crt", "tls.key"] {
            symlink(format!("..data/{key}"), secret.folder.path().join(key))?;
        }
        Ok(secret)
    }

    fn update(&mut self, authority: &Authority, identity: &Identity) -> Result<()> {
        self.versions += 1;
        let (folder, version) = (self.folder.path(), format!("..{}", self.versions));
        authority.write_secret(identity, &folder.join(&version))?;
        symlink(version, folder.join("..data_tmp"))?;
        Ok(fs::rename(folder.join("..data_tmp"), folder.join("..data"))?)
    }

    fn config(&self) -> Value {
        json!({"cert-file": self.folder.path().join("tls.crt"), "key-file": self.folder.path().join("tls.key")})
    }
}

async fn ensure_serves(headroom: &Headroom, identity: &Identity) -> Result<()> {
    let served = headroom.api.tls_stream().await?.ssl().peer_certificate().context("no certificate")?;
    ensure!(served == identity.certificate, "another certificate is served");
    ensure!(headroom.api.is_offered_http2().await?, "HTTP/2 is off");
    headroom.api.get("/status").await?.ok().map(drop)
}

#[tokio::test]
async fn a_renewed_certificate_is_served_and_a_broken_pair_is_not() -> Result<()> {
    let authority = Authority::new()?;
    let (first, second, third) = (authority.loopback()?, authority.loopback()?, authority.loopback()?);
    let mut secret = MountedSecret::new(&authority, &first)?;
    let launch = Headroom::on_snapshot(sample::cluster(&[100])).authority(&authority);
    let headroom = launch.config(secret.config()).start().await?;
    ensure_serves(&headroom, &first).await?;
    let mut connection = headroom.api.connect().await?;
    connection.send("GET", "/status", "").await?.ok()?;

    secret.update(&authority, &second)?;
    let since = Instant::now();
    within(Duration::from_secs(30), "it is renewed", async || ensure_serves(&headroom, &second).await)
        .await?;
    println!("the new certificate was served after {:.1?} (promised: 10 s)", since.elapsed());
    connection.send("GET", "/status", "").await?.ok()?;

    secret.update(&authority, &Identity { certificate: third.certificate.clone(), key: first.key })?;
    until_logged(&headroom, &["key"]).await?;
    ensure_serves(&headroom, &second).await?;

    secret.update(&authority, &third)?;
    eventually("a mended pair is taken", async || ensure_serves(&headroom, &third).await).await
}

#[tokio::test]
async fn with_a_client_ca_only_its_callers_are_served() -> Result<()> {
    let (callers, strangers, scratch) = (Authority::new()?, Authority::new()?, Scratch::new()?);
    let config = json!({"client-ca-file": scratch.write("callers.crt", callers.certificate_pem()?)?});
    let headroom = Headroom::on_snapshot(sample::cluster(&[100])).config(config).start().await?;
    let reserve = async |id: &str, identity: Option<&Identity>| {
        let client = Client::tls(headroom.api.port(), &headroom.authority, identity)?;
        client
            .post("/v1/lvg/filter-and-score", reservation(id, "5m", 100 * GI, &["n0"]).to_string())
            .await?
            .json()
    };
    // All authorities have one name, so the stranger's certificate fails at its signature.
    let stranger = strangers.issue("scheduler", None, &[])?;
    for (identity, alert) in [(None, "certificate required"), (Some(&stranger), "decrypt error")] {
        assert!(reserve("refused", identity).await.is_err());
        // In TLS 1.3 the client's handshake ends before the server has judged it, so the alert comes as
        // the first thing to read. A request can fail on the closed socket without ever seeing it.
        let mut stream =
            Client::tls(headroom.api.port(), &headroom.authority, identity)?.tls_stream().await?;
        let error = stream.read_u8().await.expect_err("the server has nothing to say");
        assert!(error.to_string().contains(alert), "{error}");
    }
    let answer = reserve("caller", Some(&callers.issue("scheduler", None, &[])?)).await?;
    assert_eq!(answer["lvgs"][0]["name"], "n0", "the refused callers held nothing");
    headroom.probe.get("/readyz").await?.ok().map(drop)
}

#[tokio::test]
async fn a_follower_presents_its_own_certificate_to_the_leader() -> Result<()> {
    let scene = Scene::shared("mutual-tls").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    let (authority, scratch) = (Authority::new()?, Scratch::new()?);
    let ca_file = scratch.write("ca.crt", authority.certificate_pem()?)?;
    let config = json!({"leader-election": true, "client-ca-file": ca_file});
    let mut replicas = Vec::new();
    for _ in 0..2 {
        let mut replica = scene.headroom().authority(&authority).config(config.clone()).start().await?;
        replica.api =
            Client::tls(replica.api.port(), &authority, Some(&authority.issue("caller", None, &[])?))?;
        eventually("the replica grants", async || {
            ensure!(replica.reserve("probe", "0", GI, &nodes).await? == nodes);
            Ok(())
        })
        .await?;
        replicas.push(replica);
    }
    assert_eq!(replicas[1].metric("headroom_leader", &[]).await?, 0.0);
    Ok(())
}
