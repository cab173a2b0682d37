//! One copy of the ledger's figures, which all viewers share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use headroom_actors::{Decision, Denial, Service};
use headroom_ledger::view::{HoldView, PoolView};
use tokio::sync::Mutex;

use super::listing::natural;

const SHARED_FOR: Duration = Duration::from_secs(1);

/// The pools of a hold, or the nodes of a pool, that are named. The rest are counted.
pub(super) const NAMES_SHOWN: usize = 3;

/// Pools and holds are in the order of their names, decisions newest first.
pub(super) struct Reading {
    pub pools: Vec<PoolView>,
    pub holds: Vec<HoldView>,
    pub decisions: Vec<Decision>,
}

impl Reading {
    async fn take(service: &Service) -> Result<Self, Denial> {
        let mut pools = service.pools().await?;
        let mut holds = service.holds(NAMES_SHOWN).await?;
        let decisions = service.decisions().await?;
        pools.sort_by_cached_key(|pool| natural(&pool.name));
        holds.retain(|hold| !hold.expired);
        holds.sort_by_cached_key(|hold| natural(&hold.id));
        Ok(Self { pools, holds, decisions })
    }
}

/// A failure is shared too, so that viewers do not queue up for an actor that is overloaded.
struct Attempt {
    ended: Instant,
    reading: Result<Arc<Reading>, Denial>,
}

/// Every clone has the same latest reading.
#[derive(Default, Clone)]
pub(crate) struct Readings(Arc<Mutex<Option<Attempt>>>);

impl Readings {
    pub(super) async fn latest(&self, service: &Service) -> Result<Arc<Reading>, Denial> {
        let mut latest = self.0.lock().await;
        if let Some(attempt) = &*latest
            && attempt.ended.elapsed() < SHARED_FOR
        {
            return attempt.reading.clone();
        }
        let reading = Reading::take(service).await.map(Arc::new);
        *latest = Some(Attempt { ended: Instant::now(), reading: reading.clone() });
        reading
    }
}
