//! Keeps unsettled offers in a ConfigMap, so that they survive a restart and a failover. `docs/high-availability.md`
//! describes the format, and `core::offer_storing` says when it is written.

use std::sync::Arc;

use headroom_ledger::scheduling::StoredOffer;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use slog::{Logger, info};

use super::document::{MAX_BYTES, StoredDocument};
use crate::api_error::ApiError;
use crate::clock::Clock;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    pod: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refusal: Option<u64>,
    claims: Vec<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nodes: Option<Vec<Arc<str>>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    preempts: bool,
    expires: Timestamp,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Document {
    offers: Vec<Entry>,
}

impl Document {
    /// Gives up the lists of nodes, and then the latest offers, until it fits. Returns how many are left out.
    fn shrink(&mut self) -> usize {
        let size_of = |entry: &Entry| serde_json::json!(entry).to_string().len() + 1;
        if self.offers.iter().map(size_of).sum::<usize>() <= MAX_BYTES {
            return 0;
        }
        self.offers.iter_mut().for_each(|entry| entry.nodes = None);
        self.offers.sort_by_key(|entry| entry.expires);
        let (all, mut size) = (self.offers.len(), 0);
        self.offers.retain(|entry| {
            size += size_of(entry);
            size <= MAX_BYTES
        });
        all - self.offers.len()
    }
}

pub(super) struct OfferStore {
    pub document: StoredDocument,
    pub clock: Clock,
    pub log: Logger,
}

impl OfferStore {
    pub async fn load(&mut self) -> Result<Vec<StoredOffer>, ApiError> {
        let Document { offers } = self.document.load().await?;
        if !offers.is_empty() {
            info!(self.log, "restored offers"; "count" => offers.len());
        }
        let stored = |Entry { pod, uid, refusal, claims, nodes, preempts, expires }| StoredOffer {
            pod,
            uid,
            refusal,
            claims,
            nodes,
            preempts,
            expires: self.clock.when_wall_shows(expires),
        };
        Ok(offers.into_iter().map(stored).collect())
    }

    /// Returns false if another try may help.
    pub async fn save(&mut self, offers: Vec<StoredOffer>) -> bool {
        if offers.is_empty() && !self.document.is_known_to_exist() {
            return true;
        }
        let entry = |StoredOffer { pod, uid, refusal, claims, nodes, preempts, expires }| Entry {
            pod,
            uid,
            refusal,
            claims,
            nodes,
            preempts,
            expires: self.clock.to_wall(expires),
        };
        let mut document = Document { offers: offers.into_iter().map(entry).collect() };
        let left_out = document.shrink();
        if left_out > 0 {
            self.document.report("too many offers are unsettled to store them all".into(), &left_out);
        }
        self.document.save(&document).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this text.
    const VERSION_1: &str = r#"{"offers":[
        {"pod":"shop/db-0","claims":["shop/data"],"expires":"2030-01-02T03:04:05Z"},
        {"pod":"shop/db-1","uid":"u","refusal":18446744073709551615,"claims":["shop/a","shop/b"],"nodes":["n1"],
         "preempts":true,"expires":"2030-01-02T03:04:05.678Z"}]}"#;

    #[test]
    fn version_1_opens_whole_and_is_written_back_the_same() {
        let document: Document = serde_json::from_str(VERSION_1).unwrap();
        assert_eq!(document.offers[1].nodes, Some(vec!["n1".into()]));
        assert_eq!(
            serde_json::json!(document),
            serde_json::from_str::<serde_json::Value>(VERSION_1).unwrap()
        );
    }

    #[test]
    fn a_large_document_gives_up_its_nodes_before_its_offers() {
        let of_size = |count: i64| {
            let entry = |number| Entry {
                pod: format!("shop/database-{number}").into(),
                uid: Some("00000000-0000-4000-8000-000000000000".into()),
                refusal: None,
                claims: vec![format!("shop/data-database-{number}").into()],
                nodes: Some(vec!["a-node-with-a-long-name".into(); 32]),
                preempts: false,
                expires: Timestamp::from_second(number).unwrap(),
            };
            Document { offers: (0..count).rev().map(entry).collect() }
        };
        for (count, has_nodes, is_whole) in [(100, true, true), (5000, false, true), (9000, false, false)] {
            let mut document = of_size(count);
            assert_eq!(
                (document.shrink() == 0, document.offers[0].nodes.is_some()),
                (is_whole, has_nodes),
                "{count}"
            );
            assert!(serde_json::json!(document).to_string().len() < 1 << 20);
            assert!(document.offers.iter().any(|entry| &*entry.pod == "shop/database-0"));
        }
    }
}
