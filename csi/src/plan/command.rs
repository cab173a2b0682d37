//! Every command that the driver runs on a node. Paths are absolute, so none can be taken for an option.

use std::fmt;

use headroom_cluster::csi_class::Filesystem;

/// The program, and then its arguments.
#[derive(Debug, Clone, PartialEq)]
pub struct Command(pub Vec<String>);

impl Command {
    fn of(words: &[&str]) -> Self {
        Self(words.iter().map(ToString::to_string).collect())
    }
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join(" "))
    }
}

pub fn mount_table() -> Command {
    Command::of(&["findmnt", "--json", "--list", "--output", "TARGET,MAJ:MIN,FSROOT,FSTYPE,VFS-OPTIONS"])
}

/// Prints each path without its links, and a NUL after it. They need not exist.
pub fn resolve(paths: &[&str]) -> Command {
    Command::of(&[&["realpath", "--canonicalize-missing", "--zero"], paths].concat())
}

/// Prints the major and the minor number in hexadecimal, and then the type of the file.
pub fn device_number(device: &str) -> Command {
    Command::of(&["stat", "--dereference", "--format=%t %T %F", device])
}

/// Prints the type of every signature, partition tables included. Unlike `blkid`, it succeeds on a blank device, so a
/// failure cannot be taken for one.
pub fn signatures(device: &str) -> Command {
    Command::of(&["wipefs", "--no-act", "--noheadings", "--output", "TYPE", device])
}

/// Prints the superblock's `sb_inprogress`, which mkfs.xfs sets first and clears last.
pub fn xfs_in_progress(device: &str) -> Command {
    Command::of(&["od", "--address-radix=n", "--format=u1", "--skip-bytes=126", "--read-bytes=1", device])
}

pub fn format(filesystem: Filesystem, device: &str) -> Command {
    match filesystem {
        // No blocks are kept back for root: a volume holds no system that would need them.
        Filesystem::Ext4 => Command::of(&["mkfs.ext4", "-q", "-m", "0", device]),
        Filesystem::Xfs => Command::of(&["mkfs.xfs", "-q", device]),
    }
}

pub fn format_unfinished_xfs(device: &str) -> Command {
    Command::of(&["mkfs.xfs", "-q", "-f", device])
}

/// Does nothing if the filesystem fills its device.
pub fn grow(filesystem: Filesystem, device: &str, mount_point: &str) -> Command {
    match filesystem {
        Filesystem::Ext4 => Command::of(&["resize2fs", device]),
        Filesystem::Xfs => Command::of(&["xfs_growfs", "-d", mount_point]),
    }
}

pub fn mount(filesystem: Filesystem, options: &[&str], device: &str, path: &str) -> Command {
    Command::of(&["mount", "-t", filesystem.name(), "-o", &options.join(","), device, path])
}

pub fn bind(options: &[&str], from: &str, to: &str) -> Command {
    Command::of(&["mount", "-o", &[&["bind"], options].concat().join(","), from, to])
}

pub fn unmount(path: &str) -> Command {
    Command::of(&["umount", path])
}

pub fn make_folder(path: &str) -> Command {
    Command::of(&["mkdir", "-p", "-m", "750", path])
}

pub fn make_file(path: &str) -> Command {
    Command::of(&["touch", path])
}

/// Removes a file or an empty folder, and never what is in one.
pub fn remove(path: &str) -> Command {
    Command::of(&["rm", "--force", "--dir", path])
}

pub fn set_read_only(device: &str, is_read_only: bool) -> Command {
    Command::of(&["blockdev", if is_read_only { "--setro" } else { "--setrw" }, device])
}

pub fn device_bytes(device: &str) -> Command {
    Command::of(&["blockdev", "--getsize64", device])
}

/// Prints the size of a block; all blocks, the free ones and those that a user can have; all inodes and the free ones.
pub fn usage(path: &str) -> Command {
    Command::of(&["stat", "--file-system", "--format=%S %b %f %a %c %d", path])
}
