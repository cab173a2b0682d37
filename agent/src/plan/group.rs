//! What to do next for an LVMVolumeGroup, and which groups on the node need one.

use std::fmt::Display;

use headroom_cluster::names;
use headroom_cluster::resources::{
    DeviceSelector, LVMVolumeGroup, LVMVolumeGroupSpec, LocalGroup, SelectorExpression, SpecSize,
    ThinPoolSpec,
};
use kube::ResourceExt;

use super::pools;
use super::view::{GroupError, View, recorded_uuid};
use crate::devices::selector::Selector;
use crate::devices::{Device, labels};
use crate::lvm::{self, Command, GROUP_TAG, Group, command};
use crate::size;

const DELETION_PROTECTION: &str = "storage.deckhouse.io/deletion-protection";
const DEFAULT_EXTENT: i64 = 4 << 20;

#[derive(Debug)]
pub struct Step {
    pub command: Command,
    /// The reason of the VGConfigurationApplied condition if the command fails.
    pub failure_reason: &'static str,
    /// The devices that the command formats.
    pub takes: Vec<Device>,
    /// The paths of the devices that the command leaves blank.
    pub frees: Vec<String>,
}

fn step(command: Command, failure_reason: &'static str) -> Step {
    Step { command, failure_reason, takes: Vec::new(), frees: Vec::new() }
}

/// A VGConfigurationApplied condition that is false.
#[derive(Debug)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

/// The refusal of a spec that cannot be carried out. A group that works stays Ready.
fn invalid(cause: impl Display) -> Refusal {
    Refusal { reason: "ValidationFailed", message: cause.to_string() }
}

/// The next step towards the spec, or none if the group is as it says.
pub fn apply(view: View, resource: &LVMVolumeGroup) -> Result<Option<Step>, Refusal> {
    let name = &resource.spec.vg_name;
    lvm::check_name("actualVGNameOnTheNode", name).map_err(invalid)?;
    if !resource.spec.file_devices.is_empty() {
        let message =
            "this agent does not support fileDevices; select disks with blockDeviceSelector".to_owned();
        return Err(Refusal { reason: "FileDeviceNotApplied", message });
    }
    match view.group_of(resource).map_err(invalid)? {
        // After a reboot its volumes are needed, whatever may be wrong with the spec.
        Some(group) => match activation(group) {
            Some(command) => Ok(Some(step(command, "VGUpdateFailed"))),
            None => update(view, resource, group),
        },
        None if recorded_uuid(resource).is_some() => {
            let message =
                format!("the volume group {name} is gone; restore its disks, or delete this resource");
            Err(Refusal { reason: "VGNotFound", message })
        }
        None => create(view, resource).map(Some),
    }
}

fn activation(group: &Group) -> Option<Command> {
    let plain =
        group.volumes.iter().filter(|volume| volume.is_thick() || volume.is_pool() || volume.is_thin());
    let mut waiting =
        plain.filter(|volume| volume.awaits_activation()).map(|volume| &*volume.name).peekable();
    waiting.peek()?;
    // vgchange would fail on the volumes that are not whole.
    Some(match group.is_partial() {
        true => command::activate_volumes(&group.name, waiting),
        false => command::activate_group(&group.name),
    })
}

fn create(view: View, resource: &LVMVolumeGroup) -> Result<Step, Refusal> {
    let takes = new_devices(view, resource, None)?;
    let size = total_size(&takes);
    let planned = Group { size, free: size, extent: DEFAULT_EXTENT, ..Group::default() };
    pools::changes(&resource.spec.thin_pools, &planned, size).map_err(invalid)?;
    let command = command::create_group(&resource.spec.vg_name, &resource.name_any(), &paths(&takes));
    Ok(Step { takes, ..step(command, "VGCreationFailed") })
}

