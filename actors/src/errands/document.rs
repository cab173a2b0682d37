//! A JSON document that the leader keeps for its successors, in a ConfigMap of its own.

use std::fmt::Display;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use slog::{Logger, o, warn};
use tokio::sync::watch;

use super::own_object::{OwnObject, StoreError};
use crate::api_error::ApiError;
use crate::clock::Clock;
use crate::core::Standing;

/// A later format gets a key of its own, and keys that are not understood are kept.
const KEY: &str = "v1.json";

/// A ConfigMap takes 1 MiB.
pub(super) const MAX_BYTES: usize = 900 << 10;

pub(super) struct StoredDocument {
    /// What it holds, for the log.
    subject: &'static str,
    object: OwnObject<ConfigMap>,
    /// `None` if it is not known to exist.
    last_seen: Option<ConfigMap>,
    standing: watch::Receiver<Standing>,
    clock: Clock,
    /// The last trouble that was logged, so that it is not logged again.
    trouble: String,
    log: Logger,
}

impl StoredDocument {
    pub fn new(
        subject: &'static str,
        object: OwnObject<ConfigMap>,
        standing: watch::Receiver<Standing>,
        clock: Clock,
        log: &Logger,
    ) -> Self {
        let log = log.new(o!("configmap" => object.name.clone()));
        Self { subject, object, last_seen: None, standing, clock, trouble: String::new(), log }
    }

    pub fn is_known_to_exist(&self) -> bool {
        self.last_seen.is_some()
    }

    /// One that is missing or cannot be read is empty.
    pub async fn load<T: DeserializeOwned + Default>(&mut self) -> Result<T, ApiError> {
        self.last_seen = match self.object.get().await {
            Ok(found) => found,
            Err(error) => self.bear(error, &["get"]).await.map(|()| None)?,
        };
        let Some(text) = self.last_seen.as_ref().and_then(|map| map.data.as_ref()?.get(KEY)) else {
            return Ok(T::default());
        };
        Ok(serde_json::from_str(text).unwrap_or_else(|error| {
            warn!(self.log, "stored {} cannot be read and are left out", self.subject; "error" => %error);
            T::default()
        }))
    }

    /// Returns false if another try may help.
    pub async fn save(&mut self, document: &impl Serialize) -> bool {
        let text = serde_json::json!(document).to_string();
        let leads = || self.standing.borrow().role.owns_holds(self.clock.now());
        let put_text =
            |map: &mut ConfigMap| _ = map.data.get_or_insert_default().insert(KEY.into(), text.clone());
        let Err(error) = self.object.overwrite(&mut self.last_seen, leads, put_text).await else {
            return true;
        };
        let verb = if self.last_seen.is_some() { "update" } else { "create" };
        let borne = self.bear(error, &[verb, "get"]).await;
        borne.inspect_err(|error| self.report(format!("cannot store {} yet", self.subject), error)).is_ok()
    }

    /// Succeeds if Headroom is meant to run without this store.
    async fn bear(&mut self, error: ApiError, verbs: &[&str]) -> Result<(), ApiError> {
        match self.object.classify(error, verbs).await {
            StoreError::Failed(error) => Err(error),
            StoreError::NotPermitted(error) => {
                let subject = self.subject;
                self.report(
                    format!("cannot store {subject}, so they will not survive a restart: grant get, create and update on it"),
                    &error,
                );
                Ok(())
            }
        }
    }

    /// Logs the trouble, unless it is the same as last time.
    pub fn report(&mut self, trouble: String, detail: &dyn Display) {
        if self.trouble != trouble {
            warn!(self.log, "{trouble}"; "detail" => %detail);
            self.trouble = trouble;
        }
    }
}
