//! Asking the extender's reservation API for a pool.

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tonic::Code;

use crate::failure::{Failure, Outcome};

const FILTER: &str = "/v1/lvg/filter-and-score";
const NARROW: &str = "/v1/lvg/narrow-reservation";
/// Outlasts the time limits of both calls, since a narrow does not say whether it found anything to narrow.
const OFFER_TTL: &str = "45s";
/// Until the volume's resource has been written and seen, which ends the reservation.
const NARROWED_TTL: &str = "2m";

/// The way to a running extender.
pub trait Extender: Send + Sync {
    /// Posts JSON to a route. Returns the body of a 200 answer, or else one line that says what went wrong.
    fn post(&self, path: &'static str, body: Vec<u8>) -> BoxFuture<'_, Result<String, String>>;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    #[serde(rename = "name")]
    pub group: String,
    /// Empty for the group itself.
    #[serde(rename = "thinPoolName", default)]
    pub thin_pool: String,
}

#[derive(Deserialize)]
struct Granted {
    lvgs: Option<Vec<Pool>>,
}

pub struct Reservations {
    extender: Box<dyn Extender>,
    /// Until it is narrowed, a reservation counts in every pool, and would make another look full.
    one_at_a_time: Mutex<()>,
}

impl Reservations {
    pub fn new(extender: Box<dyn Extender>) -> Self {
        Self { extender, one_at_a_time: Mutex::new(()) }
    }

    /// Holds `bytes` in one of the pools that have them: of those with the lowest `rank`, the extender's first.
    pub async fn reserve(
        &self,
        id: &str,
        bytes: i64,
        pools: &[Pool],
        rank: impl Fn(&Pool) -> usize,
    ) -> Outcome<Option<Pool>> {
        let _turn = self.one_at_a_time.lock().await;
        let asked = json!({"reservationID": id, "reservationTTL": OFFER_TTL, "size": bytes, "lvgs": pools});
        let granted: Granted =
            serde_json::from_str(&self.post(FILTER, &asked).await?).map_err(unavailable)?;
        let Some(pool) = granted.lvgs.into_iter().flatten().min_by_key(rank) else { return Ok(None) };
        self.narrow(id, &pool, NARROWED_TTL).await?;
        Ok(Some(pool))
    }

    /// If this fails, the reservation ends with its TTL.
    pub async fn release(&self, id: &str, pool: &Pool) {
        let _ = self.narrow(id, pool, "0s").await;
    }

    async fn narrow(&self, id: &str, pool: &Pool, ttl: &str) -> Outcome<String> {
        self.post(NARROW, &json!({"reservationID": id, "reservationTTL": ttl, "lvg": pool})).await
    }

    async fn post(&self, path: &'static str, body: &Value) -> Outcome<String> {
        self.extender.post(path, body.to_string().into_bytes()).await.map_err(unavailable)
    }
}

fn unavailable(cause: impl std::fmt::Display) -> Failure {
    Failure::new(Code::Unavailable, format!("cannot reserve space: {cause}"))
}
