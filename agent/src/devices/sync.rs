//! The writes that bring a node's BlockDevices in line with its devices.

use headroom_cluster::resources::{BlockDevice, BlockDeviceSpec, BlockDeviceStatus};
use kube::ResourceExt;

use super::discovery::Device;
use super::labels;
use super::selector::Selector;
use crate::conditions;

#[derive(Debug)]
pub enum Write {
    Create(BlockDevice),
    Replace(BlockDevice),
    Delete(BlockDevice),
}

/// Returns the devices that pass the filter, under the names of their objects, and the writes.
pub fn synchronise(
    found: Vec<Device>,
    existing: &[&BlockDevice],
    filter: &Selector,
) -> (Vec<Device>, Vec<Write>) {
    let (mut unclaimed, claimed): (Vec<&BlockDevice>, Vec<_>) =
        existing.iter().partition(|object| found.iter().all(|device| device.name != object.name_any()));
    let (mut admitted, mut writes) = (Vec::new(), Vec::new());
    for mut device in found {
        let own = claimed.iter().copied().find(|object| object.name_any() == device.name);
        let object = own.or_else(|| Some(unclaimed.swap_remove(former_self(&device, &unclaimed)?)));
        device.name = object.map_or(device.name, ResourceExt::name_any);
        if !filter.matches(&labels::of_device(&device.name, &device.status)) {
            writes.extend(object.cloned().map(Write::Delete));
            continue;
        }
        let blank = BlockDevice::new(&device.name, BlockDeviceSpec {});
        let wanted = updated(object.unwrap_or(&blank).clone(), &device);
        match object {
            None => writes.push(Write::Create(wanted)),
            Some(object) if *object != wanted => writes.push(Write::Replace(wanted)),
            Some(_) => {}
        }
        admitted.push(device);
    }
    // The object of a vanished device that was in use stays, as the record of what is missing.
    unclaimed.retain(|object| object.status.as_ref().is_none_or(|status| status.consumable));
    writes.extend(unclaimed.into_iter().cloned().map(Write::Delete));
    (admitted, writes)
}

/// A device in use keeps its object, which a group selects by name, even if its serial or model changes.
fn former_self(device: &Device, objects: &[&BlockDevice]) -> Option<usize> {
    let now = Some(&device.status).filter(|status| !status.consumable)?;
    let is_same = |then: &BlockDeviceStatus| {
        let first_known = |pairs: &[(&String, &String)]| {
            pairs
                .iter()
                .find(|(now, then)| !now.is_empty() && !then.is_empty())
                .map(|(now, then)| now == then)
        };
        first_known(&[(&now.pv_uuid, &then.pv_uuid), (&now.part_uuid, &then.part_uuid)]).unwrap_or_else(
            || {
                let hardware = [(&now.wwn, &then.wwn), (&now.serial, &then.serial), (&now.path, &then.path)];
                now.type_ == then.type_ && now.size == then.size && first_known(&hardware) == Some(true)
            },
        )
    };
    let mut matching = (0..objects.len()).filter(|&index| {
        objects[index].status.as_ref().is_some_and(|then| !then.consumable && is_same(then))
    });
    matching.next().filter(|_| matching.next().is_none())
}

fn updated(mut object: BlockDevice, device: &Device) -> BlockDevice {
    object.labels_mut().extend(labels::of_device(&device.name, &device.status));
    let mut status = device.status.clone();
    status.conditions = object.status.take().unwrap_or_default().conditions;
    conditions::set(&mut status.conditions, "Consumable", status.consumable, device.reason, "", None);
    object.status = Some(status);
    object
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{device, member};

    fn object(device: &Device) -> BlockDevice {
        updated(BlockDevice::new(&device.name, BlockDeviceSpec {}), device)
    }

    fn writes(found: &[Device], existing: &[BlockDevice], filter: &Selector) -> Vec<String> {
        let (_, writes) = synchronise(found.to_vec(), &existing.iter().collect::<Vec<_>>(), filter);
        let describe = |write| match write {
            Write::Create(object) => format!("create {}", object.name_any()),
            Write::Replace(object) => format!("replace {}", object.name_any()),
            Write::Delete(object) => format!("delete {}", object.name_any()),
        };
        writes.into_iter().map(describe).collect()
    }

    #[test]
    fn only_differences_are_written() {
        let mut labelled = object(&device("a"));
        labelled.labels_mut().insert("tier".into(), "fast".into());
        let renamed = Device { name: "z".into(), ..member("a") };
        for (found, existing, expected) in [
            (vec![device("a")], vec![], &["create a"][..]),
            (vec![device("a")], vec![labelled], &[]),
            (vec![member("a")], vec![object(&device("a"))], &["replace a"]),
            (vec![], vec![object(&device("a")), object(&member("b"))], &["delete a"]),
            (vec![renamed], vec![object(&member("a"))], &[]),
            (vec![member("b")], vec![object(&member("a"))], &["create b"]),
        ] {
            assert_eq!(writes(&found, &existing, &Selector::default()), expected);
        }
    }

    #[test]
    fn a_filter_removes_even_a_device_in_use() {
        let mut filter = Selector::default();
        filter.add_filter(
            &serde_json::from_value(serde_json::json!({"matchLabels": {labels::NAME: "c"}})).unwrap(),
        );
        let found = [member("a"), device("b"), device("c")];
        assert_eq!(writes(&found, &[object(&member("a"))], &filter), ["delete a", "create c"]);
    }
}
