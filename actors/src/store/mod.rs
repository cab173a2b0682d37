//! Keeps narrowed reservations in ConfigMaps, so that they survive a restart and a failover.
//!
//! They are spread over several, to stay below the size limit of one and to keep each write small. Callers
//! that arrive during a write share the next one.

mod format;

use std::time::Duration;

use futures::future::join_all;
use headroom_ledger::Reservation;
use serde_json::{Value, json};
use slog::{Logger, info, warn};
use tokio::sync::{mpsc, oneshot, watch};

use crate::api::{Failure, OwnObject};
use crate::reservation::{Calibrate, Mailbox};
use crate::service::MAX_REQUESTS;
use crate::{Clock, Standing};

const SHARDS: usize = 16;

/// How soon a reservation that ended early is also removed from the store.
const TIDY_EVERY: Duration = Duration::from_secs(2);

type Done = oneshot::Sender<Result<(), String>>;

enum Order {
    Restore(Done),
    Flush(Done),
}

#[derive(Clone)]
pub(crate) struct Store(mpsc::Sender<Order>);

impl Store {
    pub fn start(
        object: impl Fn(usize) -> OwnObject,
        mailbox: Mailbox,
        standing: watch::Receiver<Standing>,
        clock: Clock,
        log: Logger,
    ) -> Self {
        let shards =
            (0..SHARDS).map(|shard| Shard { object: object(shard), stored: None, content: Vec::new() });
        let (sender, orders) = mpsc::channel(MAX_REQUESTS);
        let keeper =
            Keeper { shards: shards.collect(), mailbox, standing, clock, log, digest: None, warned: false };
        actix::spawn(keeper.run(orders));
        Self(sender)
    }

    /// Gives the ledger what is stored.
    pub async fn restore(&self) -> Result<(), String> {
        self.order(Order::Restore).await
    }

    /// Stores what the ledger has now.
    pub async fn flush(&self) -> Result<(), String> {
        self.order(Order::Flush).await
    }

    async fn order(&self, order: fn(Done) -> Order) -> Result<(), String> {
        let (done, result) = oneshot::channel();
        // If the keeper is gone, `done` is dropped with the order, which the receiver sees.
        let _ = self.0.send(order(done)).await;
        result.await.unwrap_or_else(|_| Err("the process is stopping".into()))
    }
}

struct Shard {
    object: OwnObject,
    /// The ConfigMap as last seen; `None` if it is not known to exist.
    stored: Option<Value>,
    /// What it holds, sorted by ID.
    content: Vec<Reservation>,
}

impl Shard {
    fn text(&self) -> Option<&str> {
        self.stored.as_ref()?["data"][format::KEY].as_str()
    }

    async fn write(
        &mut self,
        content: Vec<Reservation>,
        clock: Clock,
        leads: &impl Fn() -> bool,
    ) -> Result<(), Failure> {
        let entry = |it: &Reservation| format::Entry {
            id: it.id.to_string(),
            pool: it.pool.to_string(),
            size: it.size,
            expires: clock.to_wall(it.expires),
        };
        let text = format::encode(content.iter().map(entry).collect());
        let written = match self.write_text(&text).await {
            // Someone edited or deleted it. If that was a successor, its content must stay.
            Err(Failure::Conflict | Failure::NotFound) => {
                let current = self.object.get().await?;
                if !leads() {
                    return Err(Failure::Conflict);
                }
                self.stored = current;
                self.write_text(&text).await
            }
            other => other,
        };
        (self.stored, self.content) = (Some(written?), content);
        Ok(())
    }

    async fn write_text(&self, text: &str) -> Result<Value, Failure> {
        let mut object =
            self.stored.clone().unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "ConfigMap"}));
        if let Some(unreadable) = self.text().filter(|text| format::decode(text).is_err()) {
            object["data"][format::UNREADABLE_KEY] = unreadable.into();
        }
        object["data"][format::KEY] = text.into();
        self.object.write(object).await
    }
}

struct Keeper {
    shards: Vec<Shard>,
    mailbox: Mailbox,
    standing: watch::Receiver<Standing>,
    clock: Clock,
    log: Logger,
    /// The ledger's digest when it was last stored.
    digest: Option<u64>,
    warned: bool,
}

