//! Which devices get a BlockDevice, what it is called, and whether a group may take it.

use std::collections::{HashMap, HashSet};

use headroom_cluster::resources::BlockDeviceStatus;

use super::lsblk::Row;
use crate::lvm::{Inventory, PhysicalVolume};
use crate::size;

const SMALLEST_BYTES: i64 = 1_000_000_000;
const LVM_MEMBER: &str = "LVM2_member";

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub name: String,
    pub bytes: i64,
    pub sector_bytes: i64,
    /// Without conditions.
    pub status: BlockDeviceStatus,
    /// The reason of the Consumable condition.
    pub reason: &'static str,
    /// Consumable, or but for being a physical volume that no group uses.
    pub is_free: bool,
}

/// What the node reported in one scan.
pub struct Survey<'a> {
    pub node: &'a str,
    pub machine_id: &'a str,
    pub rows: &'a [Row],
    pub inventory: &'a Inventory,
}

impl Survey<'_> {
    /// The sysfs files to read, for devices whose serial lsblk does not know.
    pub fn serial_files(&self) -> Vec<String> {
        self.candidates().filter_map(serial_file).collect()
    }

    /// Whether a disk bears LVM's signature, and LVM does not list it.
    pub fn has_unlisted_member(&self) -> bool {
        self.rows
            .iter()
            .any(|row| row.fstype == LVM_MEMBER && is_local_disk(row) && self.physical(row).is_none())
    }

    /// The devices, and a remark on each that had to be left out for want of a name of its own.
    pub fn devices(&self, serials: &HashMap<String, String>) -> (Vec<Device>, Vec<String>) {
        let named: Vec<_> = self.candidates().map(|row| (row, self.name(row, serials))).collect();
        let (mut devices, mut remarks) = (Vec::new(), Vec::new());
        for (row, name) in &named {
            match name {
                None => remarks.push(format!("{} is left out: it has no serial or partition UUID", row.name)),
                // The name would lead to one disk or the other, by their order at boot.
                Some(_) if named.iter().filter(|(_, other)| other == name).count() > 1 => {
                    remarks.push(format!("{} is left out: another device has the same identity", row.name));
                }
                Some(name) => devices.push(self.describe(row, name)),
            }
        }
        (devices, remarks)
    }

    fn candidates(&self) -> impl Iterator<Item = &Row> {
        let mut seen = HashSet::new();
        self.rows
            .iter()
            .filter(move |row| !row.kname.is_empty() && seen.insert(&row.kname) && self.is_candidate(row))
    }

    fn is_candidate(&self, row: &Row) -> bool {
        let holds_only_ours = match self.physical(row) {
            Some(physical) if physical.is_unused => !self.has_children(row),
            Some(physical) => self
                .inventory
                .groups
                .iter()
                .any(|group| group.uuid == physical.group_uuid && group.is_managed()),
            // A member that LVM does not list belongs to a group that is hidden from this host.
            None => row.fstype.is_empty() && !self.has_children(row),
        };
        holds_only_ours
            && ["", LVM_MEMBER].contains(&row.fstype.as_str())
            && is_local_disk(row)
            && row.size >= SMALLEST_BYTES
    }

    fn has_children(&self, row: &Row) -> bool {
        self.rows.iter().any(|other| other.pkname == row.kname)
    }

    fn physical(&self, row: &Row) -> Option<&PhysicalVolume> {
        self.inventory
            .physical
            .iter()
            .find(|physical| physical.number == row.number || physical.path == row.name)
    }

    /// The row's own value, or else that of its nearest ancestor.
    fn inherited(&self, row: &Row, field: impl Fn(&Row) -> &String) -> String {
        let parent =
            |row: &&Row| self.rows.iter().find(|other| !row.pkname.is_empty() && other.kname == row.pkname);
        let lineage = std::iter::successors(Some(row), parent).take(self.rows.len());
        lineage.map(field).find(|value| !value.is_empty()).cloned().unwrap_or_default()
    }

    /// The same name as Deckhouse's agent gives, so that existing selectors keep working.
    fn name(&self, row: &Row, serials: &HashMap<String, String>) -> Option<String> {
        let serial = if row.serial.is_empty() && row.type_ == "part" {
            (!row.partuuid.is_empty()).then(String::new)?
        } else {
            let from_sysfs =
                serial_file(row).and_then(|file| serials.get(&file)).filter(|text| !text.is_empty());
            let serial = from_sysfs.cloned().unwrap_or_else(|| self.inherited(row, |row| &row.serial));
            (!serial.is_empty()).then_some(serial)?
        };
        let identity = [self.node, &row.wwn, &row.model, &serial, &row.partuuid].concat();
        Some(format!("dev-{}", hex::encode(openssl::sha::sha1(identity.as_bytes()))))
    }

    fn describe(&self, row: &Row, name: &str) -> Device {
        let physical = self.physical(row);
        let group =
            physical.and_then(|pv| self.inventory.groups.iter().find(|group| group.uuid == pv.group_uuid));
        let reason = match () {
            () if !row.mountpoint.is_empty() => "Mounted",
            () if physical.is_some() => "HasFilesystem",
            () if row.hotplug => "HotPlugged",
            () => "Available",
        };
        let status = BlockDeviceStatus {
            type_: row.type_.clone(),
            // From LVM, because udev learns of a change late.
            fs_type: physical.map(|_| LVM_MEMBER.to_owned()).unwrap_or_default(),
            node_name: self.node.to_owned(),
            consumable: reason == "Available",
            pv_uuid: physical.map(|physical| physical.uuid.clone()).unwrap_or_default(),
            vg_uuid: group.map(|group| group.uuid.clone()).unwrap_or_default(),
            part_uuid: row.partuuid.clone(),
            lvm_volume_group_name: group.and_then(|group| group.owner()).unwrap_or_default().to_owned(),
            vg_name: group.map(|group| group.name.clone()).unwrap_or_default(),
            wwn: self.inherited(row, |row| &row.wwn),
            serial: self.inherited(row, |row| &row.serial),
            path: row.name.clone(),
            size: size::format(row.size),
            model: row.model.clone(),
            rota: row.rota,
            hot_plug: row.hotplug,
            machine_id: self.machine_id.to_owned(),
            conditions: Vec::new(),
        };
        let is_free = row.mountpoint.is_empty() && !row.hotplug && physical.is_none_or(|pv| pv.is_unused);
        Device {
            name: name.to_owned(),
            bytes: row.size,
            sector_bytes: row.sector_bytes,
            status,
            reason,
            is_free,
        }
    }
}

