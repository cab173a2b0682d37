//! Leader election by Lease.
//!
//! No replica trusts another's clock. A leader grants for [`GRANTS_FOR`] from the moment it *began* its last
//! renewal; a follower takes over only after seeing the Lease unchanged for [`LEASE_DURATION`]. Both are
//! measured on monotonic clocks that keep running while a process is stopped, and the actor checks the first
//! at every grant, so a leader that wakes up late grants nothing.

use std::sync::Arc;
use std::time::Duration;

use headroom_ledger::Time;
use jiff::Timestamp;
use serde_json::{Value, json};
use slog::{Logger, info, warn};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use crate::api::{Failure, OwnObject};
use crate::reservation::{Mailbox, Update};
use crate::store::Store;
use crate::{Clock, Role, Standing};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const GRANTS_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(300);

/// How long a resigning leader waits for its offers to be pinned or narrowed, where a successor can see them.
const SETTLE_WITHIN: Duration = Duration::from_secs(1);

/// Lets a new leader's watches catch up with what the old one had seen.
const TAKEOVER_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Election {
    lease: OwnObject,
    address: String,
    /// The address and a random suffix, since a restarted replica may have the same address.
    identity: String,
    mailbox: Mailbox,
    store: Store,
    clock: Clock,
    log: Logger,
    role: Role,
    /// The Lease's resource version, and when it was first seen.
    seen: Option<(Value, Time)>,
    failing: bool,
}

impl Election {
    pub fn new(
        lease: OwnObject,
        address: &str,
        (mailbox, store): (Mailbox, Store),
        clock: Clock,
        log: Logger,
    ) -> Self {
        let (identity, role) =
            (format!("{address}_{:016x}", fastrand::u64(..)), Role::Starting { problem: None });
        Self {
            lease,
            address: address.into(),
            identity,
            mailbox,
            store,
            clock,
            log,
            role,
            seen: None,
            failing: false,
        }
    }

    pub async fn run(
        mut self,
        standing: watch::Receiver<Standing>,
        mut resignations: mpsc::Receiver<oneshot::Sender<()>>,
    ) {
        let mut resigned = false;
        loop {
            let now = self.clock.now();
            let (is_fit, is_too_stale) = {
                let standing = standing.borrow();
                (standing.listed && standing.stalest(now).is_none(), standing.too_stale(now).is_some())
            };
            // Another replica may still see the cluster.
            if is_too_stale && self.leads() {
                self.resign().await;
            }
            let round = self.round(is_fit && !resigned).await;
            self.note_round(round).await;
            let pause = if self.leads() && !self.failing { RENEW_EVERY } else { POLL_EVERY };
            tokio::select! {
                () = sleep(pause) => {}
                Some(done) = resignations.recv() => {
                    resigned = true;
                    self.resign().await;
                    let _ = done.send(());
                }
            }
        }
    }

    fn leads(&self) -> bool {
        self.role.owns_holds(self.clock.now())
    }

    /// Reads the Lease, and renews it, takes it or follows its holder.
    async fn round(&mut self, may_take: bool) -> Result<(), Failure> {
        let lease = self.lease.get().await?;
        let now = self.clock.now();
        let version =
            lease.as_ref().map_or(Value::Null, |lease| lease["metadata"]["resourceVersion"].clone());
        let had_holder = self.seen.as_ref().is_some_and(|(seen, _)| !seen.is_null());
        // A Lease that was deleted under its holder counts as unchanged, so that it too has to run out.
        if self.seen.as_ref().is_none_or(|(seen, _)| *seen != version && !version.is_null()) {
            self.seen = Some((version, now));
        }
        let run_out = self.seen.as_ref().is_some_and(|(_, since)| now.since(*since) >= LEASE_DURATION);
        let holder =
            lease.as_ref().and_then(|lease| lease["spec"]["holderIdentity"].as_str()).unwrap_or_default();
        let is_mine = holder == self.identity || (lease.is_none() && self.leads());
        let is_free = run_out || (holder.is_empty() && (lease.is_some() || !had_holder));

        if (is_mine && self.leads()) || (may_take && (is_mine || is_free)) {
            return self.hold(lease).await;
        }
        let address =
            holder.rsplit_once('_').map(|(address, _)| address).filter(|&it| it != self.address && !run_out);
        if address.is_some() || !holder.is_empty() || !matches!(self.role, Role::Starting { .. }) {
            self.take_role(Role::Follower { leader: address.map(Arc::from) }).await;
        }
        Ok(())
    }