fn update(view: View, resource: &LVMVolumeGroup, group: &Group) -> Result<Option<Step>, Refusal> {
    let takes = new_devices(view, resource, Some(group))?;
    if group.owner() != resource.metadata.name.as_deref() {
        let old = group.tags.iter().filter(|tag| tag.starts_with(GROUP_TAG));
        let command = command::retag_group(&group.name, old, &format!("{GROUP_TAG}{}", resource.name_any()));
        return Ok(Some(step(command, "VGUpdateFailed")));
    }
    let physical = || view.inventory.physical_in(group);
    if let Some(grown) = physical().find(|pv| pv.device_size - pv.overhead - pv.size >= group.extent) {
        return Ok(Some(step(command::resize_physical(&grown.path), "PVResizeFailed")));
    }
    if !takes.is_empty() {
        let command = command::extend_group(&group.name, &paths(&takes));
        return Ok(Some(Step { takes, ..step(command, "VGExtendFailed") }));
    }
    let raw_size = physical().map(|pv| pv.device_size).fold(0, i64::saturating_add).max(group.size);
    let changes = pools::changes(&resource.spec.thin_pools, group, raw_size).map_err(invalid)?;
    Ok(changes.first().map(|change| match change.exists {
        true => step(command::extend(&group.name, change.pool, change.bytes), "ThinPoolReconcileFailed"),
        false => step(command::create_pool(&group.name, change.pool, change.bytes), "ThinPoolCreationFailed"),
    }))
}

fn paths(devices: &[Device]) -> Vec<String> {
    devices.iter().map(|device| device.status.path.clone()).collect()
}

fn total_size(devices: &[Device]) -> i64 {
    devices.iter().map(|device| device.bytes).fold(0, i64::saturating_add)
}

/// The selected devices that are not in the group yet. All of them must be free.
fn new_devices(view: View, resource: &LVMVolumeGroup, group: Option<&Group>) -> Result<Vec<Device>, Refusal> {
    if let Some(left_out) = view.inventory.left_out_of(&resource.spec.vg_name) {
        return Err(invalid(left_out));
    }
    let selector = resource
        .spec
        .block_device_selector
        .as_ref()
        .ok_or_else(|| invalid("blockDeviceSelector is missing"))?;
    let selector =
        Selector::strict(selector).map_err(|error| invalid(format!("blockDeviceSelector: {error}")))?;
    if view.resources.devices.len() == 0 {
        return Err(Refusal { reason: "NoBlockDevices", message: "the node has no BlockDevices".to_owned() });
    }
    let objects = view.resources.devices.iter().filter(|object| selector.matches(object.labels()));
    let selected: Vec<String> = objects.map(|object| object.name_any()).collect();
    if let Some(name) = selector.names().find(|name| view.resources.devices.get(name).is_none()) {
        return Err(invalid(format!("the node has no BlockDevice {name}")));
    }
    if selected.is_empty() {
        return Err(invalid("no BlockDevice of the node matches blockDeviceSelector"));
    }
    let is_member = |device: &Device| group.is_some_and(|group| device.status.vg_uuid == group.uuid);
    if let Some(left) =
        view.devices.iter().find(|device| is_member(device) && !selected.contains(&device.name))
    {
        return Err(invalid(format!("BlockDevice {} is in the group and must stay selected", left.name)));
    }
    let mut takes = Vec::new();
    for name in selected {
        match view.devices.iter().find(|device| device.name == name) {
            None => return Err(why_unlisted(view, &name)),
            Some(device) if is_member(device) => {}
            Some(device) if device.is_free => takes.push(device.clone()),
            Some(device) => {
                let (path, vg_name) = (&device.status.path, &device.status.vg_name);
                let cause =
                    if vg_name.is_empty() { device.reason.to_owned() } else { format!("it is in {vg_name}") };
                return Err(invalid(format!("BlockDevice {name} ({path}) is not consumable: {cause}")));
            }
        }
    }
    check_sectors(view, group, &takes)?;
    Ok(takes)
}

/// For a BlockDevice whose disk the last scan did not find.
fn why_unlisted(view: View, name: &str) -> Refusal {
    let path = view.resources.devices.get(name).and_then(|object| Some(&object.status.as_ref()?.path));
    match view.inventory.left_out.iter().find(|left_out| Some(&left_out.path) == path) {
        Some(left_out) => invalid(left_out),
        None => invalid(format!("the disk of BlockDevice {name} is gone, or holds other data")),
    }
}

