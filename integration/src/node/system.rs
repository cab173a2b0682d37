//! The node's operating system, built once from Debian's packages. They are only unpacked, into the user's cache.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::guest::image::{Apt, output};
use crate::programs::Programs;

const BOOT: &str = include_str!("boot.sh");
const PACKAGES: &str = "base-files busybox-static containerd containernetworking-plugins coreutils dash \
    dnsmasq-base e2fsprogs grep iptables kmod lvm2 mount netbase runc sed systemd thin-provisioning-tools udev \
    util-linux xfsprogs";
/// Left out, because an emulated CPU has to copy every byte.
const BALLAST: [&str; 9] = [
    "boot",
    "usr/lib/modules/*/kernel/drivers/infiniband",
    "usr/lib/modules/*/kernel/drivers/net/ethernet",
    "usr/lib/udev/hwdb.d",
    "usr/lib/x86_64-linux-gnu/gconv",
    "usr/lib/x86_64-linux-gnu/perl*",
    "usr/share/doc",
    "usr/share/locale",
    "usr/share/man",
];
const NETWORK_PLUGINS: [&str; 3] = ["bridge", "host-local", "loopback"];
/// Kept outside the archive too, for the images and for QEMU's relay.
const TOOLS: [&str; 2] = ["busybox", "nsenter"];

/// A folder with `kernel`, `boot.cpio`, `system.tar` and the [`TOOLS`].
pub fn cached() -> Result<PathBuf> {
    let cache = Programs::from_environment()?.cache;
    // Named after its recipe, so that a change here is never tried on an old system.
    let digest = super::sha256([include_str!("system.rs"), BOOT].concat().as_bytes());
    let folder = cache.join(format!("node-{}", &digest[..8]));
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("node.lock"))?;
    lock.lock()?;
    if !folder.is_dir() {
        eprintln!("building the node's system in {}", folder.display());
        let work = tempfile::tempdir_in(&cache)?;
        fs::rename(build(work.path()).context("cannot build the node's system")?, &folder)?;
    }
    Ok(folder)
}

/// Returns the finished folder. It has no LVM program that could be run on this machine by mistake.
fn build(work: &Path) -> Result<PathBuf> {
    let [finished, root, kernel, boot] = ["finished", "root", "kernel", "boot"].map(|name| work.join(name));
    fs::create_dir(&finished)?;
    let apt = Apt::new(work)?;
    apt.unpack(PACKAGES, &root, |_| true)?;
    apt.unpack("linux-image-cloud-amd64", &kernel, |name| name.starts_with("linux-"))?;
    apt.unpack("busybox-static e2fsprogs", &boot, |_| true)?;

    let modules =
        fs::read_dir(kernel.join("usr/lib/modules"))?.next().context("the kernel has no modules")??;
    let version = modules.file_name().to_string_lossy().into_owned();
    fs::rename(kernel.join(format!("boot/vmlinuz-{version}")), finished.join("kernel"))?;
    fs::create_dir_all(root.join("usr/lib/modules"))?;
    fs::rename(modules.path(), root.join("usr/lib/modules").join(&version))?;
    configure(&root, &version)?;
    for tool in TOOLS {
        fs::copy(root.join("usr/bin").join(tool), finished.join(tool))?;
    }
    let exclusions = BALLAST.map(|path| format!("--exclude=./{path}"));
    output(super::tar(&root, &finished.join("system.tar")).args(exclusions).arg("."))?;

    fs::write(boot.join("init"), BOOT)?;
    fs::set_permissions(boot.join("init"), fs::Permissions::from_mode(0o755))?;
    let pack = r#"rm -r usr/share usr/lib/*/gconv; find . | usr/bin/busybox cpio -o -H newc -R 0:0 >"$0""#;
    output(Command::new("sh").args(["-c", pack]).arg(finished.join("boot.cpio")).current_dir(&boot))?;
    Ok(finished)
}

/// Does the needed part of the packages' own scripts. Those must not run: lvm2's would run LVM on this machine.
fn configure(root: &Path, kernel_version: &str) -> Result<()> {
    let mut depmod = Command::new(root.join("usr/bin/kmod"));
    depmod.arg0("depmod").env("LD_LIBRARY_PATH", root.join("usr/lib/x86_64-linux-gnu"));
    output(depmod.arg("--basedir").arg(root).arg(kernel_version))?;
    for name in ["iptables", "iptables-restore", "iptables-save"] {
        symlink("xtables-nft-multi", root.join("usr/sbin").join(name))?;
    }
    // Slow at the first boot, and of no use here.
    for unit in ["ldconfig", "systemd-hwdb-update", "systemd-journal-catalog-update"] {
        symlink("/dev/null", root.join(format!("etc/systemd/system/{unit}.service")))?;
    }
    // Debian 12 has an empty folder there, and Debian 13 the link.
    if fs::remove_dir(root.join("var/run")).is_ok() {
        symlink("/run", root.join("var/run"))?;
    }
    for plugin in fs::read_dir(root.join("usr/lib/cni"))? {
        let plugin = plugin?;
        if !NETWORK_PLUGINS.iter().any(|kept| plugin.file_name() == *kept) {
            fs::remove_file(plugin.path())?;
        }
    }
    Ok(())
}
