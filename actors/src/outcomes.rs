//! Asking the actor how placement is turning out, for the metrics, the status page and `headroom doctor`.

use std::time::Duration;

use headroom_ledger::Time;
use headroom_ledger::view::ClassView;

use crate::core::{Denial, Misplaced, Tally};
use crate::service::Service;

/// One replica's view. Only the leader knows of refusals and filters.
#[derive(Debug, Clone, Default)]
pub struct Outcomes {
    /// What became of pins.
    pub pins: Tally,
    /// When a pin last went past the guard.
    pub last_unguarded_pin: Option<Time>,
    /// The longest that a pod has gone on being refused.
    pub longest_refusal: Duration,
    /// The longest that a pinned claim has waited to be bound.
    pub longest_pin: Duration,
    /// The longest that a volume has been growing.
    pub longest_growth: Duration,
}

#[doc(hidden)]
impl Service {
    /// The counts and the longest waits.
    pub async fn outcomes(&self) -> Result<Outcomes, Denial> {
        self.read_core(|core, now| Outcomes {
            pins: core.audit().tally(),
            last_unguarded_pin: core.ledger().last_unguarded_pin(),
            longest_refusal: core.ledger().longest_refusal(),
            longest_pin: core.audit().longest_pin(core.ledger(), now),
            longest_growth: core.ledger().longest_growth(),
        })
        .await
    }

    /// The counts, and the latest claims that went where enforcing would have refused them, newest first.
    pub async fn misplaced_claims(&self) -> Result<(Tally, Vec<Misplaced>), Denial> {
        self.read_core(|core, _| (core.audit().tally(), core.audit().misplaced().cloned().collect())).await
    }

    /// Each driver, and how many StorageClasses name it.
    pub async fn class_counts(&self) -> Result<Vec<(String, usize)>, Denial> {
        let counts = self.read(|ledger, _| ledger.class_counts()).await?;
        Ok(self.drivers().names().map(String::from).zip(counts).collect())
    }

    /// The managed classes, by name. Each looks at every node, so each has a message of its own.
    pub async fn classes(&self) -> Result<Vec<ClassView>, Denial> {
        let (mut names, mut views) = (self.read(|ledger, _| ledger.managed_classes()).await?, Vec::new());
        names.sort_unstable();
        for name in names {
            views.extend(self.read(move |ledger, _| ledger.class_view(&name)).await?);
        }
        Ok(views)
    }
}
