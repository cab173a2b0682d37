//! The fields that several requests have, checked.

use std::collections::HashMap;

use bpfman_csi::v1::volume_capability::AccessType;
use bpfman_csi::v1::volume_capability::access_mode::Mode;
use bpfman_csi::v1::{CapacityRange, VolumeCapability};
use headroom_cluster::csi_class::{Filesystem, Parameters};
use headroom_cluster::quantity;
use tonic::Code;

use crate::failure::{Failure, Outcome};

/// These would make `mount` do something other than mount the volume.
const MOUNT_OPERATIONS: [&str; 5] = ["bind", "rbind", "move", "remount", "loop"];

pub fn required<'a>(field: &str, value: &'a str) -> Outcome<&'a str> {
    if value.is_empty() { Err(Failure::invalid(format!("{field} is required"))) } else { Ok(value) }
}

pub fn absolute_path<'a>(field: &str, path: &'a str) -> Outcome<&'a str> {
    if required(field, path)?.starts_with('/') && !path.contains('\0') {
        Ok(path)
    } else {
        Err(Failure::invalid(format!("{field} {path:?} is not an absolute path")))
    }
}

pub fn parameters(entries: &HashMap<String, String>) -> Outcome<Parameters> {
    Ok(Parameters::parse(entries.iter().map(|(key, value)| (key.as_str(), value.as_str())))?)
}

/// How a volume is to be used.
#[derive(Debug, Clone, PartialEq)]
pub struct Access {
    pub form: Form,
    pub is_read_only: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    Block,
    /// With no filesystem named, the one that the volume has will do.
    Mounted {
        filesystem: Option<Filesystem>,
        options: Vec<String>,
    },
}

impl Access {
    pub fn read(capability: Option<&VolumeCapability>) -> Outcome<Self> {
        let missing = |field| Failure::invalid(format!("{field} is required"));
        let capability = capability.ok_or_else(|| missing("volume_capability"))?;
        let is_read_only = match capability.access_mode.as_ref().ok_or_else(|| missing("access_mode"))?.mode()
        {
            Mode::SingleNodeWriter | Mode::SingleNodeSingleWriter | Mode::SingleNodeMultiWriter => false,
            Mode::SingleNodeReaderOnly => true,
            other => {
                return Err(Failure::invalid(format!(
                    "accessModes: a volume is on one node, so {} is not supported; use ReadWriteOnce or ReadWriteOncePod",
                    other.as_str_name()
                )));
            }
        };
        let mount = match capability.access_type.as_ref().ok_or_else(|| missing("access_type"))? {
            AccessType::Block(_) => return Ok(Self { form: Form::Block, is_read_only }),
            AccessType::Mount(mount) => mount,
        };
        let mut options = mount.mount_flags.iter().flat_map(|flag| flag.split(','));
        if let Some(option) = options.find(|option| MOUNT_OPERATIONS.contains(option)) {
            return Err(Failure::invalid(format!("mountOptions: {option:?} is not allowed")));
        }
        let filesystem = (!mount.fs_type.is_empty()).then(|| mount.fs_type.parse()).transpose()?;
        Ok(Self { form: Form::Mounted { filesystem, options: mount.mount_flags.clone() }, is_read_only })
    }

    pub fn read_all(capabilities: &[VolumeCapability]) -> Outcome<Vec<Self>> {
        if capabilities.is_empty() {
            return Err(Failure::invalid("volume_capabilities is required"));
        }
        capabilities.iter().map(|capability| Self::read(Some(capability))).collect()
    }

    pub fn minimum_bytes(&self) -> i64 {
        match &self.form {
            Form::Block => 0,
            Form::Mounted { filesystem, .. } => filesystem.unwrap_or_default().minimum_bytes(),
        }
    }
}

/// The sizes that a caller accepts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sizes {
    pub least: i64,
    pub most: i64,
}

impl Sizes {
    pub fn read(range: Option<&CapacityRange>) -> Outcome<Self> {
        let (least, limit) = range.map_or((0, 0), |range| (range.required_bytes, range.limit_bytes));
        let most = if limit == 0 { i64::MAX } else { limit };
        if least < 0 || most < least {
            return Err(Failure::invalid(format!("capacity_range: {least} to {limit} bytes is no range")));
        }
        Ok(Self { least, most })
    }

    pub fn contains(self, bytes: i64) -> bool {
        (self.least..=self.most).contains(&bytes)
    }

    /// Fails if a volume of `bytes` would be over the limit once LVM has rounded it up.
    pub fn check_rounded(self, bytes: i64, extent: i64) -> Outcome {
        let rounded = bytes.saturating_add(extent - 1) / extent * extent;
        if rounded <= self.most {
            return Ok(());
        }
        let [rounded, most] = [rounded, self.most].map(quantity::format);
        Err(Failure::new(
            Code::OutOfRange,
            format!("the volume would have {rounded}, and the limit is {most}"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{assert_has, capability};

    #[test]
    fn a_capability_is_refused_by_the_name_that_the_user_knows() {
        for (mode, filesystem, flags, expected) in [
            (Mode::SingleNodeMultiWriter, "xfs", &["noatime"][..], "Some(Xfs)"),
            (Mode::SingleNodeReaderOnly, "", &[], "is_read_only: true"),
            (Mode::MultiNodeMultiWriter, "ext4", &[], "accessModes"),
            (Mode::Unknown, "ext4", &[], "UNKNOWN"),
            (Mode::SingleNodeWriter, "../ntfs", &[], "csi.storage.k8s.io/fstype"),
            (Mode::SingleNodeWriter, "ext4", &["noatime,bind"], "mountOptions"),
        ] {
            assert_has(Access::read(Some(&capability(mode, filesystem, flags))), expected);
        }
        assert_has(Access::read(Some(&VolumeCapability::default())), "access_mode is required");
    }

    #[test]
    fn a_range_must_be_one() {
        let read =
            |required_bytes, limit_bytes| Sizes::read(Some(&CapacityRange { required_bytes, limit_bytes }));
        assert_eq!(read(1, 0), Ok(Sizes { least: 1, most: i64::MAX }));
        assert!(read(-1, 0).is_err() && read(0, -1).is_err() && read(2, 1).is_err());
        assert_has(read(5, 7).unwrap().check_rounded(5, 4), "OutOfRange");
        assert_eq!(read(i64::MAX, 0).unwrap().check_rounded(i64::MAX, 4), Ok(()));
    }
}
