//! What a service spends on a workload: CPU and memory from `/proc`, its mailbox from `/metrics`.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use headroom_integration::Client;
use serde::Serialize;

use crate::connection;
use crate::service::Service;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);

/// Linux counts a process's time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    pub seconds: f64,
    /// Absent for the user's own service, and where there is no `/proc`.
    pub process: Option<ProcessUsage>,
    pub mailbox: Option<Mailbox>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProcessUsage {
    pub cpu_seconds: f64,
    /// The highest sample.
    pub resident_bytes: u64,
    /// Since the service started, so with its first list or its snapshot.
    pub peak_resident_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mailbox {
    /// The highest sample.
    pub depth: f64,
    pub mean_wait_seconds: f64,
    /// The upper bound of the histogram's bucket.
    pub p99_wait_seconds: f64,
}

/// Samples a service from its creation until `finish`.
pub struct Observer {
    stop: Sender<()>,
    sampler: JoinHandle<Result<Usage>>,
}

impl Observer {
    pub fn start(service: &Service) -> Result<Self> {
        let pid = service.headroom.as_ref().map(|headroom| headroom.process.pid());
        let probe = service.probe.clone();
        let (first, began) = (Sample::take(pid, probe.as_ref())?, Instant::now());
        let (stop, stopped) = mpsc::channel();
        let sampler = thread::spawn(move || {
            let (mut depth, mut resident_bytes) = (0.0_f64, 0);
            loop {
                let is_over = stopped.recv_timeout(SAMPLE_INTERVAL) != Err(RecvTimeoutError::Timeout);
                let seconds = began.elapsed().as_secs_f64();
                let last = Sample::take(pid, probe.as_ref())?;
                depth = depth.max(last.queue.as_ref().map_or(0.0, |queue| queue.depth));
                resident_bytes = resident_bytes.max(last.process.map_or(0, |process| process.resident_bytes));
                if is_over {
                    let process = last.process.zip(first.process).map(|(last, first)| ProcessUsage {
                        cpu_seconds: last.cpu_seconds - first.cpu_seconds,
                        resident_bytes,
                        // The kernel's high-water mark can lag its current figure.
                        peak_resident_bytes: last.peak_resident_bytes.max(resident_bytes),
                    });
                    let mailbox = last.queue.zip(first.queue).map(|(last, first)| last.since(&first, depth));
                    return Ok(Usage { seconds, process, mailbox });
                }
            }
        });
        Ok(Self { stop, sampler })
    }

    pub fn finish(self) -> Result<Usage> {
        drop(self.stop);
        self.sampler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Sample {
    process: Option<ProcessUsage>,
    queue: Option<Queue>,
}

impl Sample {
    fn take(pid: Option<u32>, probe: Option<&Client>) -> Result<Self> {
        let queue = probe.map(|probe| Queue::parse(&connection::get(probe, "/metrics")?)).transpose()?;
        Ok(Self { process: pid.and_then(read_process), queue })
    }
}

fn read_process(pid: u32) -> Option<ProcessUsage> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let (stat, status) = (read("stat")?, read("status")?);
    // utime and stime, counted from the end of the program's name, which may hold spaces.
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks: f64 = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
    let bytes = |key| {
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(key))?.trim().strip_suffix(" kB")?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    };
    Some(ProcessUsage {
        cpu_seconds: ticks / TICKS_PER_SECOND,
        resident_bytes: bytes("VmRSS:")?,
        peak_resident_bytes: bytes("VmHWM:")?,
    })
}

/// The reservation actor's mailbox at one moment.
struct Queue {
    depth: f64,
    messages: f64,
    wait_seconds: f64,
    /// Upper bounds, with the messages that waited no longer.
    buckets: Vec<(f64, f64)>,
}

impl Queue {
    fn parse(metrics: &str) -> Result<Self> {
        let series: Vec<(&str, &str, f64)> = (metrics.lines())
            .filter_map(|line| line.strip_prefix("headroom_mailbox_"))
            .filter(|line| line.contains(r#"actor="reservation""#))
            .filter_map(|line| {
                let (name, rest) = line.split_once('{')?;
                let (labels, value) = rest.rsplit_once("} ")?;
                Some((name, labels, value.parse().ok()?))
            })
            .collect();
        let value = |wanted| {
            let found = series.iter().find(|(name, ..)| *name == wanted).map(|&(.., value)| value);
            found.with_context(|| {
                format!("/metrics has no headroom_mailbox_{wanted} for the reservation actor")
            })
        };
        let bucket = |&(_, labels, count): &(&str, &str, f64)| {
            Some((labels.split_once("le=\"")?.1.split_once('"')?.0.parse().ok()?, count))
        };
        Ok(Self {
            depth: value("depth")?,
            messages: value("queued_seconds_count")?,
            wait_seconds: value("queued_seconds_sum")?,
            buckets: series
                .iter()
                .filter(|(name, ..)| *name == "queued_seconds_bucket")
                .filter_map(bucket)
                .collect(),
        })
    }

    fn since(&self, earlier: &Self, depth: f64) -> Mailbox {
        let messages = self.messages - earlier.messages;
        let mut buckets = self.buckets.iter().zip(&earlier.buckets);
        let p99 = buckets.find(|(now, then)| now.1 - then.1 >= 0.99 * messages);
        Mailbox {
            depth,
            mean_wait_seconds: (self.wait_seconds - earlier.wait_seconds) / messages.max(1.0),
            p99_wait_seconds: p99.map_or(f64::INFINITY, |(now, _)| now.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_cover_only_the_messages_between_two_scrapes() {
        let scrape = |sum: f64, quick: u32, all: u32| {
            let text = format!(
                r#"headroom_mailbox_depth{{actor="watcher-nodes"}} 9
headroom_mailbox_depth{{actor="reservation"}} 2
headroom_mailbox_queued_seconds_sum{{actor="reservation"}} {sum}
headroom_mailbox_queued_seconds_count{{actor="reservation"}} {all}
headroom_mailbox_queued_seconds_bucket{{le="0.001",actor="reservation"}} {quick}
headroom_mailbox_queued_seconds_bucket{{le="0.5",actor="reservation"}} {all}
headroom_mailbox_queued_seconds_bucket{{le="+Inf",actor="reservation"}} {all}"#
            );
            Queue::parse(&text).unwrap()
        };
        let later = scrape(3.0, 10_002, 10_008);
        let mailbox = later.since(&scrape(1.0, 10_000, 10_000), later.depth);
        assert_eq!((mailbox.depth, mailbox.mean_wait_seconds, mailbox.p99_wait_seconds), (2.0, 0.25, 0.5));
    }
}
