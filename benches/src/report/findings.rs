//! What a run found. The names of the fields are the keys of the JSON report.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::usage::Usage;
use crate::workload::timing::{Call, Latency, Timings};

#[derive(Default, Serialize)]
pub struct Report {
    pub seed: u64,
    pub machine: String,
    pub targets: Vec<Target>,
    pub runs: Vec<Run>,
    pub curve: Vec<Point>,
    pub bursts: Vec<Burst>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub agent: Vec<AgentCase>,
}

/// One workload on one service.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub name: String,
    pub latencies: BTreeMap<Call, Latency>,
    pub usage: Usage,
    /// With the harness's own work between requests. Absent where two runs took turns.
    pub rounds_per_second: Option<f64>,
    pub pods_placed: Option<usize>,
    pub watch_events_per_second: Option<f64>,
}

#[derive(Serialize)]
pub struct Point {
    pub nodes: usize,
    pub latencies: BTreeMap<Call, Latency>,
}

#[derive(Serialize)]
pub struct Burst {
    pub guard: &'static str,
    pub pods: usize,
    pub placed: usize,
    pub failed_provisionings: usize,
    /// Until the last placement.
    pub seconds: f64,
}

/// The node agent's time for some volumes, beside that of its own LVM commands run bare.
#[derive(Serialize)]
pub struct AgentCase {
    pub name: String,
    pub agent_seconds: f64,
    /// Of `lvcreate` and `lvs`.
    pub bare_seconds: f64,
    pub ratio: f64,
    pub lvcreate_seconds: f64,
    pub ratio_to_lvcreate: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Seconds(f64),
    Bytes(u64),
    PerSecond(f64),
}

/// On a figure's ratio to its base.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Serialize)]
pub struct Target {
    pub name: String,
    pub measured: Figure,
    pub against: String,
    pub base: Figure,
    pub ratio: f64,
    pub limit: Limit,
    pub is_met: bool,
}

impl Report {
    pub fn new(seed: u64) -> Self {
        Self { seed, machine: machine(), ..Self::default() }
    }

    pub fn judge(&mut self, target: Target) {
        self.targets.push(target);
    }
}

fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let build = if cfg!(debug_assertions) { "; a debug build, whose times mean nothing" } else { "" };
    format!("{cores} cores of {}{build}", model.map_or(std::env::consts::ARCH, |(_, model)| model))
}

impl Run {
    pub fn new(name: String, timings: &Timings, usage: Usage) -> Self {
        let (rounds_per_second, pods_placed, watch_events_per_second) = (None, None, None);
        Self {
            name,
            latencies: timings.latencies(),
            usage,
            rounds_per_second,
            pods_placed,
            watch_events_per_second,
        }
    }

    pub fn p50(&self, call: Call) -> Result<Figure> {
        Ok(Figure::Seconds(self.latency(call)?.p50_seconds))
    }

    pub fn p99(&self, call: Call) -> Result<Figure> {
        Ok(Figure::Seconds(self.latency(call)?.p99_seconds))
    }

    pub fn resident(&self) -> Result<Figure> {
        Ok(Figure::Bytes(self.usage.process.context("memory can be measured only on Linux")?.resident_bytes))
    }

    fn latency(&self, call: Call) -> Result<&Latency> {
        self.latencies.get(&call).with_context(|| format!("no {} was timed in: {}", call.name(), self.name))
    }
}

impl AgentCase {
    pub fn new(name: String, agent: Duration, bare: Duration, lvcreate: Duration) -> Self {
        Self {
            name,
            agent_seconds: agent.as_secs_f64(),
            bare_seconds: bare.as_secs_f64(),
            ratio: agent.div_duration_f64(bare),
            lvcreate_seconds: lvcreate.as_secs_f64(),
            ratio_to_lvcreate: agent.div_duration_f64(lvcreate),
        }
    }
}

impl Target {
    pub fn ratio(name: String, measured: Figure, against: &str, base: Figure, limit: Limit) -> Self {
        let ratio = measured.value() / base.value();
        let is_met = match limit {
            Limit::AtMost(most) => ratio <= most,
            Limit::AtLeast(least) => ratio >= least,
        };
        Self { name, measured, against: against.into(), base, ratio, limit, is_met }
    }

    pub fn absolute(name: String, measured: Figure, budget: Figure) -> Self {
        Self::ratio(name, measured, "the budget", budget, Limit::AtMost(1.0))
    }
}

impl Figure {
    pub fn value(self) -> f64 {
        match self {
            Self::Seconds(value) | Self::PerSecond(value) => value,
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Seconds(seconds) if seconds < 1e-3 => write!(out, "{:.0} µs", seconds * 1e6),
            Self::Seconds(seconds) if seconds < 1.0 => write!(out, "{:.2} ms", seconds * 1e3),
            Self::Seconds(seconds) => write!(out, "{seconds:.2} s"),
            Self::Bytes(bytes) => write!(out, "{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
            Self::PerSecond(rate) => write!(out, "{rate:.1}/s"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_up_to_its_limit_and_no_further() {
        let is_met = |measured, limit| {
            Target::ratio(String::new(), Figure::Seconds(measured), "", Figure::Seconds(2.0), limit).is_met
        };
        assert!(is_met(6.0, Limit::AtMost(3.0)) && !is_met(6.1, Limit::AtMost(3.0)));
        assert!(is_met(1.6, Limit::AtLeast(0.8)) && !is_met(1.5, Limit::AtLeast(0.8)));
    }
}
