//! Builds the guest from Debian's packages. They are only unpacked, into the user's cache.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::programs::Programs;

pub const READY: &str = "The guest is ready";
const INIT: &str = include_str!("init.sh");
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const KERNEL: &str = "linux-image-cloud-amd64";
const GUEST_PACKAGES: &str =
    "busybox-static coreutils dash e2fsprogs lvm2 mount thin-provisioning-tools udev util-linux xfsprogs";
/// What only xfsprogs' scrubber needs. It would double the size of the guest.
const UNUSED_PACKAGES: [&str; 5] = ["libdb", "libicu", "libpython", "libsqlite", "python"];
/// Names a Debian release, such as `trixie`, whose programs the guest has in place of this machine's release's.
const RELEASE_VARIABLE: &str = "HEADROOM_TEST_GUEST_RELEASE";
/// Removed from the guest, because an emulated CPU has to unpack every byte at each boot.
const BALLAST: [&str; 5] =
    ["usr/share", "usr/lib/udev/hwdb.d", "usr/lib/x86_64-linux-gnu/gconv", "usr/include", "var"];
const MODULE_FOLDERS: [&str; 9] = [
    "crypto/crc32c",
    "drivers/block/virtio",
    "drivers/md/",
    "drivers/net/net_failover",
    "drivers/net/virtio",
    "drivers/virtio/",
    "fs/xfs/",
    "lib/libcrc32c",
    "net/core/failover",
];
/// udev looks at the disks only, and LVM makes its own device nodes: both are much quicker so.
const UDEV_RULES: [&str; 2] = ["60-block.rules", "60-persistent-storage.rules"];
const LVM_CONFIG: &str = "activation/udev_sync=0\nactivation/udev_rules=0\nactivation/monitoring=0\n";

/// Why no guest can be built on this machine, if that is so.
pub fn unsupported() -> Option<&'static str> {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let is_supported = cfg!(target_arch = "x86_64") && release.lines().any(|line| line == "ID=debian");
    (!is_supported).then_some("the LVM guest can be built only on Debian for x86-64")
}

pub struct Image(PathBuf);

impl Image {
    pub fn cached() -> Result<Self> {
        ensure!(unsupported().is_none(), "{}", unsupported().unwrap_or_default());
        let cache = Programs::from_environment()?.cache;
        // Named after its recipe, so that a change here is never tested against an old image.
        let release = std::env::var(RELEASE_VARIABLE).unwrap_or_default();
        let digest = openssl::sha::sha256([include_str!("image.rs"), INIT, &release].concat().as_bytes());
        let folder = cache.join(format!("guest-{}", hex::encode(&digest[..4])));
        fs::create_dir_all(&cache)?;
        let lock = File::create(cache.join("guest.lock"))?;
        lock.lock()?;
        if !folder.is_dir() {
            eprintln!("building the LVM guest in {}", folder.display());
            let work = tempfile::tempdir_in(&cache)?;
            fs::rename(build(work.path(), &release).context("cannot build the LVM guest")?, &folder)?;
        }
        Ok(Self(folder))
    }

