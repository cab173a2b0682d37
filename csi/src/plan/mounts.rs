//! A node's mount table, and which of its entries are a volume's.

use headroom_cluster::resources::{LVMLogicalVolume, LVMVolumeGroup};
use serde::Deserialize;
use tonic::Code;

use super::progress::Reported;
use crate::failure::{Failure, Outcome};

/// The file in the staging folder that a raw device is bound to, so that the mount table shows it as staged.
pub const STAGED_DEVICE: &str = "headroom-device";

#[derive(Debug, Clone, Deserialize)]
pub struct Mount {
    pub target: String,
    #[serde(rename = "maj:min")]
    number: String,
    /// The part of the filesystem that is mounted.
    fsroot: Option<String>,
    pub fstype: String,
    #[serde(rename = "vfs-options")]
    options: String,
}

impl Mount {
    pub fn is_read_only(&self) -> bool {
        self.options.split(',').any(|option| option == "ro")
    }
}

/// A logical volume that is active.
#[derive(Debug, Clone)]
pub struct Device {
    /// With no link in it.
    pub path: String,
    /// `MAJOR:MINOR`.
    number: String,
}

impl Device {
    /// `None` unless `stat` has described a block device.
    pub fn parse(path: String, stat: &str) -> Option<Self> {
        let (major, minor) = stat.trim().strip_suffix(" block special file")?.split_once(' ')?;
        let [major, minor] = [major, minor].map(|hex| u32::from_str_radix(hex, 16).ok());
        Some(Self { path, number: format!("{}:{}", major?, minor?) })
    }

    pub fn is_filesystem_of(&self, mount: &Mount) -> bool {
        mount.number.trim() == self.number
    }

    /// Whether the device's own file is bound there.
    pub fn is_bound_by(&self, mount: &Mount) -> bool {
        matches!(mount.fstype.as_str(), "devtmpfs" | "tmpfs")
            && mount.fsroot.as_deref() == self.path.strip_prefix("/dev")
    }

    pub fn is_in(&self, mount: &Mount) -> bool {
        self.is_filesystem_of(mount) || self.is_bound_by(mount)
    }
}

/// Where LVM puts the volume's device. The names come from resources, so they must not lead anywhere else.
pub fn device_path(volume: &LVMLogicalVolume, group: &LVMVolumeGroup) -> Outcome<String> {
    let names = [&group.spec.vg_name, &volume.spec.lv_name];
    match names.iter().find(|name| name.contains(['/', '\0']) || name.trim_matches('.').is_empty()) {
        Some(name) => Err(volume.failure(Code::FailedPrecondition, &format!("{name:?} is not an LVM name"))),
        None => Ok(format!("/dev/{}/{}", names[0], names[1])),
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct Table {
    #[serde(rename = "filesystems")]
    pub mounts: Vec<Mount>,
}

impl Table {
    pub fn parse(findmnt: &str) -> Outcome<Self> {
        let unreadable =
            |error| Failure::new(Code::Unavailable, format!("cannot read findmnt's answer: {error}"));
        serde_json::from_str(findmnt).map_err(unreadable)
    }

    /// The one on top, if there are several.
    pub fn at(&self, path: &str) -> Option<&Mount> {
        self.mounts.iter().rfind(|mount| mount.target == path)
    }

    /// The mount at `path`, which must be the device's if there is one.
    pub fn own_at(&self, path: &str, device: &Device) -> Outcome<Option<&Mount>> {
        match self.at(path) {
            Some(mount) if !device.is_in(mount) => {
                Err(Failure::new(Code::AlreadyExists, format!("something else is mounted at {path}")))
            }
            found => Ok(found),
        }
    }

    pub fn has(&self, device: &Device) -> bool {
        self.mounts.iter().any(|mount| device.is_in(mount))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_has, device, llv, lvg, table};

    #[test]
    fn a_device_is_found_as_a_filesystem_and_as_a_bound_file() {
        assert!(table(&["/a ext4 rw"]).has(&device()) && table(&["/a raw rw"]).has(&device()));
        assert!(!table(&["/a other rw"]).has(&device()));
        assert_has(table(&["/a ext4 rw", "/a other rw"]).own_at("/a", &device()), "AlreadyExists");
        assert!(Device::parse("/dev/vg/v".into(), "0 0 regular file").is_none());
        assert!(Table::parse("").is_err());
    }

    #[test]
    fn a_name_cannot_lead_to_another_device() {
        for (name, expected) in
            [("vg", "/dev/vg/pvc-1"), ("..", "not an LVM name"), ("a/b", "not an LVM name"), ("", "not an")]
        {
            let group = lvg("g", "n", json!({"spec": {"actualVGNameOnTheNode": name}}));
            assert_has(device_path(&llv(json!({})), &group), expected);
        }
    }
}
