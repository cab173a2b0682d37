//! The status of an LVMVolumeGroup.

use headroom_cluster::resources::{
    GroupDevice, GroupNode, GroupPhase, LVMVolumeGroup, LVMVolumeGroupStatus, ThinPoolStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::pools;
use super::view::{View, recorded_uuid};
use crate::lvm::Group;
use crate::{conditions, size};

pub const APPLIED: &str = "VGConfigurationApplied";
pub const VG_READY: &str = "VGReady";
pub const AGENT_READY: &str = "AgentReady";
pub const NODE_READY: &str = "NodeReady";

/// False conditions with these reasons leave a group schedulable: what it has still works.
const TOLERATED: [&str; 8] = [
    "Updating",
    "ValidationFailed",
    "CacheStale",
    "FileDeviceDrift",
    "FileDeviceNotApplied",
    "FileDeviceGrowFailed",
    "AliasResolutionFailed",
    "BlockDeviceNotFound",
];

/// Starts the AgentReady message of a group whose agent has a Lease. Any other agent or controller that takes the
/// group over writes that condition anew, and so releases the group from the Lease.
const RENEWS_LEASE: &str = "the agent renews the Lease ";

/// What is known of a group's agent. A Lease is given as `namespace/name`.
#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    /// It cannot write a Lease, so nobody would notice its end.
    Running,
    Leased(String),
    Stopped,
    Lapsed(String),
}

/// The Lease on which the group's readiness rests.
pub fn lease_of(resource: &LVMVolumeGroup) -> Option<&str> {
    conditions::find(&resource.status.as_ref()?.conditions, AGENT_READY)?.message.strip_prefix(RENEWS_LEASE)
}

pub fn set_condition(resource: &mut LVMVolumeGroup, type_: &str, holds: bool, reason: &str, message: &str) {
    let conditions = &mut resource.status.get_or_insert_default().conditions;
    conditions::set(conditions, type_, holds, reason, message, resource.metadata.generation);
}

/// Records what LVM reports. When the group cannot be seen, the last figures stay.
pub fn observe(view: View, resource: &mut LVMVolumeGroup) {
    let group = match view.existing_group_of(resource) {
        Ok(group) => group,
        Err(cause) if recorded_uuid(resource).is_some() => {
            return set_condition(resource, VG_READY, false, "ScanFailed", &cause.to_string());
        }
        Err(_) => {
            if let Some(status) = &mut resource.status {
                status.conditions.retain(|condition| condition.type_ != VG_READY);
            }
            return;
        }
    };
    let (devices, undescribed) = devices(view, group);
    let lacking = format!("no BlockDevice describes {}", undescribed.join(", "));
    let missing = match view.inventory.left_out_of(&group.name) {
        Some(left_out) => left_out.to_string(),
        None => "a physical volume of the group is missing".to_owned(),
    };
    let (reason, message) = match () {
        () if group.is_partial() => ("ScanFailed", &*missing),
        () if undescribed.is_empty() => ("Updated", ""),
        () if devices.is_empty() => ("NodeNotDescribed", &*lacking),
        () => ("BlockDeviceNotFound", &*lacking),
    };
    set_condition(resource, VG_READY, reason == "Updated", reason, message);

    let thin_pools = thin_pools(resource, group);
    let status = resource.status.get_or_insert_default();
    status.vg_uuid.clone_from(&group.uuid);
    status.vg_size = size::format(group.size);
    status.vg_free = size::format(group.free);
    status.allocated_size = size::format(group.size - group.free);
    status.extent_size = size::format(group.extent);
    status.thin_pools = thin_pools;
    status.nodes = vec![GroupNode { name: view.node.to_owned(), devices, file_devices: Vec::new() }];
}

