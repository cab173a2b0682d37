//! One copy of the ledger's figures, which all viewers share, and the copies at which viewers have paused.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use headroom_actors::{Decision, Denial, Service};
use headroom_cluster::inquiry::stuck_resize_notes;
use headroom_ledger::Time;
use headroom_ledger::view::{HoldView, PoolFigures};
use tokio::sync::Mutex;

use super::listing::natural;
use crate::observations::Observations;

const SHARED_FOR: Duration = Duration::from_secs(1);

/// Each has every pool and hold, so only those that were last asked for are kept.
const PAUSED_READINGS: usize = 3;

/// The pools of a hold, or the nodes of a pool, that are named. The rest are counted.
pub(super) const NAMES_SHOWN: usize = 3;

/// Pools and holds are in the order of their names, decisions newest first.
pub(super) struct Reading {
    /// The wall clock's milliseconds when it was taken, so that no later process gives the same ID.
    pub id: i64,
    pub taken: Time,
    pub pools: Vec<Pool>,
    pub holds: Vec<HoldView>,
    pub decisions: Vec<LastDecision>,
    pub observations: Observations,
    /// In sentences.
    pub stuck_resizes: Vec<String>,
}

pub(super) struct Pool {
    pub figures: PoolFigures,
    /// Its figures mean nothing. Any other pool's problem only says why it is not ready.
    pub is_unreadable: bool,
}

/// The newest decision on a pod.
pub(super) struct LastDecision {
    pub decision: Decision,
    /// How many of the recent decisions are on this pod.
    pub tries: usize,
}

struct Troubles {
    unreadable_pools: HashSet<Arc<str>>,
    stuck_resizes: Vec<String>,
}

impl Troubles {
    async fn read(service: &Service, pools: &[PoolFigures]) -> Result<Self, Denial> {
        let with_problem = pools.iter().filter(|pool| pool.problem.is_some());
        let names: Vec<Arc<str>> = with_problem.map(|pool| pool.name.clone()).collect();
        let troubles = service.read(move |ledger, _| Self {
            unreadable_pools: names.into_iter().filter(|name| ledger.is_pool_unreadable(name)).collect(),
            stuck_resizes: stuck_resize_notes(ledger.stuck_resizes()),
        });
        troubles.await
    }
}

impl Reading {
    async fn take(service: &Service) -> Result<Self, Denial> {
        let mut pools = service.pool_figures().await?;
        let mut holds = service.holds(NAMES_SHOWN).await?;
        let decisions = one_for_each_pod(service.decisions().await?);
        let Troubles { unreadable_pools, stuck_resizes } = Troubles::read(service, &pools).await?;
        pools.sort_by_cached_key(|pool| natural(&pool.name));
        let with_trouble =
            |figures: PoolFigures| Pool { is_unreadable: unreadable_pools.contains(&figures.name), figures };
        let pools = pools.into_iter().map(with_trouble).collect();
        holds.retain(|hold| !hold.expired);
        holds.sort_by_cached_key(|hold| natural(&hold.id));
        let observations = Observations::of(service).await?;
        let taken = service.clock().now();
        let id = service.clock().to_wall(taken).as_millisecond();
        Ok(Self { id, taken, pools, holds, decisions, observations, stuck_resizes })
    }
}

fn one_for_each_pod(newest_first: Vec<Decision>) -> Vec<LastDecision> {
    let (mut last, mut positions) = (Vec::new(), HashMap::new());
    for decision in newest_first {
        let position = *positions.entry(decision.pod.clone()).or_insert(last.len());
        if position == last.len() {
            last.push(LastDecision { decision, tries: 0 });
        }
        last[position].tries += 1;
    }
    last
}

/// A failure is shared too, so that viewers do not queue up for an actor that is overloaded.
struct Attempt {
    ended: Instant,
    reading: Result<Arc<Reading>, Denial>,
}

#[derive(Default)]
struct Kept {
    latest: Option<Attempt>,
    /// The one that was last asked for comes first.
    paused: VecDeque<Arc<Reading>>,
}

impl Kept {
    async fn latest(&mut self, service: &Service) -> Result<Arc<Reading>, Denial> {
        if let Some(attempt) = &self.latest
            && attempt.ended.elapsed() < SHARED_FOR
        {
            return attempt.reading.clone();
        }
        let reading = Reading::take(service).await.map(Arc::new);
        self.latest = Some(Attempt { ended: Instant::now(), reading: reading.clone() });
        reading
    }

    fn find(&self, id: i64) -> Option<Arc<Reading>> {
        let latest = self.latest.iter().flat_map(|attempt| &attempt.reading);
        latest.chain(&self.paused).find(|reading| reading.id == id).cloned()
    }
}

/// Every clone has the same readings.
#[derive(Default, Clone)]
pub(crate) struct Readings(Arc<Mutex<Kept>>);

impl Readings {
    pub(super) async fn latest(&self, service: &Service) -> Result<Arc<Reading>, Denial> {
        self.0.lock().await.latest(service).await
    }

    /// The reading of this ID, or the latest if that is gone. It is kept for the viewer's next question.
    pub(super) async fn paused_at(&self, id: i64, service: &Service) -> Result<Arc<Reading>, Denial> {
        let mut kept = self.0.lock().await;
        let reading = match kept.find(id) {
            Some(reading) => reading,
            None => kept.latest(service).await?,
        };
        kept.paused.retain(|other| other.id != reading.id);
        kept.paused.push_front(reading.clone());
        kept.paused.truncate(PAUSED_READINGS);
        Ok(reading)
    }
}
