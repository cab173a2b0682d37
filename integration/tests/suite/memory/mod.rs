//! Memory stays bounded, whatever callers send or leave unread, and whatever comes and goes in the cluster.
//!
//! Each service runs under a cap, past which an allocation fails and ends it. Its peak is checked besides.

mod answers;
mod churn;
mod requests;
mod stalled;

use anyhow::{Result, ensure};
use headroom_integration::*;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

/// The chart's limit. Here it counts all that is allocated, written to or not.
const CAP: u64 = 256 << 20;
const MOST_MIB: u64 = 200;

/// A release build has less code resident than this. What a debug build has beyond it does not count.
const RELEASE_CODE_MIB: u64 = 20;

const FILTER: &str = "/scheduler/filter";

fn cap(headroom: &Headroom) -> Result<()> {
    let pid = Pid::from_raw(headroom.process.pid().try_into()?);
    ensure!(pid.is_some(), "the service has no process ID");
    prlimit(pid, Resource::Data, Rlimit { current: Some(CAP), maximum: Some(CAP) })?;
    Ok(())
}

async fn capped(launch: Launch) -> Result<Headroom> {
    let headroom = launch.env("LOG_LEVEL", "1").start().await?;
    cap(&headroom)?;
    Ok(headroom)
}

fn peak_mib(headroom: &Headroom) -> Result<u64> {
    headroom.process.ensure_running()?;
    Ok(headroom.process.peak_resident_bytes()? >> 20)
}

fn ensure_bounded(headroom: &Headroom, what: &str) -> Result<()> {
    let debug_code = (headroom.process.resident_file_bytes()? >> 20).saturating_sub(RELEASE_CODE_MIB);
    let peak = peak_mib(headroom)?.saturating_sub(debug_code);
    println!("{what}: a peak of {peak} MiB");
    ensure!(peak < MOST_MIB, "{what} took {peak} MiB");
    Ok(())
}
