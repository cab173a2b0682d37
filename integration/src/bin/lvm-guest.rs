//! Starts a guest with real LVM, and runs commands in it.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use headroom_cluster::quantity;
use headroom_integration::guest::{self, Guest};

const USAGE: &str = "usage: lvm-guest start DISK_SIZE...   prints a command prefix, and runs until Ctrl-C
       lvm-guest run FOLDER COMMAND...  is that prefix";

/// As with `env` and `nsenter`, this status means that the command was never run.
const OWN_FAILURE: u8 = 125;

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    ExitCode::from(dispatch(&words).unwrap_or_else(|error| {
        eprintln!("{error:#}");
        OWN_FAILURE
    }))
}

fn dispatch(words: &[String]) -> Result<u8> {
    match words {
        [verb, sizes @ ..] if verb == "start" => start(sizes).map(|()| 0),
        [verb, folder, command @ ..] if verb == "run" => {
            let reply = guest::relay(Path::new(folder), command)?;
            std::io::stdout().write_all(&reply.stdout)?;
            if !reply.stderr.is_empty() {
                eprintln!("{}", String::from_utf8_lossy(&reply.stderr));
            }
            Ok(reply.status)
        }
        _ => bail!(USAGE),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn start(sizes: &[String]) -> Result<()> {
    let disks = sizes.iter().map(|size| quantity::parse(size)).collect::<Result<Vec<_>, _>>()?;
    let guest = Guest::boot(&disks).await?;
    println!("{}", guest.prefix(&std::env::current_exe()?));
    Ok(tokio::signal::ctrl_c().await?)
}