impl Keeper {
    async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        loop {
            let mut batch = Vec::new();
            if tokio::time::timeout(TIDY_EVERY, orders.recv_many(&mut batch, MAX_REQUESTS)).await == Ok(0) {
                return;
            }
            let mut flushes = Vec::new();
            for order in batch {
                match order {
                    Order::Restore(done) => drop(done.send(self.restore().await)),
                    Order::Flush(done) => flushes.push(done),
                }
            }
            let result = self.flush(!flushes.is_empty()).await;
            flushes.into_iter().for_each(|done| drop(done.send(result.clone())));
        }
    }

    async fn restore(&mut self) -> Result<(), String> {
        let reads = join_all(self.shards.iter().map(|shard| shard.object.get())).await;
        for (index, read) in reads.into_iter().enumerate() {
            let stored = read.or_else(|failure| self.tolerate(failure).map(|()| None));
            let shard = &mut self.shards[index];
            shard.stored = stored.map_err(|why| format!("cannot read the stored reservations: {why}"))?;
            let entries = shard.text().map_or(Ok(Vec::new()), format::decode).unwrap_or_else(|why| {
                warn!(self.log, "stored reservations cannot be read and are left out"; "name" => &shard.object.name, "error" => why);
                Vec::new()
            });
            let reservation = |format::Entry { id, pool, size, expires }| Reservation {
                id: id.into(),
                pool: pool.into(),
                size,
                expires: self.clock.when_wall_shows(expires),
            };
            shard.content = entries.into_iter().map(reservation).collect();
        }
        let restored: Vec<Reservation> = self.shards.iter().flat_map(|shard| shard.content.clone()).collect();
        if !restored.is_empty() {
            info!(self.log, "restored reservations"; "count" => restored.len());
        }
        self.mailbox.send(Calibrate::Restored { reservations: restored, is_complete: !self.warned }).await;
        self.digest = None;
        Ok(())
    }

    async fn flush(&mut self, is_awaited: bool) -> Result<(), String> {
        self.check_role()?;
        let known = self.digest.filter(|_| !is_awaited);
        let changed = self.mailbox.inspect(move |ledger, _| {
            (known != Some(ledger.narrowed_digest())).then(|| (ledger.narrowed_digest(), ledger.narrowed()))
        });
        let Some((digest, mut narrowed)) = changed.await.flatten() else { return Ok(()) };
        narrowed.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        let mut contents = vec![Vec::new(); SHARDS];
        narrowed.into_iter().for_each(|reservation| contents[shard_of(&reservation.id)].push(reservation));

        let (clock, standing) = (self.clock, self.standing.clone());
        let leads = || standing.borrow().role.owns_holds(clock.now());
        let differing =
            self.shards.iter_mut().zip(contents).filter(|(shard, content)| shard.content != *content);
        for written in join_all(differing.map(|(shard, content)| shard.write(content, clock, &leads))).await {
            written.or_else(|failure| self.tolerate(failure))?;
        }
        self.digest = Some(digest);
        // A successor that has read the store by now would never see this write.
        self.check_role()
    }

    fn check_role(&self) -> Result<(), String> {
        let leads = self.standing.borrow().role.owns_holds(self.clock.now());
        if leads { Ok(()) } else { Err("this replica no longer leads".into()) }
    }

    /// Without the permission, or the namespace, Headroom goes on with reservations in memory only.
    fn tolerate(&mut self, failure: Failure) -> Result<(), String> {
        if !matches!(failure, Failure::Forbidden | Failure::NotFound) {
            return Err(failure.to_string());
        }
        if !std::mem::replace(&mut self.warned, true) {
            warn!(self.log, "cannot store reservations, so they will not survive a restart: \
                grant get, create and update on configmaps"; "error" => %failure);
        }
        Ok(())
    }
}

/// FNV-1a. Readers take every shard, so the choice is no part of the format.
fn shard_of(id: &str) -> usize {
    let hash =
        id.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (hash >> 16) as usize % SHARDS
}
