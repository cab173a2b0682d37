//! The QEMU guest that is the node. It reaches nothing but the API server, and keeps its disks over a reboot.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{API_ADDRESS, images, patiently, settings, system};
use crate::control_plane::ControlPlane;
use crate::guest::image::{Image, output};
use crate::objects::GI;
use crate::ports::free_port;
use crate::process::{Process, Scratch};
use crate::programs::program;

/// The serials of the blank disks.
pub const DISKS: [&str; 3] = ["disk0", "disk1", "disk2"];
const DISK_BYTES: u64 = 32 * GI as u64;
/// The guest's clock advances 2 ns with each instruction, and in real time only while it idles. So a starved
/// guest is slow to us, but misses none of its own probes, leases and time limits.
const CLOCK: &str = "shift=1";
const KERNEL_FLAGS: &str = "console=ttyS0 quiet panic=-1 systemd.unit=node.target net.ifnames=0 apparmor=0 \
    mitigations=off norandmaps cryptomgr.notests transparent_hugepage=never";

/// Its disks go when it is dropped.
pub struct Machine {
    qemu: Option<Process>,
    system: PathBuf,
    network: String,
    shell_port: u16,
    scratch: Scratch,
}

impl Machine {
    /// Makes the disks, with an image for each of `programs`.
    pub fn assemble(plane: &ControlPlane, programs: &[(&str, &Path)]) -> Result<Self> {
        let (system, scratch) = (system::cached()?, Scratch::new()?);
        let (api_port, shell_port, kubelet_port) = (plane.port(), free_port()?, free_port()?);
        let staged = scratch.path().join("staged");
        for (path, content) in settings::files(plane, kubelet_port)? {
            fs::create_dir_all(staged.join(&path).parent().context("a file has no folder")?)?;
            fs::write(staged.join(path), content)?;
        }
        fs::create_dir_all(staged.join("opt/programs"))?;
        let (kubelet, proxy) = (program("kubelet")?, program("kube-proxy")?);
        for (name, path) in programs.iter().chain(&[("kubelet", &*kubelet), ("kube-proxy", &*proxy)]) {
            symlink(path.canonicalize()?, staged.join("opt/programs").join(name))?;
        }
        images::write_archive(&staged.join("opt/images.tar"), &system, programs)?;
        output(super::tar(&staged, &scratch.path().join("node.tar")).args(["--dereference", "etc", "opt"]))?;

        for name in ["system.tar", "busybox"] {
            symlink(system.join(name), scratch.path().join(name))?;
        }
        for disk in DISKS.into_iter().chain(["root"]) {
            File::create(scratch.path().join(disk))?.set_len(DISK_BYTES)?;
        }
        let network = format!(
            "user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{shell_port}-:23,\
             hostfwd=tcp:127.0.0.1:{kubelet_port}-:{kubelet_port},\
             guestfwd=tcp:{API_ADDRESS}:{api_port}-cmd:./busybox nc 127.0.0.1 {api_port}"
        );
        Ok(Self { qemu: None, system, network, shell_port, scratch })
    }

    /// Returns once the guest takes commands.
    pub async fn boot(&mut self) -> Result<()> {
        let mut qemu = Image::cached()?.qemu();
        // These two replace the LVM guest's, whose QEMU this is.
        qemu.arg("-kernel").arg(self.system.join("kernel")).arg("-initrd").arg(self.system.join("boot.cpio"));
        qemu.current_dir(self.scratch.path())
            .args([
                "-accel",
                "tcg",
                "-icount",
                CLOCK,
                "-m",
                "3G",
                "-nodefaults",
                "-no-user-config",
                "-no-reboot",
            ])
            .args(["-display", "none", "-serial", "stdio", "-nic", &self.network, "-append", KERNEL_FLAGS])
            .args(["-device", "virtio-rng-pci", "-device", "nvme,serial=system"]);
        // NVMe, which the kernel reads without a module. boot.sh knows these by their order.
        for (file, mode) in
            [("root", "cache=unsafe"), ("system.tar", "snapshot=on"), ("node.tar", "cache=unsafe")]
        {
            qemu.args(["-drive", &format!("file={file},id={file},if=none,format=raw,{mode}")]);
            qemu.args(["-device", &format!("nvme-ns,drive={file}")]);
        }
        for disk in DISKS {
            qemu.args([
                "-drive",
                &format!("file={disk},id={disk},if=none,format=raw,cache=unsafe,discard=unmap"),
            ]);
            qemu.args(["-device", &format!("virtio-blk-pci,drive={disk},serial={disk}")]);
        }
        let console = self.scratch.write("console.log", "")?;
        let qemu = self.qemu.insert(Process::spawn(&mut qemu, &console)?);
        patiently("the node has booted", async || {
            let has_ended = qemu.exit_status().is_some();
            ensure!(has_ended || qemu.output().contains(settings::READY), "its console:\n{}", qemu.tail(20));
            Ok(())
        })
        .await?;
        qemu.ensure_running()
    }

    /// Has systemd shut the guest down, under whatever runs there, and boots it again.
    pub async fn reboot(&mut self) -> Result<()> {
        self.sh("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot").await?;
        let qemu = self.qemu.as_ref().context("the node is off")?;
        patiently("the node has shut down", async || qemu.exit_status().with_context(|| qemu.tail(20)))
            .await?;
        self.boot().await
    }

    /// Runs a shell script in the guest and returns its output. Any failing line is an error.
    pub async fn sh(&self, script: &str) -> Result<String> {
        crate::guest::run(self.shell_port, &["sh", "-ec", script]).await
    }

    /// The loopback port on which the guest answers with a shell.
    pub fn shell_port(&self) -> u16 {
        self.shell_port
    }
}