fn is_local_disk(row: &Row) -> bool {
    row.name.starts_with("/dev/")
        && !["/dev/drbd", "/dev/rbd", "/dev/nbd"].iter().any(|prefix| row.name.starts_with(prefix))
        && !["loop", "lvm", "rom"].contains(&row.type_.as_str())
}

fn serial_file(row: &Row) -> Option<String> {
    let device = row.kname.strip_prefix("/dev/").filter(|_| row.serial.is_empty())?;
    match row.type_.as_str() {
        "part" | "mpath" => None,
        raid if raid.contains("raid") => Some(format!("/sys/block/{device}/md/uuid")),
        _ => Some(format!("/sys/block/{device}/serial")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{self, GI, merged};

    fn row(path: &str, fields: Value) -> Row {
        merged(json!({"name": path, "kname": path, "type": "disk", "size": 10 * GI, "serial": path}), fields)
    }

    fn discover(rows: &[Row], inventory: &Inventory, serials: &[(&str, &str)]) -> Vec<Device> {
        let serials = serials.iter().map(|(file, text)| (file.to_string(), text.to_string())).collect();
        Survey { node: "worker-1", machine_id: "m", rows, inventory }.devices(&serials).0
    }

    #[test]
    fn a_device_is_consumable_only_when_blank() {
        for (path, fields, reason) in [
            ("/dev/sda", json!({}), Some("Available")),
            ("/dev/sda", json!({"size": 1_000_000_000}), Some("Available")),
            ("/dev/sda", json!({"hotplug": true}), Some("HotPlugged")),
            ("/dev/sda", json!({"hotplug": true, "mountpoint": "/mnt"}), Some("Mounted")),
            ("/dev/sda", json!({"size": 999_999_999}), None),
            ("/dev/sda", json!({"fstype": "ext4"}), None),
            ("/dev/sda", json!({"fstype": "mpath_member"}), None),
            ("/dev/sda", json!({"fstype": "LVM2_member"}), None),
            ("/dev/sda", json!({"serial": null}), None),
            ("/dev/sda", json!({"kname": ""}), None),
            ("/dev/sda1", json!({"type": "part", "serial": null}), None),
            ("/dev/sr0", json!({"type": "rom"}), None),
            ("/dev/loop0", json!({"type": "loop"}), None),
            ("/dev/drbd1000", json!({}), None),
        ] {
            let found = discover(&[row(path, fields.clone())], &Inventory::default(), &[]);
            assert_eq!(found.first().map(|device| device.reason), reason, "{path} {fields}");
            assert!(found.iter().all(|device| device.is_free == (device.reason == "Available")));
        }
    }

    #[test]
    fn a_physical_volume_is_shown_only_if_unused_or_managed() {
        let rows = [row("/dev/a", json!({"fstype": "LVM2_member"}))];
        let mut inventory = fixtures::inventory(fixtures::group(&[]));
        let device = discover(&rows, &inventory, &[]).remove(0);
        assert_eq!((device.reason, device.is_free), ("HasFilesystem", false));
        assert_eq!((&*device.status.vg_name, &*device.status.lvm_volume_group_name), ("vg", "lvg"));

        inventory.groups[0].tags.clear();
        assert!(discover(&rows, &inventory, &[]).is_empty());

        (inventory.physical[0].is_unused, inventory.physical[0].group_uuid) = (true, String::new());
        let device = discover(&rows, &inventory, &[]).remove(0);
        assert_eq!((device.status.consumable, device.is_free), (false, true));
    }

    #[test]
    fn names_are_those_of_deckhouses_agent() {
        let name = |rows: &[Row], serials: &[(&str, &str)]| {
            let found = discover(rows, &Inventory::default(), serials);
            assert_eq!(found.len(), 1, "{rows:?}");
            found[0].name.clone()
        };
        let of_serial = |serial: &str| name(&[row("/dev/x", json!({"serial": serial}))], &[]);
        let disk = json!({"wwn": "0x5000c500a1b2c3d4", "model": "ST1000", "serial": "Z1D2"});
        assert_eq!(name(&[row("/dev/sdq", disk)], &[]), "dev-3c3d5d83c9c11bc7ff68015efb796da66bade3b8");

        let part = json!({"type": "part", "pkname": "/dev/sda", "serial": null, "partuuid": "p-1"});
        assert_eq!(name(&[row("/dev/sda", json!({})), row("/dev/sda1", part)], &[]), of_serial("p-1"));

        let raid = row("/dev/md0", json!({"type": "raid1", "serial": null}));
        assert_eq!(name(&[raid], &[("/sys/block/md0/md/uuid", "u\n")]), of_serial("u\n"));

        let leg = |path| row(path, json!({"fstype": "mpath_member", "serial": "S"}));
        let joined = |parent| row("/dev/dm-0", json!({"type": "mpath", "serial": null, "pkname": parent}));
        let multipath = [leg("/dev/sda"), joined("/dev/sda"), leg("/dev/sdb"), joined("/dev/sdb")];
        assert_eq!(name(&multipath, &[]), of_serial("S"));
    }

    #[test]
    fn disks_that_cannot_be_told_apart_are_left_out() {
        let twins = ["/dev/sda", "/dev/sdb"].map(|path| row(path, json!({"serial": "same"})));
        assert!(discover(&twins, &Inventory::default(), &[]).is_empty());
    }
}
