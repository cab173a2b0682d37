//! What a value in the config file or the environment may be.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use headroom_actors::Mode;
use headroom_cluster::Drivers;
use headroom_cluster::names::{is_dns_label, is_dns_subdomain};
use headroom_cluster::quantity;
use headroom_ledger::{Spare, Strategy};
use headroom_web::{parse_duration, split_host_and_port};
use serde_json::Value;

pub(super) trait FromText: Sized {
    /// `text` is trimmed, and not empty.
    fn from_text(text: &str) -> Result<Self>;

    /// `None` for a blank value.
    fn from_value(value: &Value) -> Result<Option<Self>> {
        from_scalar(value)
    }
}

fn from_scalar<T: FromText>(value: &Value) -> Result<Option<T>> {
    let text = scalar_text(value)?;
    if text.is_empty() { Ok(None) } else { T::from_text(&text).map(Some) }
}

fn scalar_text(value: &Value) -> Result<String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.trim().into()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => bail!("expected a single value, not a list or a map"),
    }
}

/// A `HOST:PORT` to listen on.
pub(super) struct Address(pub String);

impl FromText for Address {
    fn from_text(text: &str) -> Result<Self> {
        split_host_and_port(text).map_err(|why| anyhow!(why))?;
        Ok(Self(text.into()))
    }
}

/// `0` turns the probes off, as in controller-runtime, on which the Deckhouse extender is built.
pub(super) struct ProbeAddress(pub Option<String>);

impl FromText for ProbeAddress {
    fn from_text(text: &str) -> Result<Self> {
        if text == "0" {
            return Ok(Self(None));
        }
        Ok(Self(Some(Address::from_text(text)?.0)))
    }
}

/// A `HOST:PORT` that others can connect to, with brackets around an IPv6 address and no other host.
pub(super) struct AdvertisedAddress(pub String);

impl FromText for AdvertisedAddress {
    fn from_text(text: &str) -> Result<Self> {
        let (host, port) = split_host_and_port(text).map_err(|why| anyhow!(why))?;
        if matches!(host, "" | "0.0.0.0" | "::") || port == 0 {
            bail!("{text:?} is not an address at which another replica can reach this one");
        }
        Ok(Self(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }))
    }
}

/// An integer outside 0 to 5 counts as the nearer end.
pub(super) struct LogLevel(pub u8);

impl FromText for LogLevel {
    fn from_text(text: &str) -> Result<Self> {
        let Ok(level) = text.parse::<i64>() else { bail!("{text:?} is not an integer from 0 (errors) to 5") };
        Ok(Self(level.clamp(0, 5) as u8))
    }
}

pub(super) struct Divisor(pub f64);

impl FromText for Divisor {
    fn from_text(text: &str) -> Result<Self> {
        match text.parse::<f64>() {
            Ok(divisor) if divisor.is_finite() && divisor > 0.0 => Ok(Self(divisor)),
            _ => bail!("{text:?} is not a number above 0"),
        }
    }
}

/// A bare 0 turns the limit off. Any other bare number is a percentage.
pub(super) struct ThinUsageLimit(pub Option<u8>);

impl FromText for ThinUsageLimit {
    fn from_text(text: &str) -> Result<Self> {
        if text == "0" {
            return Ok(Self(None));
        }
        let number = text.strip_suffix('%').unwrap_or(text);
        match quantity::parse_percent(&format!("{number}%")) {
            Ok(percent) => Ok(Self(percent)),
            Err(_) => bail!("{text:?} is not a whole percentage such as 90%"),
        }
    }
}

/// What the guard does about a resize that does not fit.
#[derive(PartialEq, Eq)]
pub(super) enum Resizes {
    Warn,
    Deny,
}

impl FromText for Resizes {
    fn from_text(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "warn" => Ok(Self::Warn),
            "deny" => Ok(Self::Deny),
            _ => bail!("{text:?} is neither warn nor deny"),
        }
    }
}

impl FromText for Mode {
    fn from_text(text: &str) -> Result<Self> {
        text.parse().map_err(anyhow::Error::msg)
    }
}

/// What a pod may have as its `schedulerName`.
pub(super) struct SchedulerName(pub String);

impl FromText for SchedulerName {
    fn from_text(text: &str) -> Result<Self> {
        ensure!(
            is_dns_subdomain(text),
            "{text:?} is not a name of lower-case letters, digits, dashes and dots"
        );
        Ok(Self(text.into()))
    }
}

/// A DNS label.
pub(super) struct Name(pub String);

impl FromText for Name {
    fn from_text(text: &str) -> Result<Self> {
        ensure!(is_dns_label(text), "{text:?} is not a name of lower-case letters, digits and dashes");
        Ok(Self(text.into()))
    }
}

/// A YAML list, or names with commas between.
impl FromText for Drivers {
    fn from_text(text: &str) -> Result<Self> {
        Self::new(text.split(',')).map_err(|why| anyhow!(why))
    }

    fn from_value(value: &Value) -> Result<Option<Self>> {
        let Value::Array(items) = value else { return from_scalar(value) };
        let names: Vec<String> = items.iter().map(scalar_text).collect::<Result<_>>()?;
        Self::new(names).map(Some).map_err(|why| anyhow!(why))
    }
}

impl FromText for Spare {
    fn from_text(text: &str) -> Result<Self> {
        quantity::parse_spare(text).map_err(|why| anyhow!(why))
    }
}

impl FromText for Strategy {
    fn from_text(text: &str) -> Result<Self> {
        text.parse().map_err(|why: String| anyhow!(why))
    }
}

impl FromText for Duration {
    fn from_text(text: &str) -> Result<Self> {
        match parse_duration(text) {
            Some(duration) if !text.starts_with('-') => Ok(duration),
            _ => bail!("{text:?} is not a duration such as 45s"),
        }
    }
}

impl FromText for bool {
    fn from_text(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => bail!("{text:?} is neither true nor false"),
        }
    }
}

impl FromText for PathBuf {
    fn from_text(text: &str) -> Result<Self> {
        Ok(text.into())
    }
}