/// LVM refuses to mix sector sizes, since a filesystem may not mount once its volume has grown onto larger ones.
fn check_sectors(view: View, group: Option<&Group>, takes: &[Device]) -> Result<(), Refusal> {
    let members = group.into_iter().flat_map(|group| view.inventory.physical_in(group));
    let mut sizes: Vec<_> = members.filter_map(|physical| physical.sector_bytes).collect();
    if sizes.is_empty() {
        sizes.extend(takes.first().map(|first| first.sector_bytes));
    }
    match (takes.iter().find(|device| !sizes.contains(&device.sector_bytes)), sizes.first()) {
        (Some(odd), Some(others)) => Err(invalid(format!(
            "BlockDevice {} ({}) has sectors of {} bytes, and the group's other disks of {others}",
            odd.name, odd.status.path, odd.sector_bytes
        ))),
        _ => Ok(()),
    }
}

/// The next step for a deleted resource, or none if nothing of its own is left on the node.
pub fn remove(view: View, resource: &LVMVolumeGroup) -> Result<Option<Step>, Refusal> {
    let blocked = |message| Err(Refusal { reason: "Terminating", message });
    let is_own = |group: &&Group| match group.owner() {
        Some(owner) => owner == resource.name_any(),
        None => recorded_uuid(resource).is_some(),
    };
    let found = match view.group_of(resource) {
        Err(cause) if cause.hides_volumes() && recorded_uuid(resource).is_some() => {
            return blocked(cause.to_string());
        }
        found => found.ok().flatten(),
    };
    let Some(group) = found.filter(is_own) else {
        let recorded = resource.status.iter().flat_map(|status| &status.nodes).flat_map(|node| &node.devices);
        let recorded: Vec<_> = recorded.map(|device| &device.pv_uuid).collect();
        let left = view.inventory.physical.iter().filter(|pv| pv.is_unused && recorded.contains(&&pv.uuid));
        let frees: Vec<_> = left.map(|pv| pv.path.clone()).collect();
        let command = command::remove_physical(&frees);
        return Ok((!frees.is_empty()).then(|| Step { frees, ..step(command, "Terminating") }));
    };
    if resource.annotations().contains_key(DELETION_PROTECTION) {
        return blocked(format!("the annotation {DELETION_PROTECTION} prevents deletion"));
    }
    if !group.volumes.is_empty() {
        let names: Vec<_> = group.volumes.iter().map(|volume| volume.name.as_str()).collect();
        return blocked(format!(
            "the volume group still holds logical volumes. Delete their resources, and remove thin pools and \
             hand-made volumes with lvremove: {}",
            names.join(", ")
        ));
    }
    Ok(Some(step(command::remove_group(&group.name), "Terminating")))
}

#[derive(Debug, thiserror::Error)]
#[error("the volume group {group} is not adopted: {source}")]
pub struct NotAdopted {
    group: String,
    source: ImportError,
}

