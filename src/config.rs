//! The service's configuration: the Deckhouse extender's file and environment, and Headroom's own keys.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use headroom_cluster::{Drivers, quantity, text};
use headroom_ledger::{Settings, Spare};
use headroom_web::{TlsFiles, parse_duration, split_host_and_port};
use serde_json::Value;

use crate::connect::is_dns_label;

const MAX_BYTES: u64 = 1 << 20;
const CERTIFICATES: &str = "/etc/sds-common-scheduler-extender/certs";

/// Each variable wins over the key beside it, unless it is empty.
const ENVIRONMENT: [(&str, &str); 3] = [
    ("LOG_LEVEL", "log-level"),
    ("TARGET_PROVISIONERS", "drivers"),
    ("HEADROOM_ADVERTISE_ADDRESS", "advertise-address"),
];

#[derive(Debug, Clone)]
pub struct Config {
    pub listen: String,
    pub probes: Option<String>,
    pub log_level: u8,
    pub tls: TlsFiles,
    pub drivers: Drivers,
    pub settings: Settings,
    pub namespace: Option<String>,
    pub instance: String,
    pub leader_election: bool,
    pub advertise_address: Option<String>,
    pub max_staleness: Option<Duration>,
    pub pool_metrics: bool,
    /// The original ignores them; Headroom says so in its log.
    pub unknown_keys: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        let certificates = Path::new(CERTIFICATES);
        Self {
            listen: ":8000".into(),
            probes: None,
            log_level: 2,
            tls: TlsFiles {
                certificate: certificates.join("tls.crt"),
                key: certificates.join("tls.key"),
                client_authority: None,
            },
            drivers: Drivers::default(),
            settings: Settings::default(),
            namespace: None,
            instance: "headroom".into(),
            leader_election: false,
            advertise_address: None,
            // Grants must stop before offers that were made on a good view begin to expire.
            max_staleness: Some(Duration::from_secs(45)),
            pool_metrics: true,
            unknown_keys: Vec::new(),
        }
    }
}

impl Config {
    /// Reads the file, if there is one, and then the environment.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let mut config = path.map(Self::from_file).transpose()?.unwrap_or_default();
        config.read_environment(|name| std::env::var(name).ok())?;
        Ok(config)
    }

    /// Reads the file alone, for a command that runs outside the service's environment.
    pub fn from_file(path: &Path) -> Result<Self> {
        let (mut config, mut bytes) = (Self::default(), Vec::new());
        let read =
            std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(anyhow::Error::from)
            .and_then(|_| config.read(&bytes))
            .with_context(|| format!("config file {}", path.display()))?;
        Ok(config)
    }

    fn read(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 > MAX_BYTES {
            bail!("it is larger than 1 MiB");
        }
        let documents: Vec<Value> = text::decode(bytes)
            .and_then(|text| text::from_yaml_documents(&text::unpasted(&text)))
            .map_err(|why| anyhow!(why))?;
        let mut keys = BTreeMap::new();
        for document in documents.into_iter().filter(|document| !document.is_null()) {
            let Value::Object(document) = document else { bail!("expected lines of `key: value`") };
            for (key, value) in document {
                // As in Go, the case of a key does not matter.
                if keys.insert(key.trim().to_ascii_lowercase().replace('_', "-"), value).is_some() {
                    bail!("{key}: it is set twice");
                }
            }
        }
        keys.iter().try_for_each(|(key, value)| self.set(key, value).map_err(|why| anyhow!("{key}: {why}")))
    }

    fn read_environment(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<()> {
        for (name, key) in ENVIRONMENT {
            if let Some(value) = variable(name).filter(|value| !value.trim_matches([' ', ',']).is_empty()) {
                self.set(key, &value.into()).map_err(|why| anyhow!("{name}: {why}"))?;
            }
        }
        if self.leader_election && self.advertise_address.is_none() {
            bail!(
                "advertise-address: leader-election needs the HOST:PORT at which other replicas reach this one"
            );
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<(), String> {
        if let ("drivers", Value::Array(names)) = (key, value) {
            self.drivers = Drivers::new(names.iter().map(scalar).collect::<Result<Vec<_>, _>>()?)?;
            return Ok(());
        }
        let Some(set) = setter(key) else {
            self.unknown_keys.push(key.into());
            return Ok(());
        };
        match scalar(value)?.as_str() {
            "" => Ok(()),
            text => set(self, text),
        }
    }
}

type Setter = fn(&mut Config, &str) -> Result<(), String>;

fn setter(key: &str) -> Option<Setter> {
    /// Assigns the result of parsing `text` to a field.
    macro_rules! assign {
        ($($field:ident).+, $parse:expr) => {
            |config, text| $parse(text).map(|value| config.$($field).+ = value.into())
        };
    }
    Some(match key {
        "listen" => assign!(listen, address),
        // controller-runtime, which the original uses, also turns probes off with "0".
        "health-probe-bind-address" => {
            assign!(probes, |text| (text != "0").then(|| address(text)).transpose())
        }
        "log-level" => assign!(log_level, log_level),
        "cert-file" => assign!(tls.certificate, path),
        "key-file" => assign!(tls.key, path),
        "client-ca-file" => assign!(tls.client_authority, path),
        "drivers" => assign!(drivers, |text: &str| Drivers::new(text.split(','))),
        "default-divisor" => assign!(settings.divisor, divisor),
        "strategy" => assign!(settings.strategy, str::parse::<headroom_ledger::Strategy>),
        "spare" => assign!(settings.spare, spare),
        "thin-usage-limit" => assign!(settings.thin_usage_limit, percentage),
        "namespace" => assign!(namespace, name),
        "instance" => assign!(instance, name),
        "leader-election" => assign!(leader_election, boolean),
        "advertise-address" => assign!(advertise_address, reachable_address),
        "max-staleness" => assign!(max_staleness, staleness),
        "pool-metrics" => assign!(pool_metrics, boolean),
        _ => return None,
    })
}

fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.trim().into()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => Err("expected a single value, not a list or a map".into()),
    }
}

