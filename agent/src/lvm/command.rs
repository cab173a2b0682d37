//! Every command that the agent runs, as an argument list.
//!
//! No LVM command here has `--force`, and only those on a single volume have `--yes`. Standard input is
//! empty, so wherever LVM would ask before destroying something, the answer is no.

use std::fmt;
use std::ops::Range;

use super::naming::{GROUP_TAG, MANAGED_TAG};
use super::report::{GROUP_COLUMNS, PHYSICAL_COLUMNS, VOLUME_COLUMNS};

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    /// A program, or a subcommand of `lvm`.
    pub name: &'static str,
    pub arguments: Vec<String>,
    pub is_lvm: bool,
    pub is_read: bool,
}

impl Command {
    pub(super) fn program(name: &'static str, arguments: &[&str]) -> Self {
        Self { name, arguments: Vec::new(), is_lvm: false, is_read: false }.with(arguments)
    }

    fn lvm(name: &'static str, arguments: &[&str]) -> Self {
        Self { is_lvm: true, ..Self::program(name, arguments) }
    }

    fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    fn tagged(self, tags: &[&str]) -> Self {
        self.with(tags.iter().flat_map(|tag| ["--addtag", tag]))
    }

    fn reading(self) -> Self {
        Self { is_read: true, ..self }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.name, self.arguments.join(" "))
    }
}

fn kibibytes(bytes: i64) -> String {
    format!("{}k", bytes / 1024)
}

fn report(name: &'static str, columns: &str, target: Option<&str>) -> Command {
    let format = ["--units", "B", "--nosuffix", "--reportformat", "json"];
    Command::lvm(name, &["-o", columns]).with(format).with(target).reading()
}

pub fn version() -> Command {
    Command::lvm("version", &[]).reading()
}

pub fn vgs(group: Option<&str>) -> Command {
    report("vgs", GROUP_COLUMNS, group)
}

pub fn pvs() -> Command {
    report("pvs", PHYSICAL_COLUMNS, None)
}

/// Also those that LVM's devices file leaves out.
pub fn pvs_beyond_devices_file() -> Command {
    report("pvs", "pv_name,vg_name", None).with(["--devicesfile", ""])
}

pub fn lvs(target: Option<&str>) -> Command {
    report("lvs", &format!("{VOLUME_COLUMNS},{GROUP_COLUMNS}"), target)
}

pub fn thin_id(group: &str, volume: &str) -> Command {
    report("lvs", "thin_id", Some(&format!("{group}/{volume}")))
}

pub fn extents(group: &str, volume: &str) -> Command {
    report("lvs", "seg_pe_ranges", Some(&format!("{group}/{volume}")))
}

pub fn cat(path: &str) -> Command {
    Command::program("cat", &[path]).reading()
}

/// As a tree: with `--list`, a device that spans several disks is shown under only one of them.
pub fn lsblk() -> Command {
    let columns = "NAME,KNAME,PKNAME,MAJ:MIN,TYPE,SIZE,FSTYPE,MOUNTPOINT,PARTUUID,SERIAL,WWN,MODEL,ROTA,HOTPLUG,LOG-SEC";
    Command::program("lsblk", &["--json", "--paths", "--bytes", "--output", columns]).reading()
}

/// Lists what is on a device by reading it, where lsblk only repeats what udev last saw.
pub fn signatures(device: &str) -> Command {
    Command::program("wipefs", &["--no-act", "--noheadings", "--output", "TYPE", device]).reading()
}

pub fn refresh_udev(devices: &[String]) -> [Command; 2] {
    [
        Command::program("udevadm", &["trigger", "--action=change", "--"]).with(devices),
        Command::program("udevadm", &["settle", "--timeout=10"]),
    ]
}

/// Also makes physical volumes of the devices, so there is no state between the two to be killed in.
pub fn create_group(group: &str, owner: &str, devices: &[String]) -> Command {
    Command::lvm("vgcreate", &[group]).with(devices).tagged(&[MANAGED_TAG, &format!("{GROUP_TAG}{owner}")])
}

pub fn extend_group(group: &str, devices: &[String]) -> Command {
    Command::lvm("vgextend", &[group]).with(devices)
}

pub fn retag_group<'a>(group: &str, old: impl Iterator<Item = &'a String>, new: &str) -> Command {
    Command::lvm("vgchange", &[group]).with(old.flat_map(|tag| ["--deltag", tag])).tagged(&[new])
}

pub fn activate_group(group: &str) -> Command {
    Command::lvm("vgchange", &["-ay", group])
}

pub fn activate_volumes<'a>(group: &str, volumes: impl Iterator<Item = &'a str>) -> Command {
    Command::lvm("lvchange", &["-ay"]).with(volumes.map(|volume| format!("{group}/{volume}")))
}

pub fn remove_group(group: &str) -> Command {
    Command::lvm("vgremove", &[group])
}

pub fn resize_physical(device: &str) -> Command {
    Command::lvm("pvresize", &[device])
}

