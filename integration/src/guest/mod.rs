//! Real LVM on throwaway disks, in a QEMU guest that needs neither root nor KVM on this machine.
//!
//! The guest answers each connection to a loopback port with a shell. The `lvm-guest` program passes one
//! command to it, and is the agent's `--command-prefix`.

mod channel;
mod faults;
pub(crate) mod image;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::ports::free_port;
use crate::process::{Process, Scratch};
pub use channel::Reply;
pub use faults::{Fault, relay};
use image::Image;
pub use image::unsupported;

/// Whether a test can have a guest on this machine. If not, it prints `NOT RUN`, and in CI that is an error.
#[doc(hidden)]
pub fn is_available_to(test: &str) -> Result<bool> {
    let Some(cause) = unsupported() else { return Ok(true) };
    ensure!(std::env::var_os("CI").is_none(), "{cause}");
    // Not `eprintln`, which the harness hides for a test that passes.
    writeln!(std::io::stderr(), "\n*** NOT RUN: {test}, because {cause} ***")?;
    Ok(false)
}

/// A running guest with blank disks `/dev/vda`, `/dev/vdb`, ... whose serials are `disk0`, `disk1`, ...
pub struct Guest {
    _qemu: Process,
    port: u16,
    scratch: Scratch,
}

impl Guest {
    /// Builds the image on first use, which takes about a minute.
    pub async fn boot(disk_bytes: &[i64]) -> Result<Self> {
        Self::boot_with_4kn(disk_bytes, &[]).await
    }

    /// The same, where the disks of these numbers have sectors of 4096 bytes.
    pub async fn boot_with_4kn(disk_bytes: &[i64], numbers: &[usize]) -> Result<Self> {
        let image = tokio::task::spawn_blocking(Image::cached).await??;
        let (scratch, port) = (Scratch::new()?, free_port()?);
        let mut qemu = image.qemu();
        // `restrict` keeps the guest from reaching anything; only the forwarded port leads in.
        let network =
            format!("user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{port}-:23");
        qemu.current_dir(scratch.path())
            .args(["-accel", "tcg", "-m", "640", "-nodefaults", "-no-user-config", "-no-reboot"])
            .args(["-display", "none", "-serial", "stdio", "-nic", &network])
            .args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off norandmaps cryptomgr.notests"]);
        for (index, &bytes) in disk_bytes.iter().enumerate() {
            let sector = if numbers.contains(&index) { 4096 } else { 512 };
            attach_disk(&mut qemu, scratch.path(), &format!("disk{index}"), bytes, sector)?;
        }
        let qemu = Process::spawn(&mut qemu, &scratch.path().join("console.log"))?;
        qemu.until("the guest has booted", async || {
            ensure!(qemu.output().contains(image::READY), "it is silent");
            run(port, &["test", "-c", "/dev/mapper/control"]).await
        })
        .await?;
        scratch.write(faults::PORT_FILE, port.to_string())?;
        Ok(Self { _qemu: qemu, port, scratch })
    }

    /// The words that run a command in this guest, given the path of `lvm-guest`. Never empty.
    pub fn prefix(&self, program: &Path) -> String {
        [program.as_os_str(), "run".as_ref(), self.scratch.path().as_os_str()]
            .map(|word| channel::quoted(&word.to_string_lossy()))
            .join(" ")
    }

    /// What `lvm-guest run` takes to find this guest.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Runs a shell script in the guest and returns its output. Any failing line is an error.
    pub async fn sh(&self, script: &str) -> Result<String> {
        run(self.port, &["sh", "-ec", script]).await
    }

    /// From now on, commands through the prefix that contain one of `words` meet `fault`.
    pub fn inject(&self, words: &[&str], fault: Fault) -> Result<()> {
        faults::inject(self.scratch.path(), words, fault)
    }

    /// Lets every new command through again.
    pub fn heal(&self) -> Result<()> {
        self.inject(&[], Fault::Fail)
    }

    /// Whether a command has been stalled by the present fault.
    pub fn is_stalled(&self) -> bool {
        self.scratch.path().join(faults::STALLED_FILE).exists()
    }

    /// The commands that came through the prefix so far, as lists of words.
    pub fn journal(&self) -> Vec<Vec<String>> {
        faults::journal(self.scratch.path())
    }
}

fn attach_disk(qemu: &mut Command, folder: &Path, name: &str, bytes: i64, sector: u32) -> Result<()> {
    File::create(folder.join(name))?.set_len(bytes.try_into()?)?;
    qemu.args([
        "-blockdev",
        &format!("file,node-name={name},filename={name},discard=unmap,cache.no-flush=on"),
    ]);
    let sectors = format!("logical_block_size={sector},physical_block_size={sector}");
    qemu.args(["-device", &format!("virtio-blk-pci,drive={name},serial={name},{sectors}")]);
    Ok(())
}

pub(crate) async fn run(port: u16, words: &[&str]) -> Result<String> {
    let owned: Vec<_> = words.iter().map(ToString::to_string).collect();
    let reply = tokio::task::spawn_blocking(move || channel::call(port, &owned)).await??;
    ensure!(
        reply.status == 0,
        "{words:?} exited {}: {}",
        reply.status,
        String::from_utf8_lossy(&reply.stderr)
    );
    Ok(String::from_utf8_lossy(&reply.stdout).into_owned())
}