fn path(text: &str) -> Result<PathBuf, String> {
    Ok(text.into())
}

fn address(text: &str) -> Result<String, String> {
    split_host_and_port(text).map(|_| text.into())
}

fn reachable_address(text: &str) -> Result<String, String> {
    match split_host_and_port(text)? {
        ("" | "0.0.0.0" | "::", _) | (_, 0) => {
            Err(format!("{text:?} is not an address at which another replica can reach this one"))
        }
        (host, port) if host.contains(':') => Ok(format!("[{host}]:{port}")),
        (host, port) => Ok(format!("{host}:{port}")),
    }
}

fn log_level(text: &str) -> Result<u8, String> {
    let level: i64 = text.parse().map_err(|_| format!("{text:?} is not an integer from 0 (errors) to 5"))?;
    Ok(level.clamp(0, 5) as u8)
}

fn divisor(text: &str) -> Result<f64, String> {
    let divisor = text.parse().ok().filter(|divisor: &f64| divisor.is_finite() && *divisor > 0.0);
    divisor.ok_or_else(|| format!("{text:?} is not a number above 0"))
}

fn spare(text: &str) -> Result<Spare, String> {
    if let Some(percent) = quantity::parse_percent(text).map_err(|error| error.to_string())? {
        return Ok(Spare::Percent(percent));
    }
    let bytes = quantity::parse(text).ok().filter(|&bytes| bytes >= 0);
    bytes
        .map(Spare::Bytes)
        .ok_or_else(|| format!("{text:?} is neither a quantity such as 10Gi nor a percentage such as 5%"))
}

/// A bare 0 turns the limit off. Any other bare number is a percentage.
fn percentage(text: &str) -> Result<Option<u8>, String> {
    let percent = quantity::parse_percent(&format!("{}%", text.strip_suffix('%').unwrap_or(text)));
    let percent = percent.map_err(|_| format!("{text:?} is not a whole percentage such as 90%"))?;
    Ok(percent.filter(|_| text != "0"))
}

fn name(text: &str) -> Result<String, String> {
    if is_dns_label(text) {
        Ok(text.into())
    } else {
        Err(format!("{text:?} is not a name of lower-case letters, digits and dashes"))
    }
}

fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