    async fn hold(&mut self, lease: Option<Value>) -> Result<(), Failure> {
        let (begun, led) = (self.clock.now(), self.leads());
        let mut lease =
            lease.unwrap_or_else(|| json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}));
        let (spec, time) = (&mut lease["spec"], format!("{:.6}", Timestamp::now()));
        if spec["holderIdentity"] != self.identity {
            spec["leaseTransitions"] =
                spec["leaseTransitions"].as_i64().map_or(0, |count| count.saturating_add(1)).into();
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = time.as_str().into();
        }
        spec["renewTime"] = time.into();
        spec["leaseDurationSeconds"] = LEASE_DURATION.as_secs().into();
        match self.lease.write(lease).await {
            // Another replica was quicker; the next round finds out which.
            Err(Failure::Conflict) => return Ok(()),
            written => drop(written?),
        }
        if !led {
            tokio::join!(self.store.restore(), sleep(TAKEOVER_PAUSE)).0.map_err(Failure::Other)?;
        }
        self.take_role(Role::Leader { until: begun + GRANTS_FOR }).await;
        Ok(())
    }

    async fn note_round(&mut self, round: Result<(), Failure>) {
        let Err(failure) = round else { return self.failing = false };
        let name = &self.lease.name;
        let problem = match failure {
            Failure::Forbidden => format!(
                "the Lease {name} is forbidden: grant get, create and update on leases.coordination.k8s.io"
            ),
            failure => format!("cannot use the Lease {name}: {failure}"),
        };
        if !std::mem::replace(&mut self.failing, true) {
            warn!(self.log, "leader election is failing"; "error" => &problem);
        }
        if matches!(self.role, Role::Starting { .. }) {
            self.take_role(Role::Starting { problem: Some(problem.into()) }).await;
        }
    }

    async fn resign(&mut self) {
        let Role::Leader { until } = self.role else { return };
        self.take_role(Role::Resigning { until }).await;
        let settled = async {
            while self.mailbox.inspect(|ledger, _| ledger.has_fresh_offers()).await == Some(true) {
                sleep(Duration::from_millis(20)).await;
            }
        };
        // An offer that takes longer was most likely abandoned.
        let _ = tokio::time::timeout(SETTLE_WITHIN, settled).await;
        // Each caller of narrow is told by its own flush whether it was stored.
        let _ = self.store.flush().await;
        self.take_role(Role::Follower { leader: None }).await;
        if let Err(failure) = self.release().await {
            warn!(self.log, "cannot release the Lease, so a successor must wait until it runs out"; "error" => %failure);
        }
    }

    async fn release(&self) -> Result<(), Failure> {
        if let Some(mut lease) =
            self.lease.get().await?.filter(|it| it["spec"]["holderIdentity"] == self.identity)
        {
            lease["spec"]["holderIdentity"] = "".into();
            self.lease.write(lease).await?;
        }
        Ok(())
    }

    async fn take_role(&mut self, role: Role) {
        match &role {
            _ if role == self.role => return,
            Role::Leader { .. } if !self.leads() => {
                info!(self.log, "became the leader"; "identity" => &self.identity)
            }
            Role::Follower { leader: Some(leader) } => info!(self.log, "following"; "leader" => &**leader),
            _ => {}
        }
        self.role = role.clone();
        self.mailbox.send(Update::Role(role)).await;
    }
}
