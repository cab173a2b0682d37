//! Keeps narrowed reservations in ConfigMaps, so that they survive a restart and a failover. When they are read
//! and written is in `core::leadership` and `core::storing`.

use futures::future::join_all;
use headroom_ledger::Reservation;
use k8s_openapi::api::core::v1::ConfigMap;
use slog::{Logger, info, warn};
use tokio::sync::watch;

use super::own_object::OwnObject;
use super::shards::{self, SHARDS};
use super::stored_format::{self, Entry, KEY, UNREADABLE_KEY};
use crate::api_error::ApiError;
use crate::clock::Clock;
use crate::core::{Standing, Stored};

pub(super) struct Store {
    shards: Vec<Shard>,
    standing: watch::Receiver<Standing>,
    clock: Clock,
    /// The permission or the namespace has been found missing, so reservations are in memory only.
    was_denied: bool,
    is_load_failing: bool,
    log: Logger,
}

impl Store {
    pub fn new(
        shard: impl Fn(usize) -> OwnObject<ConfigMap>,
        standing: watch::Receiver<Standing>,
        clock: Clock,
        log: Logger,
    ) -> Self {
        let shards = (0..SHARDS).map(|number| Shard {
            object: shard(number),
            last_seen: None,
            content: Vec::new(),
            is_uncertain: false,
        });
        Self { shards: shards.collect(), standing, clock, was_denied: false, is_load_failing: false, log }
    }

    pub async fn load(&mut self) -> Result<Stored, ApiError> {
        let result = self.read_shards().await;
        // The core tries every second, so only the first failure in a row is logged.
        if let (Err(error), false) = (&result, std::mem::replace(&mut self.is_load_failing, result.is_err()))
        {
            warn!(self.log, "cannot read the stored reservations, so nothing is granted"; "error" => %error);
        }
        result
    }

    async fn read_shards(&mut self) -> Result<Stored, ApiError> {
        let reads = join_all(self.shards.iter().map(|shard| shard.object.get())).await;
        for (number, read) in reads.into_iter().enumerate() {
            let found = read.or_else(|error| self.tolerate(error).map(|()| None))?;
            self.shards[number].adopt(found, self.clock, &self.log);
        }
        let reservations: Vec<_> = self.shards.iter().flat_map(|shard| shard.content.clone()).collect();
        if !reservations.is_empty() {
            info!(self.log, "restored reservations"; "count" => reservations.len());
        }
        Ok(Stored { reservations, is_complete: !self.was_denied })
    }

    /// Writes only the shards that differ.
    pub async fn save(&mut self, reservations: Vec<Reservation>) -> Result<(), ApiError> {
        let contents = shards::distribute(reservations, self.shards.iter().map(|shard| &shard.content[..]));
        let (clock, standing) = (self.clock, self.standing.clone());
        let leads = || standing.borrow().role.owns_holds(clock.now());
        let differing = self
            .shards
            .iter_mut()
            .zip(contents)
            .filter(|(shard, content)| shard.is_uncertain || shard.content != *content);
        for written in join_all(differing.map(|(shard, content)| shard.write(content, clock, &leads))).await {
            written.or_else(|error| self.tolerate(error))?;
        }
        Ok(())
    }

    fn tolerate(&mut self, error: ApiError) -> Result<(), ApiError> {
        if !error.is_denial() {
            return Err(error);
        }
        if !std::mem::replace(&mut self.was_denied, true) {
            warn!(self.log, "cannot store reservations, so they will not survive a restart: \
                grant get, create and update on configmaps"; "error" => %error);
        }
        Ok(())
    }
}

struct Shard {
    object: OwnObject<ConfigMap>,
    /// `None` if it is not known to exist.
    last_seen: Option<ConfigMap>,
    /// What it holds, sorted by ID.
    content: Vec<Reservation>,
    /// A write has failed, and may have taken effect all the same.
    is_uncertain: bool,
}

impl Shard {
    fn text(&self) -> Option<&String> {
        self.last_seen.as_ref()?.data.as_ref()?.get(KEY)
    }

    fn adopt(&mut self, found: Option<ConfigMap>, clock: Clock, log: &Logger) {
        self.last_seen = found;
        self.is_uncertain = false;
        let decoded = self.text().map_or(Ok(Vec::new()), |text| stored_format::decode(text));
        let entries = decoded.unwrap_or_else(|error| {
            warn!(log, "stored reservations cannot be read and are left out"; "name" => &self.object.name, "error" => %error);
            Vec::new()
        });
        let reservation = |Entry { id, pool, size, expires }| Reservation {
            id: id.into(),
            pool: pool.into(),
            size,
            expires: clock.when_wall_shows(expires),
        };
        self.content = entries.into_iter().map(reservation).collect();
    }

    async fn write(
        &mut self,
        content: Vec<Reservation>,
        clock: Clock,
        leads: &impl Fn() -> bool,
    ) -> Result<(), ApiError> {
        let entry = |reservation: &Reservation| Entry {
            id: reservation.id.to_string(),
            pool: reservation.pool.to_string(),
            size: reservation.size,
            expires: clock.to_wall(reservation.expires),
        };
        let text = stored_format::encode(content.iter().map(entry).collect());
        self.is_uncertain = true;
        let written = match self.write_text(&text).await {
            // Someone edited or deleted it. If that was a successor, its content must stay.
            Err(ApiError::Conflict | ApiError::NotFound) => {
                let current = self.object.get().await?;
                if !leads() {
                    return Err(ApiError::Conflict);
                }
                self.last_seen = current;
                self.write_text(&text).await?
            }
            other => other?,
        };
        self.last_seen = Some(written);
        self.content = content;
        self.is_uncertain = false;
        Ok(())
    }

    async fn write_text(&self, text: &str) -> Result<ConfigMap, ApiError> {
        let mut map = self.last_seen.clone().unwrap_or_default();
        let data = map.data.get_or_insert_default();
        if let Some(unreadable) = self.text().filter(|text| stored_format::decode(text).is_err()) {
            data.insert(UNREADABLE_KEY.into(), unreadable.clone());
        }
        data.insert(KEY.into(), text.into());
        self.object.write(map).await
    }
}
