//! The service's configuration: the Deckhouse extender's file and environment, and Headroom's own keys.

mod keys;
mod values;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use headroom_actors::{Guard, Mode};
use headroom_cluster::Drivers;
use headroom_ledger::Settings;
use headroom_web::TlsFiles;

use self::keys::{Keys, Setting};
use self::values::{FromText, Resizes};

const MAX_BYTES: u64 = 1 << 20;
const CERTIFICATES: &str = "/etc/sds-common-scheduler-extender/certs";

/// Grants must stop before offers that were made on a good view begin to expire.
const DEFAULT_MAX_STALENESS: Duration = Duration::from_secs(45);

#[derive(Debug, Clone)]
pub struct Config {
    pub listen: String,
    pub admission_listen: Option<String>,
    pub probes: Option<String>,
    pub log_level: u8,
    pub tls: TlsFiles,
    pub mode: Mode,
    pub drivers: Drivers,
    pub settings: Settings,
    pub guard: Guard,
    /// The scheduler that `/admission/pods` gives to pods with managed claims.
    pub adopt_pods_for: Option<String>,
    pub namespace: Option<String>,
    pub instance: String,
    pub leader_election: bool,
    pub advertise_address: Option<String>,
    /// `None` goes on granting however stale the view is.
    pub max_staleness: Option<Duration>,
    pub pool_metrics: bool,
    /// The Deckhouse extender ignores them; Headroom says so in its log.
    pub unknown_keys: Vec<String>,
}

impl Config {
    /// Reads the file, if there is one, and then the environment.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let keys = path.map(read_keys).transpose()?.unwrap_or_default();
        Self::with_environment(keys, |name| std::env::var(name).ok())
    }

    /// Reads the file alone, for a command that runs outside the service's environment.
    pub fn from_file(path: &Path) -> Result<Self> {
        read_keys(path).map(Self::with_defaults)
    }

    /// As [`Config::from_file`], for the content of a ConfigMap.
    pub fn from_text(text: &str) -> Result<Self> {
        Keys::parse(text.as_bytes()).map(Self::with_defaults)
    }

    fn with_environment(mut keys: Keys, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        override_key(&mut keys.log_level, "LOG_LEVEL", &variable)?;
        override_key(&mut keys.drivers, "TARGET_PROVISIONERS", &variable)?;
        override_key(&mut keys.advertise_address, "HEADROOM_ADVERTISE_ADDRESS", &variable)?;
        let config = Self::with_defaults(keys);
        if config.leader_election && config.advertise_address.is_none() {
            bail!(
                "advertise-address: leader-election needs the HOST:PORT at which other replicas reach this one"
            );
        }
        Ok(config)
    }

    fn with_defaults(keys: Keys) -> Self {
        let certificates = Path::new(CERTIFICATES);
        let mut settings = Settings::default();
        settings.divisor = keys.default_divisor.value.map_or(settings.divisor, |divisor| divisor.0);
        settings.strategy = keys.strategy.value.unwrap_or(settings.strategy);
        settings.spare = keys.spare.value.unwrap_or(settings.spare);
        settings.thin_usage_limit = keys.thin_usage_limit.value.and_then(|limit| limit.0);
        let max_staleness = keys.max_staleness.value.unwrap_or(DEFAULT_MAX_STALENESS);
        Self {
            listen: keys.listen.value.map_or(":8000".into(), |address| address.0),
            admission_listen: keys.admission_listen.value.map(|address| address.0),
            probes: keys.health_probe_bind_address.value.and_then(|address| address.0),
            log_level: keys.log_level.value.map_or(2, |level| level.0),
            tls: TlsFiles {
                certificate: keys.cert_file.value.unwrap_or(certificates.join("tls.crt")),
                key: keys.key_file.value.unwrap_or(certificates.join("tls.key")),
                client_authority: keys.client_ca_file.value,
            },
            mode: keys.mode.value.unwrap_or_default(),
            drivers: keys.drivers.value.unwrap_or_default(),
            settings,
            guard: Guard {
                is_registered: keys.guarded.value.unwrap_or(false),
                denies_resizes: keys.resizes.value == Some(Resizes::Deny),
            },
            adopt_pods_for: keys.adopt_pods_for.value.map(|name| name.0),
            namespace: keys.namespace.value.map(|name| name.0),
            instance: keys.instance.value.map_or("headroom".into(), |name| name.0),
            leader_election: keys.leader_election.value.unwrap_or(false),
            advertise_address: keys.advertise_address.value.map(|address| address.0),
            max_staleness: if max_staleness.is_zero() { None } else { Some(max_staleness) },
            pool_metrics: keys.pool_metrics.value.unwrap_or(true),
            unknown_keys: keys.unknown.into_keys().collect(),
        }
    }
}

fn read_keys(path: &Path) -> Result<Keys> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
        Keys::parse(&bytes)
    };
    read().with_context(|| format!("config file {}", path.display()))
}

/// A variable wins over its key, unless it is empty or a list of blanks.
fn override_key<T: FromText>(
    key: &mut Setting<T>,
    name: &'static str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<()> {
    let text = variable(name).unwrap_or_default();
    let is_blank = text.chars().all(|letter| letter.is_whitespace() || letter == ',');
    if !is_blank {
        key.value = Some(T::from_text(text.trim()).context(name)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use headroom_ledger::{Spare, Strategy};

    use super::*;

    fn read(text: impl AsRef<[u8]>, environment: &[(&str, &str)]) -> Result<Config, String> {
        let variable =
            |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let config = Keys::parse(text.as_ref()).and_then(|keys| Config::with_environment(keys, variable));
        config.map_err(|error| format!("{error:#}"))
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
            assert_eq!(
                format!("{:?}", read(text, &[]).unwrap()),
                format!("{:?}", Config::with_defaults(Keys::default()))
            );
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
    fn the_guard_is_off_and_warns_unless_the_file_says_otherwise() {
        let guard = read("", &[]).unwrap().guard;
        assert!(!guard.is_registered && !guard.denies_resizes);
        let guard = read("guarded: true\nresizes: Deny", &[]).unwrap().guard;
        assert!(guard.is_registered && guard.denies_resizes);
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
            "admission-listen: 8443",
            "guarded: perhaps",
            "resizes: allow",
            "mode: watch",
            "adopt-pods-for: My Scheduler",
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