    /// QEMU with the kernel and the root filesystem. It runs on its own libraries, not this machine's.
    pub fn qemu(&self) -> Command {
        let root = self.0.join("qemu");
        let mut command = Command::new(root.join(LIBRARIES).join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(root.join(LIBRARIES)).arg(root.join("usr/bin/qemu-system-x86_64"));
        command.env("QEMU_MODULE_DIR", root.join(LIBRARIES).join("qemu"));
        for firmware in ["qemu", "seabios"] {
            command.arg("-L").arg(root.join("usr/share").join(firmware));
        }
        command.args(["-global", "virtio-net-pci.romfile="]);
        command.arg("-kernel").arg(self.0.join("kernel")).arg("-initrd").arg(self.0.join("root.cpio"));
        command
    }
}

/// Returns the finished folder. It has no LVM program that could be run on this machine by mistake.
fn build(work: &Path, release: &str) -> Result<PathBuf> {
    let (image, root, kernel) = (work.join("image"), work.join("root"), work.join("kernel"));
    let apt = Apt::new(work)?;
    apt.unpack("qemu-system-x86", &image.join("qemu"), |_| true)?;
    let is_used = |name: &str| !UNUSED_PACKAGES.iter().any(|unused| name.starts_with(unused));
    match release {
        "" => apt.unpack(GUEST_PACKAGES, &root, is_used)?,
        _ => Apt::of_release(&work.join("release"), release)?.unpack(GUEST_PACKAGES, &root, is_used)?,
    }
    apt.unpack(KERNEL, &kernel, |name| name.starts_with("linux-"))?;

    let files =
        output(Command::new("find").args(["boot", "usr/lib/modules", "-type", "f"]).current_dir(&kernel))?;
    for file in files.lines() {
        let module = file.split_once("/kernel/").map(|(_, module)| module);
        if file.starts_with("boot/vmlinuz") {
            fs::rename(kernel.join(file), image.join("kernel"))?;
        } else if module.is_some_and(|module| MODULE_FOLDERS.iter().any(|wanted| module.starts_with(wanted)))
            || file.ends_with("modules.builtin")
        {
            fs::create_dir_all(root.join(file).parent().context("a module has no folder")?)?;
            fs::rename(kernel.join(file), root.join(file))?;
        }
    }
    furnish(&root)?;
    let pack = r#"find . | usr/bin/busybox cpio -o -H newc -R 0:0 >"$0""#;
    output(Command::new("sh").args(["-c", pack]).arg(image.join("root.cpio")).current_dir(&root))?;
    Ok(image)
}

fn furnish(root: &Path) -> Result<()> {
    for folder in BALLAST.map(|folder| root.join(folder)).iter().filter(|folder| folder.is_dir()) {
        fs::remove_dir_all(folder)?;
    }
    for rule in fs::read_dir(root.join("usr/lib/udev/rules.d"))? {
        let rule = rule?;
        if !UDEV_RULES.iter().any(|kept| rule.file_name() == *kept) {
            fs::remove_file(rule.path())?;
        }
    }
    for folder in ["dev", "proc", "sys", "tmp", "run/lock"] {
        fs::create_dir_all(root.join(folder))?;
    }
    // The kernel runs it to load xfs at the first mount, so that other guests do not wait for that.
    if !root.join("usr/sbin/modprobe").is_symlink() {
        symlink("../bin/busybox", root.join("usr/sbin/modprobe"))?;
    }
    fs::write(root.join("etc/lvm/lvm.conf"), LVM_CONFIG)?;
    fs::write(root.join("etc/machine-id"), "0123456789abcdef0123456789abcdef\n")?;
    fs::write(root.join("init"), INIT)?;
    Ok(fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?)
}

/// apt with this machine's sources, but with lists of its own and nothing counted as installed.
pub struct Apt<'a>(&'a Path);

impl<'a> Apt<'a> {
    pub fn new(folder: &'a Path) -> Result<Self> {
        fs::create_dir_all(folder.join("lists/partial"))?;
        output(Self(folder).command(folder).arg("update"))?;
        Ok(Self(folder))
    }

    /// The same with Debian's archive of one release as its only source.
    fn of_release(folder: &'a Path, release: &str) -> Result<Self> {
        ensure!(
            release.bytes().all(|byte| byte.is_ascii_lowercase()),
            "{RELEASE_VARIABLE} must be a code name such as trixie, not {release:?}"
        );
        fs::create_dir_all(folder)?;
        let keys = "/usr/share/keyrings/debian-archive-keyring.gpg";
        let source = format!("deb [signed-by={keys}] http://deb.debian.org/debian {release} main\n");
        fs::write(folder.join("sources.list"), source)?;
        Self::new(folder)
    }

    fn command(&self, cache: &Path) -> Command {
        let mut command = Command::new("apt-get");
        let sources = self.0.join("sources.list");
        if sources.exists() {
            command.arg(format!("-oDir::Etc::SourceList={}", sources.display()));
            command.arg("-oDir::Etc::SourceParts=-");
        }
        command.args(["-qq", "-oDebug::NoLocking=1", "-oDir::State::status=/dev/null"]);
        command.arg(format!("-oDir::State::lists={}", self.0.join("lists").display()));
        command.arg(format!("-oDir::Cache={}", cache.display()));
        command
    }

    /// Unpacks the packages and what they depend on, as far as `is_wanted` takes their file names.
    pub fn unpack(&self, packages: &str, root: &Path, is_wanted: fn(&str) -> bool) -> Result<()> {
        let cache = tempfile::tempdir_in(self.0)?;
        let archives = cache.path().join("archives");
        fs::create_dir_all(archives.join("partial"))?;
        let download = ["install", "--download-only", "--no-install-recommends"];
        output(self.command(cache.path()).args(download).args(packages.split(' ')))?;
        // Packages differ in whether they have moved into /usr.
        for name in ["bin", "sbin", "lib", "lib64"] {
            fs::create_dir_all(root.join("usr").join(name))?;
            symlink(Path::new("usr").join(name), root.join(name))?;
        }
        let extract = r#"dpkg-deb --fsys-tarfile "$0" | tar --extract --keep-directory-symlink"#;
        for entry in fs::read_dir(archives)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(|name| name.ends_with(".deb") && is_wanted(name)) {
                output(Command::new("sh").args(["-c", extract]).arg(entry.path()).current_dir(root))?;
            }
        }
        Ok(())
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}