fn staleness(text: &str) -> Result<Option<Duration>, String> {
    let duration = parse_duration(text).filter(|_| !text.starts_with('-'));
    let duration = duration.ok_or_else(|| format!("{text:?} is not a duration such as 45s"))?;
    Ok(Some(duration).filter(|duration| !duration.is_zero()))
}

#[cfg(test)]
mod tests {
    use headroom_ledger::Strategy;

    use super::*;

    fn read(text: impl AsRef<[u8]>, environment: &[(&str, &str)]) -> Result<Config, String> {
        let mut config = Config::default();
        let variable =
            |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let outcome = config.read(text.as_ref()).and_then(|()| config.read_environment(variable));
        outcome.map(|()| config).map_err(|error| error.to_string())
    }

    const ORIGINAL: &str =
        "listen: \":8099\"\nhealth-probe-bind-address: \":8081\"\ndefault-divisor: 1\nlog-level: \"3\"\n";

    #[test]
    fn the_originals_file_reads_the_same_however_it_is_saved() {
        let utf16: Vec<u8> =
            format!("\u{feff}{ORIGINAL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants = [
            ORIGINAL.into(),
            format!("\u{feff}# ours\r\n---\r\n{}", ORIGINAL.replace('\n', " # why\r\n")).into_bytes(),
            ORIGINAL.replace('"', "").replace("log-level", "Log_Level").into_bytes(),
            br#"{"listen":":8099","health-probe-bind-address":":8081","log-level":3,"other":[1]}"#.into(),
            format!("```yaml\n{}```\n", ORIGINAL.replace(": ", ":\u{a0}")).into_bytes(),
            utf16,
        ];
        for text in variants {
            let config = read(&text, &[]).unwrap();
            assert_eq!(
                (&*config.listen, config.probes.as_deref(), config.log_level),
                (":8099", Some(":8081"), 3)
            );
        }
    }

    #[test]
    fn an_empty_file_gives_the_defaults() {
        for text in ["", "# nothing\n", "listen:\nspare: ''\n"] {
            assert_eq!(format!("{:?}", read(text, &[]).unwrap()), format!("{:?}", Config::default()));
        }
    }

    #[test]
    fn headrooms_own_keys_are_read() {
        let text = "strategy: pack\nspare: 5%\nthin-usage-limit: 90\ndrivers: [topolvm.io]\nmax-staleness: 0\nsparee: 1";
        let Config { settings, drivers, max_staleness, unknown_keys, .. } = read(text, &[]).unwrap();
        assert_eq!(
            (settings.strategy, settings.spare, settings.thin_usage_limit),
            (Strategy::Pack, Spare::Percent(5), Some(90))
        );
        assert_eq!(drivers.names().collect::<Vec<_>>(), ["topolvm.io"]);
        assert_eq!((max_staleness, unknown_keys), (None, vec!["sparee".to_owned()]));
    }

    #[test]
    fn the_environment_wins_unless_it_is_empty() {
        let config =
            read("log-level: 1\ndrivers: [x]", &[("LOG_LEVEL", "4"), ("TARGET_PROVISIONERS", " a, ,b")])
                .unwrap();
        assert_eq!((config.log_level, config.drivers.names().collect()), (4, vec!["a", "b"]));
        let config =
            read("log-level: 1\ndrivers: [x]", &[("LOG_LEVEL", ""), ("TARGET_PROVISIONERS", " , ")]).unwrap();
        assert_eq!((config.log_level, config.drivers.names().collect()), (1, vec!["x"]));
        assert!(read("", &[("LOG_LEVEL", "debug")]).unwrap_err().starts_with("LOG_LEVEL: "));
    }

    #[test]
    fn an_error_starts_with_the_key() {
        for line in [
            "listen: 8099",
            "log-level: loud",
            "default-divisor: 0",
            "strategy: best",
            "spare: -1Gi",
            "spare: 120%",
            "thin-usage-limit: 0.9",
            "namespace: a/b",
            "leader-election: perhaps",
            "advertise-address: :8099",
            "max-staleness: 45",
            "cert-file: [a]",
        ] {
            let key = line.split(':').next().unwrap();
            assert!(read(line, &[]).unwrap_err().starts_with(&format!("{key}: ")), "{line}");
        }
        assert!(read("leader-election: true", &[]).unwrap_err().starts_with("advertise-address: "));
    }
}
