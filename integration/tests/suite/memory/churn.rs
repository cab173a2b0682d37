//! Objects that come and go leave nothing behind. The API server is a mock, which is a hundred times as fast.

use anyhow::{Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};

use super::{cap, peak_mib};
use crate::mock::{Exchange, Mock};

/// The service gives a watch up after 25 s, and a loaded machine must be through with these by then.
const ROUNDS_PER_WATCH: usize = 1000;

/// A service on a cluster in which everything happens to one kind.
struct Churn {
    headroom: Headroom,
    mock: Mock,
    plural: &'static str,
    version: usize,
}

impl Churn {
    async fn start(plural: &'static str) -> Result<Self> {
        let empty_list = json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string();
        let mock = Mock::start(move |target| {
            let is_list = target.contains("limit=") && !target.contains("watch=true");
            is_list.then(|| empty_list.clone())
        })
        .await?;
        let headroom = Headroom::on_cluster(&mock.kubeconfig).env("LOG_LEVEL", "1").spawn()?;
        cap(&headroom)?;
        Ok(Self { headroom, mock, plural, version: 1 })
    }

    /// Delivers the events, and waits until the service has taken them all. Each is a type and an object
    /// with `NUMBER` in it, which is replaced by a number that is new for each round.
    async fn deliver(&mut self, rounds: usize, events: &[(&str, &Value)]) -> Result<()> {
        let versioned =
            |object: &Value| object.clone().with(json!({"metadata": {"resourceVersion": "VERSION"}}));
        let lines: Vec<String> = events
            .iter()
            .map(|(kind, object)| json!({"type": kind, "object": versioned(object)}).to_string())
            .collect();
        for watch_number in 0..rounds.div_ceil(ROUNDS_PER_WATCH) {
            let mut watch = self.next_watch().await?;
            watch.answer(200, "").await?;
            for _ in 0..ROUNDS_PER_WATCH.min(rounds - watch_number * ROUNDS_PER_WATCH) {
                let number = self.version.to_string();
                for line in &lines {
                    self.version += 1;
                    let line = line.replace("NUMBER", &number).replace("VERSION", &self.version.to_string());
                    watch.send(&(line + "\n")).await?;
                }
            }
        }
        // It asks again once it has read to the end.
        self.next_watch().await.map(drop)
    }

    async fn next_watch(&mut self) -> Result<Exchange> {
        self.mock.next(&format!("/{}?&watch=true", self.plural)).await
    }

    /// The first events run code for the first time, which takes memory too.
    async fn ensure_no_growth(mut self, rounds: usize, events: &[(&str, &Value)]) -> Result<()> {
        self.deliver(rounds / 4, events).await?;
        let before = self.headroom.process.peak_resident_bytes()?;
        self.deliver(rounds, events).await?;
        let grown = self.headroom.process.peak_resident_bytes()?.saturating_sub(before) >> 10;
        println!(
            "{}: {rounds} rounds raised the peak by {grown} KiB, to {} MiB",
            self.plural,
            peak_mib(&self.headroom)?
        );
        ensure!(grown < 3 << 10, "it grew by {grown} KiB");
        Ok(())
    }
}

fn long_name() -> String {
    format!("{}-NUMBER", "n".repeat(240))
}

#[tokio::test]
async fn nodes_that_came_and_went_are_forgotten() -> Result<()> {
    let node = objects::object("v1", "Node", &long_name());
    Churn::start("nodes").await?.ensure_no_growth(10_000, &[("ADDED", &node), ("DELETED", &node)]).await
}

#[tokio::test]
async fn pools_that_came_and_went_are_forgotten() -> Result<()> {
    let group = objects::group(&long_name(), &long_name(), GI, GI);
    let churn = Churn::start("lvmvolumegroups").await?;
    churn.ensure_no_growth(4000, &[("ADDED", &group), ("DELETED", &group)]).await
}

#[tokio::test]
async fn a_claim_s_earlier_pins_are_forgotten_however_long() -> Result<()> {
    let pin = objects::pinned_to(&format!("NUMBER-{}", "n".repeat(200_000)));
    let claim = objects::claim("shop", "data", "local", GI).with(pin);
    Churn::start("persistentvolumeclaims").await?.ensure_no_growth(60, &[("MODIFIED", &claim)]).await
}
