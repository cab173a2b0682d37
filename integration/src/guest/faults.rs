//! What the prefix does besides passing a command on: it keeps a journal, and misbehaves on request.
//!
//! A test and the `lvm-guest` processes talk through files in the guest's folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::channel::{self, Reply};

pub const PORT_FILE: &str = "port";
pub const STALLED_FILE: &str = "stalled";
const FAULT_FILE: &str = "fault.json";
const JOURNAL_FILE: &str = "journal.jsonl";

/// How the prefix misbehaves for a command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// Exits 5 with an empty report, as `lvs` does for a volume that is missing.
    Fail,
    /// Exits 0 and prints nothing.
    Mute,
    /// Neither runs the command nor returns.
    StallBefore,
    /// Runs the command, but never returns.
    StallAfter,
}

pub fn inject(folder: &Path, words: &[&str], fault: Fault) -> Result<()> {
    let draft = folder.join("fault.draft");
    fs::write(&draft, serde_json::to_vec(&(words, fault))?)?;
    let _ = fs::remove_file(folder.join(STALLED_FILE));
    Ok(fs::rename(draft, folder.join(FAULT_FILE))?)
}

pub fn journal(folder: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(folder.join(JOURNAL_FILE)).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Runs a command in the guest whose folder this is.
pub fn relay(folder: &Path, words: &[String]) -> Result<Reply> {
    let caller = parent_id();
    let port = fs::read_to_string(folder.join(PORT_FILE));
    let port = port.with_context(|| format!("no guest runs in {}", folder.display()))?.parse()?;
    let mut journal = File::options().create(true).append(true).open(folder.join(JOURNAL_FILE))?;
    journal.write_all((serde_json::to_string(words)? + "\n").as_bytes())?;

    let injected: Option<(Vec<String>, Fault)> =
        fs::read(folder.join(FAULT_FILE)).ok().map(|text| serde_json::from_slice(&text)).transpose()?;
    match injected.filter(|(targets, _)| words.iter().any(|word| targets.contains(word))) {
        None => channel::call(port, words),
        Some((_, Fault::Mute)) => Ok(Reply::default()),
        Some((_, Fault::Fail)) => Ok(Reply {
            status: 5,
            stdout: br#"{"report": [{"lv": []}]}"#.into(),
            stderr: b"  Injected fault.".into(),
        }),
        Some((_, stall)) => {
            if stall == Fault::StallAfter {
                channel::call(port, words)?;
            }
            File::create(folder.join(STALLED_FILE))?;
            while parent_id() == caller {
                std::thread::sleep(Duration::from_millis(100));
            }
            Ok(Reply::default())
        }
    }
}