/// The group's devices, and the paths of its physical volumes that have no BlockDevice.
fn devices<'a>(view: View<'a>, group: &'a Group) -> (Vec<GroupDevice>, Vec<&'a str>) {
    let (mut devices, mut undescribed) = (Vec::new(), Vec::new());
    for physical in view.inventory.physical_in(group) {
        match view.devices.iter().find(|device| device.status.pv_uuid == physical.uuid) {
            None => undescribed.push(physical.path.as_str()),
            Some(device) => devices.push(GroupDevice {
                block_device: device.name.clone(),
                path: physical.path.clone(),
                dev_size: size::format(physical.device_size),
                pv_size: size::format(physical.size),
                pv_uuid: physical.uuid.clone(),
            }),
        }
    }
    (devices, undescribed)
}

fn thin_pools(resource: &LVMVolumeGroup, group: &Group) -> Vec<ThinPoolStatus> {
    let statuses = group.pools().map(|pool| ThinPoolStatus {
        name: pool.name.clone(),
        actual_size: size::format(pool.size),
        used_size: size::format(pool.used),
        allocated_size: size::format(group.allocated_in(&pool.name)),
        allocation_limit: pools::allocation_limit(resource, &pool.name),
        available_space: size::format(pools::available(resource, group, pool)),
        ready: pool.defect().is_none(),
        message: pool.defect().map(|defect| defect.to_string()).unwrap_or_default(),
    });
    statuses.collect()
}

/// Does the part of Deckhouse's central controller: the phase, and what goes with it.
pub fn summarise(resource: &mut LVMVolumeGroup, presence: &Presence) {
    set_condition(resource, NODE_READY, true, "NodesReady", "");
    let (is_there, message) = match presence {
        Presence::Running => (true, String::new()),
        Presence::Leased(lease) => (true, format!("{RENEWS_LEASE}{lease}")),
        Presence::Stopped => (false, "the agent was stopped".to_owned()),
        Presence::Lapsed(lease) => (false, format!("the agent is gone: nothing renews its Lease {lease}")),
    };
    set_condition(
        resource,
        AGENT_READY,
        is_there,
        if is_there { "PodReady" } else { "PodNotReady" },
        &message,
    );
    let status = resource.status.get_or_insert_default();
    let (phase, message) = phase(status);
    let ready_pools = status.thin_pools.iter().filter(|pool| pool.ready).count();
    let missing_pools = resource.spec.thin_pools.iter();
    let missing_pools =
        missing_pools.filter(|spec| status.thin_pools.iter().all(|pool| pool.name != spec.name));
    status.thin_pool_ready = format!("{ready_pools}/{}", status.thin_pools.len() + missing_pools.count());
    let applied = conditions::find(&status.conditions, APPLIED);
    status.configuration_applied = applied.map(|condition| condition.status.clone()).unwrap_or_default();
    status.observed_generation = applied.and_then(|condition| condition.observed_generation);
    status.phase = Some(phase);
    let reason = match phase {
        GroupPhase::Ready => "ValidConditionStates",
        GroupPhase::Terminating => "Terminating",
        GroupPhase::NotReady => "InvalidConditionStates",
        GroupPhase::Pending | GroupPhase::Unset => "Pending",
    };
    // Not the resource's generation: `kubectl wait` must not take Ready for news of a spec yet to be applied.
    let generation = status.observed_generation;
    conditions::set(
        &mut status.conditions,
        "Ready",
        phase == GroupPhase::Ready,
        reason,
        &message,
        generation,
    );
}

