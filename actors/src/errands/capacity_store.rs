//! Keeps the pools' capacities in a ConfigMap. `docs/high-availability.md` describes the format, and
//! `core::capacity_storing` says what they are for.

use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_ledger::scheduling::StoredCapacity;
use serde::{Deserialize, Serialize};

use super::document::{MAX_BYTES, StoredDocument};
use crate::api_error::ApiError;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Document {
    /// Bytes, by the pool's name.
    capacities: BTreeMap<Arc<str>, i64>,
}

impl Document {
    /// Of as many as fit.
    fn of(capacities: &[StoredCapacity]) -> Self {
        let mut bytes = 0;
        let entries = capacities.iter().map(|it| (it.pool.clone(), it.size)).take_while(|entry| {
            bytes += serde_json::json!(entry).to_string().len();
            bytes <= MAX_BYTES
        });
        Self { capacities: entries.collect() }
    }

    fn into_capacities(self) -> Vec<StoredCapacity> {
        self.capacities.into_iter().map(|(pool, size)| StoredCapacity { pool, size }).collect()
    }
}

pub(super) struct CapacityStore(pub StoredDocument);

impl CapacityStore {
    pub async fn load(&mut self) -> Result<Vec<StoredCapacity>, ApiError> {
        self.0.load().await.map(Document::into_capacities)
    }

    /// Returns false if another try may help.
    pub async fn save(&mut self, capacities: &[StoredCapacity]) -> bool {
        if capacities.is_empty() && !self.0.is_known_to_exist() {
            return true;
        }
        let document = Document::of(capacities);
        let left_out = capacities.len() - document.capacities.len();
        if left_out > 0 {
            self.0.report("there are too many pools to store the capacity of each".into(), &left_out);
        }
        self.0.save(&document).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this text.
    const VERSION_1: &str = r#"{"capacities":{"capacity:fast/node=n1":21474836480}}"#;

    #[test]
    fn version_1_opens_whole_and_is_written_back_the_same() {
        let capacities = serde_json::from_str::<Document>(VERSION_1).unwrap().into_capacities();
        assert_eq!(capacities, [StoredCapacity { pool: "capacity:fast/node=n1".into(), size: 20 << 30 }]);
        assert_eq!(serde_json::to_string(&Document::of(&capacities)).unwrap(), VERSION_1);
    }

    #[test]
    fn no_more_are_written_than_a_config_map_takes() {
        let pool = |number| StoredCapacity { pool: format!("{number:0>100}").into(), size: 1 << 40 };
        let text = serde_json::to_string(&Document::of(&Vec::from_iter((0..20_000).map(pool)))).unwrap();
        assert!((MAX_BYTES * 9 / 10..=MAX_BYTES).contains(&text.len()), "{}", text.len());
    }
}