pub fn remove_physical(devices: &[String]) -> Command {
    Command::lvm("pvremove", &[]).with(devices)
}

/// With no size, the pool takes all free space.
pub fn create_pool(group: &str, pool: &str, bytes: Option<i64>) -> Command {
    let size = bytes.map_or(["-l".into(), "100%FREE".into()], |bytes| ["-L".into(), kibibytes(bytes)]);
    Command::lvm("lvcreate", &["-ay"]).with(size).with(["-T", &format!("{group}/{pool}")])
}

pub fn create_thick(group: &str, volume: &str, bytes: i64, contiguous: bool, tag: &str) -> Command {
    let (path, size) = (format!("{group}/{volume}"), kibibytes(bytes));
    let command = Command::lvm("lvcreate", &["-ay", "-n", &path, "-L", &size, "-W", "y", "-y"]);
    command.with(if contiguous { &["--contiguous", "y"][..] } else { &[] }).tagged(&[tag])
}

pub fn create_thin(group: &str, pool: &str, volume: &str, bytes: i64, tag: &str) -> Command {
    let (pool, size) = (format!("{group}/{pool}"), kibibytes(bytes));
    Command::lvm("lvcreate", &["-ay", "-T", &pool, "-n", volume, "-V", &size, "-W", "y", "-y"]).tagged(&[tag])
}

pub fn snapshot(group: &str, source: &str, volume: &str, tags: &[&str]) -> Command {
    Command::lvm("lvcreate", &["-ay", "-s", "-kn", "-n", volume, &format!("{group}/{source}"), "-y"])
        .tagged(tags)
}

/// With no size, the volume takes all free space. LVM refuses to shrink through this command.
pub fn extend(group: &str, volume: &str, bytes: Option<i64>) -> Command {
    let size = bytes.map_or(["-l".into(), "+100%FREE".into()], |bytes| ["-L".into(), kibibytes(bytes)]);
    Command::lvm("lvextend", &[]).with(size).with([format!("{group}/{volume}")])
}

/// Takes only the extents given, each range as `DISK:FIRST-LAST`.
pub fn extend_onto(group: &str, volume: &str, bytes: i64, extents: &[String]) -> Command {
    extend(group, volume, Some(bytes)).with(extents)
}

pub fn rename(group: &str, volume: &str, new_name: &str) -> Command {
    Command::lvm("lvrename", &[group, volume, new_name])
}

pub fn retag<'a>(group: &str, volume: &str, old: impl Iterator<Item = &'a String>, new: &str) -> Command {
    let command = Command::lvm("lvchange", &[&format!("{group}/{volume}")]);
    command.with(old.flat_map(|tag| ["--deltag", tag])).tagged(&[new])
}

pub fn activate(group: &str, volume: &str) -> Command {
    Command::lvm("lvchange", &["-ay", "-K", &format!("{group}/{volume}")])
}

pub fn remove(group: &str, volume: &str) -> Command {
    Command::lvm("lvremove", &[&format!("{group}/{volume}"), "-y"])
}

pub fn overwrite(group: &str, volume: &str, bytes: &Range<i64>) -> Command {
    // dd counts in blocks: take the largest, up to 4 MiB, that divides both ends.
    let block = 1 << (bytes.start | bytes.end | 4 << 20).trailing_zeros();
    Command::program("dd", &["if=/dev/urandom", "iflag=fullblock", "oflag=direct", "conv=notrunc,fsync"])
        .with([
            format!("of=/dev/{group}/{volume}"),
            format!("bs={block}"),
            format!("seek={}", bytes.start / block),
            format!("count={}", (bytes.end - bytes.start) / block),
        ])
}

pub fn discard(group: &str, volume: &str, bytes: &Range<i64>) -> Command {
    let (offset, length) = (bytes.start.to_string(), (bytes.end - bytes.start).to_string());
    Command::program("blkdiscard", &["-o", &offset, "-l", &length, &format!("/dev/{group}/{volume}")])
}

/// Unlike a discard, this is sure to leave zeros: the kernel writes them if the disk has no command for it.
pub fn zero(group: &str, volume: &str, bytes: &Range<i64>) -> Command {
    discard(group, volume, bytes).with(["--zeroout"])
}

fn mapper_name(group: &str, volume: &str) -> String {
    format!("{}-{}", group.replace('-', "--"), volume.replace('-', "--"))
}

/// A live pool's metadata can be read only through a snapshot of it, of which there is one at most.
pub fn hold_pool_metadata(group: &str, pool: &str, hold: bool) -> Command {
    let message = if hold { "reserve_metadata_snap" } else { "release_metadata_snap" };
    Command::program("dmsetup", &["message", &format!("{}-tpool", mapper_name(group, pool)), "0", message])
}

pub fn dump_mappings(group: &str, pool: &str, thin_id: i64) -> Command {
    let metadata = format!("/dev/mapper/{}_tmeta", mapper_name(group, pool));
    Command::program("thin_dump", &["--metadata-snap", "--dev-id", &thin_id.to_string(), &metadata]).reading()
}
