//! The keys of the config file, read as leniently as the Deckhouse extender reads its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use headroom_actors::Mode;
use headroom_cluster::{Drivers, text};
use headroom_ledger::{Spare, Strategy};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::values::{
    Address, AdvertisedAddress, Divisor, FromText, LogLevel, Name, ProbeAddress, Resizes, SchedulerName,
    ThinUsageLimit,
};

/// What the file says. `docs/configuration.md` describes each key.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Keys {
    pub listen: Setting<Address>,
    pub admission_listen: Setting<Address>,
    pub health_probe_bind_address: Setting<ProbeAddress>,
    pub log_level: Setting<LogLevel>,
    pub cert_file: Setting<PathBuf>,
    pub key_file: Setting<PathBuf>,
    pub client_ca_file: Setting<PathBuf>,
    pub mode: Setting<Mode>,
    pub drivers: Setting<Drivers>,
    pub default_divisor: Setting<Divisor>,
    pub strategy: Setting<Strategy>,
    pub spare: Setting<Spare>,
    pub thin_usage_limit: Setting<ThinUsageLimit>,
    pub guarded: Setting<bool>,
    pub resizes: Setting<Resizes>,
    pub adopt_pods_for: Setting<SchedulerName>,
    pub namespace: Setting<Name>,
    pub instance: Setting<Name>,
    pub leader_election: Setting<bool>,
    pub advertise_address: Setting<AdvertisedAddress>,
    pub max_staleness: Setting<Duration>,
    pub pool_metrics: Setting<bool>,
    #[serde(flatten)]
    pub unknown: BTreeMap<String, IgnoredAny>,
}

impl Keys {
    /// An error in a value starts with its key.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let text = text::decode(file).map_err(|why| anyhow!(why))?;
        let documents = text::from_yaml_documents(&text::unpasted(&text)).map_err(|why| anyhow!(why))?;
        Ok(serde_path_to_error::deserialize(merge(documents)?)?)
    }
}

/// All documents as one map, with each key spelled as in [`Keys`]. As in Go, its case does not matter.
fn merge(documents: Vec<Value>) -> Result<Value> {
    let mut merged = serde_json::Map::new();
    for document in documents.into_iter().filter(|document| !document.is_null()) {
        let Value::Object(document) = document else { bail!("expected lines of `key: value`") };
        for (key, value) in document {
            let usual_spelling = key.trim().to_ascii_lowercase().replace('_', "-");
            if merged.insert(usual_spelling, value).is_some() {
                bail!("{key}: it is set twice");
            }
        }
    }
    Ok(merged.into())
}

/// One key. Its value may be quoted or not, whatever its type.
pub(super) struct Setting<T> {
    /// `None` if the key is absent or blank.
    pub value: Option<T>,
}

impl<T> Default for Setting<T> {
    fn default() -> Self {
        Self { value: None }
    }
}

impl<'de, T: FromText> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = T::from_value(&Value::deserialize(deserializer)?).map_err(D::Error::custom)?;
        Ok(Self { value })
    }
}
