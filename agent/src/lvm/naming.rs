//! The tags that the agent puts on groups and volumes, and the names that LVM can be given.

/// Marks a volume group as the agent's to manage. No other group is touched.
pub const MANAGED_TAG: &str = "storage.deckhouse.io/enabled=true";
/// Each of these, followed by a name, says which resource a group or a volume belongs to.
pub const GROUP_TAG: &str = "storage.deckhouse.io/lvmVolumeGroupName=";
pub const VOLUME_TAG: &str = "storage.deckhouse.io/lvmLogicalVolumeName=";
pub const SNAPSHOT_TAG: &str = "storage.deckhouse.io/lvmLogicalVolumeSnapshotName=";

const MAX_NAME_BYTES: usize = 127;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{field} {name:?} is not a valid LVM name: use 1 to {MAX_NAME_BYTES} letters, digits and + _ . -, and do not \
     start with -"
)]
pub struct InvalidName {
    field: &'static str,
    /// Cut short if it is too long.
    name: String,
}

/// Refuses a name from a resource that LVM could take for an option, a path or a tag.
pub fn check_name(field: &'static str, name: &str) -> Result<(), InvalidName> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+_.-".contains(&byte));
    if is_plain && name.len() <= MAX_NAME_BYTES && !name.starts_with('-') && !["", ".", ".."].contains(&name)
    {
        return Ok(());
    }
    Err(InvalidName { field, name: name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_mean_something_else_are_refused() {
        for name in
            ["-f", "--force", "a/b", "/dev/sda", "..", ".", "", "@tag", "a b", "a\n", "é", &"a".repeat(128)]
        {
            assert!(check_name("name", name).is_err(), "{name:?}");
        }
        for name in ["pvc-1", "A_b.c+d", &"a".repeat(127)] {
            assert_eq!(check_name("name", name), Ok(()));
        }
    }
}
