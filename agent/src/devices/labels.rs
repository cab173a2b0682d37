//! The labels of a BlockDevice.

use std::collections::BTreeMap;

use headroom_cluster::names::{MAX_LABEL_BYTES, is_label_value};
use headroom_cluster::resources::BlockDeviceStatus;

pub const NAME: &str = "kubernetes.io/metadata.name";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
const STATUS_PREFIX: &str = "status.blockdevice.storage.deckhouse.io/";

pub type Labels = BTreeMap<String, String>;

pub fn of_device(name: &str, status: &BlockDeviceStatus) -> Labels {
    let described = [
        ("type", &status.type_),
        ("fstype", &status.fs_type),
        ("pvuuid", &status.pv_uuid),
        ("vguuid", &status.vg_uuid),
        ("partuuid", &status.part_uuid),
        ("lvmvolumegroupname", &status.lvm_volume_group_name),
        ("actualvgnameonthenode", &status.vg_name),
        ("wwn", &status.wwn),
        ("serial", &status.serial),
        ("size", &status.size),
        ("model", &status.model),
        ("rota", &status.rota.to_string()),
        ("hotplug", &status.hot_plug.to_string()),
        ("machineid", &status.machine_id),
    ];
    let mut labels: Labels =
        described.into_iter().map(|(key, value)| (format!("{STATUS_PREFIX}{key}"), slug(value))).collect();
    labels.insert(NAME.to_owned(), name.to_owned());
    labels.insert(HOSTNAME.to_owned(), hostname(&status.node_name));
    labels
}

/// A node's name may be longer than a label's value.
pub fn hostname(node: &str) -> String {
    if is_label_value(node) { node.to_owned() } else { slug(node) }
}

fn slug(text: &str) -> String {
    let ascii = deunicode::deunicode(text);
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    let trimmed = joined.trim_matches(['-', '_']);
    trimmed[..trimmed.len().min(MAX_LABEL_BYTES)].trim_end_matches(['-', '_']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_valid_label_value() {
        let long = format!("{} tail", "x".repeat(62));
        for (text, expected) in [
            ("QEMU HARDDISK  ", "QEMU-HARDDISK"),
            ("LVM2_member", "LVM2_member"),
            ("_(Disque dur é)/1.5", "Disque-dur-e-1-5"),
            ("Диск", "Disk"),
            ("***", ""),
            (&long, &long[..62]),
        ] {
            assert_eq!(slug(text), expected);
            assert!(is_label_value(expected));
        }
    }
}