#[derive(Debug, thiserror::Error)]
enum ImportError {
    #[error("the name {0:?} is taken or invalid; change the tag {GROUP_TAG}")]
    Name(String),
    #[error("{path} has no BlockDevice")]
    NoDevice { path: String },
    #[error(transparent)]
    Group(#[from] GroupError),
}

/// Resources for the managed groups that have none, or why one cannot be made.
pub fn imports(view: View) -> Vec<Result<LVMVolumeGroup, NotAdopted>> {
    let is_claimed =
        |group: &Group| view.resources.groups_on(view.node).any(|lvg| lvg.spec.vg_name == group.name);
    let unclaimed = view.inventory.groups.iter().filter(|group| group.is_managed() && !is_claimed(group));
    unclaimed
        .map(|group| import(view, group).map_err(|source| NotAdopted { group: group.name.clone(), source }))
        .collect()
}

fn import(view: View, group: &Group) -> Result<LVMVolumeGroup, ImportError> {
    let name = group.owner().map_or_else(|| format!("vg-{}", group.uuid.to_lowercase()), str::to_owned);
    if !names::is_dns_subdomain(&name) || view.resources.groups.get(&name).is_some() {
        return Err(ImportError::Name(name));
    }
    let device_of = |pv: &lvm::PhysicalVolume| {
        let device = view.devices.iter().find(|device| device.status.pv_uuid == pv.uuid);
        device
            .map(|device| device.name.clone())
            .ok_or_else(|| ImportError::NoDevice { path: pv.path.clone() })
    };
    let devices = view.inventory.physical_in(group).map(device_of).collect::<Result<_, _>>()?;
    let by_name =
        SelectorExpression { key: labels::NAME.into(), operator: "In".into(), values: Some(devices) };
    let pool_spec = |pool: &lvm::LogicalVolume| ThinPoolSpec {
        name: pool.name.clone(),
        size: SpecSize::Text(size::format(pool.size)),
        allocation_limit: ThinPoolSpec::default_allocation_limit(),
    };
    let spec = LVMVolumeGroupSpec {
        local: Some(LocalGroup { node_name: view.node.to_owned() }),
        block_device_selector: Some(DeviceSelector {
            match_labels: None,
            match_expressions: Some(vec![by_name]),
        }),
        vg_name: group.name.clone(),
        thin_pools: group.pools().map(pool_spec).collect(),
        ..Default::default()
    };
    let resource = LVMVolumeGroup::new(&name, spec);
    view.group_of(&resource)?;
    Ok(resource)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{GI, Node, assert_has, device, lvg, member};

    fn describe(plan: Result<Option<Step>, Refusal>) -> String {
        match plan {
            Ok(step) => step.map_or("nothing".into(), |step| step.command.to_string()),
            Err(refusal) => format!("{}: {}", refusal.reason, refusal.message),
        }
    }

    fn altered(edit: impl FnOnce(&mut lvm::Inventory)) -> Node {
        let mut node = Node::with_group(&[]);
        edit(&mut node.inventory);
        node
    }

    fn large_sectors(name: &str) -> Device {
        Device { sector_bytes: 4096, ..device(name) }
    }

    fn selecting(names: &[&str]) -> Value {
        let by_name = json!({"key": labels::NAME, "operator": "In", "values": names});
        json!({"spec": {"blockDeviceSelector": {"matchExpressions": [by_name]}}})
    }

    #[test]
    fn a_new_group_takes_only_free_devices() {
        let blank = || Node::default().and(device("a")).and(device("b"));
        let unused = Device { is_free: true, ..member("a") };
        let mounted = Device { is_free: false, reason: "Mounted", ..device("c") };
        let file = json!([{"name": "f", "directory": "/d", "size": "1Gi"}]);
        for (node, patch, expected) in [
            (
                blank(),
                json!({}),
                "vgcreate vg /dev/a /dev/b --addtag storage.deckhouse.io/enabled=true --addtag",
            ),
            (blank(), selecting(&["b"]), "vgcreate vg /dev/b --"),
            (Node::default().and(unused), json!({}), "vgcreate vg /dev/a --"),
            (Node::default(), json!({}), "NoBlockDevices"),
            (blank(), selecting(&["a", "z"]), "no BlockDevice z"),
            (blank(), selecting(&[]), "needs values"),
            (blank(), json!({"spec": {"blockDeviceSelector": {"matchLabels": {"x": "y"}}}}), "matches"),
            (blank().and(mounted), json!({}), "not consumable: Mounted"),
            (blank().and(large_sectors("c")), json!({}), "c (/dev/c) has sectors of 4096 bytes"),
            (blank().and(large_sectors("c")), selecting(&["c"]), "vgcreate vg /dev/c --"),
            (blank().and(member("c")), json!({}), "not consumable"),
            (blank(), json!({"spec": {"actualVGNameOnTheNode": "-ff"}}), "not a valid LVM name"),
            (blank(), json!({"spec": {"thinPools": [{"name": "p", "size": "21Gi"}]}}), "exceeds"),
            (blank(), json!({"spec": {"fileDevices": file}}), "FileDeviceNotApplied"),
            (blank(), json!({"status": {"vgUUID": "was-here"}}), "VGNotFound"),
        ] {
            assert_has(&describe(apply(node.view(), &lvg(patch))), expected);
        }
    }

    #[test]
    fn an_existing_group_is_changed_only_by_its_owner() {
        let plain = || Node::with_group(&[]);
        let pool = json!({"spec": {"thinPools": [{"name": "p", "size": "2Gi"}]}});
        for (node, patch, expected) in [
            (plain(), json!({}), "nothing"),
            (plain().and(device("b")), json!({}), "vgextend vg /dev/b"),
            (plain().and(device("b")), selecting(&["b"]), "must stay selected"),
            (plain(), pool.clone(), "lvcreate -ay -L 2097152k -T vg/p"),
            (Node::with_group(&["p twi-a-tz-- 1"]), pool, "lvextend -L 2097152k vg/p"),
            (Node::with_group(&["v -wi------- 1"]), json!({}), "vgchange -ay vg"),
            (Node::with_group(&["p twi-a-tz-- 1", "v Vwi---tz-- 1 pool=p"]), json!({}), "vgchange -ay vg"),
            (
                plain().and(large_sectors("b")),
                json!({}),
                "ValidationFailed: BlockDevice b (/dev/b) has sectors",
            ),
            (Node::with_group(&["v -wi------k 1"]), json!({}), "nothing"),
            (altered(|lvm| lvm.physical[0].device_size += GI), json!({}), "pvresize /dev/a"),
            (altered(|lvm| lvm.physical[0].device_size += 512 << 10), json!({}), "nothing"),
            (altered(|lvm| lvm.groups[0].tags[1] += "-old"), json!({}), "--deltag"),
            (altered(|lvm| lvm.groups[0].tags.clear()), json!({}), "is not managed"),
            (altered(|lvm| lvm.groups.push(lvm.groups[0].clone())), json!({}), "two volume groups"),
            (plain(), json!({"status": {"vgUUID": "other"}}), "was replaced"),
            (plain(), json!({"metadata": {"name": "second"}}), "belongs to LVMVolumeGroup lvg"),
        ] {
            assert_has(&describe(apply(node.view(), &lvg(patch))), expected);
        }
    }

    #[test]
    fn only_an_empty_group_of_its_own_is_removed() {
        let removed = || {
            altered(|lvm| {
                lvm.groups.clear();
                lvm.physical[0].is_unused = true;
            })
        };
        let recorded = json!({"status": {"nodes": [{"devices": [{"pvUUID": "pv-a"}]}]}});
        let protected = json!({"metadata": {"annotations": {DELETION_PROTECTION: ""}}});
        for (node, patch, expected) in [
            (Node::with_group(&[]), json!({}), "vgremove vg"),
            (removed(), recorded.clone(), "pvremove /dev/a"),
            (removed(), json!({}), "nothing"),
            (Node::with_group(&[]), protected, "prevents deletion"),
            (Node::with_group(&["v -wi-a----- 1", "p twi-a-tz-- 1"]), json!({}), "lvremove: v, p"),
            (Node::with_group(&[]), json!({"metadata": {"name": "second"}}), "nothing"),
            (Node::with_group(&[]), json!({"status": {"vgUUID": "other"}}), "nothing"),
            (altered(|lvm| lvm.groups[0].tags.clear()), recorded, "nothing"),
            (altered(|lvm| lvm.groups[0].tags[1] += "-other"), json!({}), "nothing"),
        ] {
            assert_has(&describe(remove(node.view(), &lvg(patch))), expected);
        }
    }

    #[test]
    fn a_tagged_group_is_imported_as_it_is() {
        let mut node = Node::with_group(&["p twi-a-tz-- 2"]);
        assert!(imports(node.view()).is_empty());
        node.resources.groups.assume(lvg(json!({"spec": {"local": {"nodeName": "elsewhere"}}})));
        assert_has(&imports(node.view())[0].as_ref().unwrap_err().to_string(), "is taken");

        node.resources.groups.forget("lvg");
        let imported = imports(node.view()).remove(0).unwrap();
        assert_eq!((&*imported.name_any(), imported.spec.thin_pools.len()), ("lvg", 1));
        assert_eq!(describe(apply(node.view(), &imported)), "nothing");

        node.inventory.groups[0].tags.truncate(1);
        assert_eq!(imports(node.view()).remove(0).unwrap().name_any(), "vg-vg-uuid");
        node.inventory.groups[0].tags.clear();
        assert!(imports(node.view()).is_empty());
    }
}