/// The phase, and the message of the condition that is to blame for it.
fn phase(status: &LVMVolumeGroupStatus) -> (GroupPhase, String) {
    let inputs =
        [APPLIED, VG_READY, NODE_READY, AGENT_READY].map(|type_| conditions::find(&status.conditions, type_));
    let first = |test: &dyn Fn(&Condition) -> bool| {
        inputs.iter().flatten().find(|condition| test(condition)).map(|condition| condition.message.clone())
    };
    let is_fatal = |condition: &Condition| {
        condition.status == "Unknown"
            || (condition.status == "False" && !TOLERATED.contains(&&*condition.reason))
    };
    if inputs.contains(&None) || first(&|condition| condition.reason == "Creating").is_some() {
        (GroupPhase::Pending, first(&|condition| condition.status != "True").unwrap_or_default())
    } else if let Some(message) = first(&|condition| condition.reason == "Terminating") {
        (GroupPhase::Terminating, message)
    } else if let Some(message) = first(&is_fatal) {
        (GroupPhase::NotReady, message)
    } else {
        (GroupPhase::Ready, String::new())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Node, lvg};

    #[test]
    fn each_pool_counts_its_own_volumes_against_its_own_limit() {
        let node = Node::with_group(&[
            "p twi-aotz-- 2",
            "q twi-aotzD- 4",
            "v Vwi-a-tz-- 3 pool=p",
            "s Vwi-a-tz-- 3 pool=p origin=v",
            "w Vwi-a-tz-- 1 pool=q",
        ]);
        let mut resource =
            lvg(json!({"spec": {"thinPools": [{"name": "p", "size": "2Gi", "allocationLimit": "200%"}]}}));
        observe(node.view(), &mut resource);
        let once = resource.clone();
        observe(node.view(), &mut resource);
        assert_eq!(resource, once, "a repeat must cause no write");

        let status = resource.status.unwrap();
        let pools =
            status.thin_pools.iter().map(|pool| (&*pool.allocated_size, &*pool.available_space, pool.ready));
        assert_eq!(pools.collect::<Vec<_>>(), [("6Gi", "-2Gi", true), ("1Gi", "5Gi", false)]);
        assert_eq!([status.vg_size, status.vg_free, status.allocated_size], ["10236Mi", "4092Mi", "6Gi"]);
    }

    #[test]
    fn only_a_group_of_a_leased_agent_rests_on_a_lease() {
        let (mut resource, lease) = (lvg(json!({})), "ns/lease".to_owned());
        for other in [Presence::Running, Presence::Stopped, Presence::Lapsed(lease.clone())] {
            summarise(&mut resource, &Presence::Leased(lease.clone()));
            assert_eq!(lease_of(&resource), Some(&*lease));
            summarise(&mut resource, &other);
            assert_eq!(lease_of(&resource), None, "{other:?}");
        }
    }

    #[test]
    fn a_group_that_vanishes_keeps_its_last_figures() {
        let mut resource = lvg(json!({}));
        observe(Node::with_group(&[]).view(), &mut resource);
        observe(Node::default().view(), &mut resource);
        let status = resource.status.unwrap();
        assert_eq!((&*status.conditions[0].reason, status.nodes[0].devices.len()), ("ScanFailed", 1));
    }

    #[test]
    fn the_phase_follows_from_the_conditions() {
        for (applied, vg_ready, is_running, expected) in [
            ("Applied", Some("Updated"), true, GroupPhase::Ready),
            ("ValidationFailed", Some("BlockDeviceNotFound"), true, GroupPhase::Ready),
            ("Updating", Some("Updated"), true, GroupPhase::Ready),
            ("ValidationFailed", None, true, GroupPhase::Pending),
            ("Creating", Some("Updated"), true, GroupPhase::Pending),
            ("Terminating", Some("ScanFailed"), true, GroupPhase::Terminating),
            ("VGExtendFailed", Some("Updated"), true, GroupPhase::NotReady),
            ("Applied", Some("ScanFailed"), true, GroupPhase::NotReady),
            ("Applied", Some("Updated"), false, GroupPhase::NotReady),
        ] {
            let mut resource = lvg(json!({}));
            set_condition(&mut resource, APPLIED, applied == "Applied", applied, "");
            vg_ready
                .inspect(|&reason| set_condition(&mut resource, VG_READY, reason == "Updated", reason, ""));
            summarise(&mut resource, if is_running { &Presence::Running } else { &Presence::Stopped });
            assert_eq!(resource.status.unwrap().phase, Some(expected), "{applied} {vg_ready:?}");
        }
    }
}
