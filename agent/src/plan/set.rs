//! What an LVMVolumeGroupSet asks of a node, and the set's status.
//!
//! No controller is needed: each agent makes its own node's group, and one of them writes the status.

use std::collections::HashMap;

use headroom_cluster::names;
use headroom_cluster::resources::{
    CreatedGroup, LVMVolumeGroup, LVMVolumeGroupSet, LVMVolumeGroupSpec, LocalGroup, SetPhase,
};
use kube::ResourceExt;

use super::group_status::AGENT_READY;
use crate::cluster::{Kind, Resources, node_of};
use crate::conditions;
use crate::devices::selector::{Selector, SelectorError};
use crate::lvm::{self, InvalidName};
use crate::object_name;

/// How many of the nodes without a group a status names.
const NODES_NAMED: usize = 5;

/// An annotation of a group, with the name of the set that made it. A set leaves other groups alone.
const MADE_BY: &str = "lvm.headroom.dev/set";

/// Why a set makes no group anywhere.
#[derive(Debug, thiserror::Error)]
pub enum SetError {
    #[error("nodeSelector: {0}")]
    Nodes(SelectorError),
    #[error("blockDeviceSelector: {0}")]
    Devices(SelectorError),
    #[error("blockDeviceSelector must name the disks to format, with matchLabels, In or Exists")]
    NamesNoDisk,
    #[error("this agent does not support fileDevices; select disks with blockDeviceSelector")]
    FileDevices,
    #[error("the template's label {0:?} is invalid")]
    Label(String),
    #[error(transparent)]
    Name(#[from] InvalidName),
}

/// What a node has of a set.
pub enum Membership<'a> {
    Member(&'a LVMVolumeGroup),
    /// Another resource has the name that the set's would have, or that of its volume group.
    Blocked(&'a LVMVolumeGroup),
    Absent,
}

/// Checks the whole spec, and returns the selector of nodes.
pub fn validate(set: &LVMVolumeGroupSet) -> Result<Selector, SetError> {
    let template = &set.spec.template;
    lvm::check_name("actualVGNameOnTheNode", &template.vg_name)?;
    if !template.file_devices.is_empty() {
        return Err(SetError::FileDevices);
    }
    let devices = template.block_device_selector.as_ref().ok_or(SetError::NamesNoDisk)?;
    if !Selector::strict(devices).map_err(SetError::Devices)?.asks_for_a_label() {
        return Err(SetError::NamesNoDisk);
    }
    let mut labels = template.metadata.labels.iter();
    if let Some((key, _)) =
        labels.find(|(key, value)| !names::is_label_key(key) || !names::is_label_value(value))
    {
        return Err(SetError::Label(key.clone()));
    }
    Selector::strict(&set.spec.node_selector).map_err(SetError::Nodes)
}

fn group_name(set: &LVMVolumeGroupSet, node: &str) -> String {
    object_name::of_node(&set.name_any(), node)
}

/// The groups that have the template's name in LVM, whoever made them.
fn namesakes<'a>(
    resources: &'a Resources,
    set: &'a LVMVolumeGroupSet,
) -> impl Iterator<Item = &'a LVMVolumeGroup> {
    resources
        .groups
        .iter()
        .map(|group| &**group)
        .filter(|group| group.spec.vg_name == set.spec.template.vg_name)
}

/// What each of these nodes has of the set, in their order.
pub fn memberships<'a>(
    resources: &'a Resources,
    set: &'a LVMVolumeGroupSet,
    nodes: &[String],
) -> Vec<Membership<'a>> {
    // Deckhouse's controller numbers its groups, so only the status tells which it made.
    let listed = set.status.iter().flat_map(|status| &status.groups);
    let listed: HashMap<_, _> = listed.map(|entry| (&entry.node_name, &entry.group_name)).collect();
    let namesakes: HashMap<_, _> = namesakes(resources, set).map(|group| (node_of(group), group)).collect();
    let of_node = |node: &String| {
        let name = group_name(set, node);
        let named = |name: &String| resources.groups.get(name).map(|group| &**group);
        let is_member = |group: &&LVMVolumeGroup| {
            node_of(group) == node && group.spec.vg_name == set.spec.template.vg_name && !group.is_deleted()
        };
        let made =
            named(&name).filter(|group| group.annotations().get(MADE_BY) == set.metadata.name.as_ref());
        let member = listed.get(node).copied().and_then(named).into_iter().chain(made).find(is_member);
        let rival = || namesakes.get(node.as_str()).copied().or_else(|| named(&name));
        member
            .map(Membership::Member)
            .or_else(|| rival().map(Membership::Blocked))
            .unwrap_or(Membership::Absent)
    };
    nodes.iter().map(of_node).collect()
}

/// The group as the template has it. An existing one keeps its other labels.
pub fn wanted_group(
    set: &LVMVolumeGroupSet,
    node: &str,
    existing: Option<&LVMVolumeGroup>,
) -> LVMVolumeGroup {
    let template = &set.spec.template;
    let spec = LVMVolumeGroupSpec {
        type_: template.type_,
        local: Some(LocalGroup { node_name: node.to_owned() }),
        block_device_selector: template.block_device_selector.clone(),
        vg_name: template.vg_name.clone(),
        file_devices: Vec::new(),
        thin_pools: template.thin_pools.clone(),
    };
    let mut group = match existing {
        Some(existing) => LVMVolumeGroup { spec, ..existing.clone() },
        None => LVMVolumeGroup::new(&group_name(set, node), spec),
    };
    group.annotations_mut().insert(MADE_BY.into(), set.name_any());
    for (key, value) in &template.metadata.labels {
        group.labels_mut().insert(key.clone(), value.clone());
    }
    group
}

/// The node whose agent writes the status. Only one does, since that takes a list of the nodes.
pub fn reporter<'a>(resources: &'a Resources, set: &'a LVMVolumeGroupSet) -> Option<&'a str> {
    let has_agent = |group: &&LVMVolumeGroup| {
        let ready =
            group.status.as_ref().and_then(|status| conditions::find(&status.conditions, AGENT_READY));
        ready.is_some_and(|ready| ready.status == "True")
    };
    namesakes(resources, set).filter(has_agent).map(node_of).min()
}

/// The set with the status that these selected nodes give it.
pub fn with_progress(resources: &Resources, set: &LVMVolumeGroupSet, nodes: &[String]) -> LVMVolumeGroupSet {
    let (mut groups, mut lacking) = (Vec::new(), Vec::new());
    for (node, membership) in nodes.iter().zip(memberships(resources, set, nodes)) {
        match membership {
            Membership::Member(group) => {
                groups.push(CreatedGroup { group_name: group.name_any(), node_name: node.clone() });
            }
            Membership::Blocked(rival) => {
                lacking.push(format!("{node} (LVMVolumeGroup {} is in the way)", rival.name_any()));
            }
            Membership::Absent => lacking.push(format!("{node} (waiting for its agent)")),
        }
    }
    let mut edited = match (groups.len(), lacking.len()) {
        (0, 0) => with_phase(set, SetPhase::Pending, "nodeSelector matches no node that has an agent"),
        (_, 0) => with_phase(set, SetPhase::Created, ""),
        (_, count) => {
            let named = lacking[..count.min(NODES_NAMED)].join(", ");
            with_phase(
                set,
                SetPhase::Pending,
                &format!("no group on {count} of {} nodes: {named}", nodes.len()),
            )
        }
    };
    let status = edited.status.get_or_insert_default();
    (status.current_count, status.desired_count) = (groups.len() as i64, nodes.len() as i64);
    status.groups = groups;
    edited
}

pub fn with_phase(set: &LVMVolumeGroupSet, phase: SetPhase, reason: &str) -> LVMVolumeGroupSet {
    let (mut edited, generation) = (set.clone(), set.metadata.generation);
    let status = edited.status.get_or_insert_default();
    (status.phase, status.reason, status.observed_generation) = (Some(phase), reason.to_owned(), generation);
    let summary = match phase {
        SetPhase::Created => "Reconciled",
        SetPhase::NotCreated => "ValidationFailed",
        SetPhase::Pending | SetPhase::Unset => "Pending",
    };
    conditions::set(&mut status.conditions, "Ready", phase == SetPhase::Created, summary, reason, generation);
    edited
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{assert_has, lvg, merged};
    use crate::plan::group_status::{Presence, summarise};

    fn set(template: Value) -> LVMVolumeGroupSet {
        let disks = json!({"matchLabels": {"tier": "fast"}});
        let base = json!({"type": "Local", "actualVGNameOnTheNode": "vg", "blockDeviceSelector": disks});
        let template: Value = merged(base, template);
        let spec = json!({"strategy": "PerNode", "nodeSelector": {}, "lvmVolumeGroupTemplate": template});
        merged(json!({"metadata": {"name": "set"}}), json!({"spec": spec}))
    }

    fn group(name: &str, node: &str, vg_name: &str) -> LVMVolumeGroup {
        let spec = json!({"local": {"nodeName": node}, "actualVGNameOnTheNode": vg_name});
        lvg(json!({"metadata": {"name": name}, "spec": spec}))
    }

    #[test]
    fn a_set_must_name_its_disks() {
        let only = |operator: &str, values: &[&str]| {
            let expression = json!({"key": "a", "operator": operator, "values": values});
            json!({"blockDeviceSelector": {"matchLabels": null, "matchExpressions": [expression]}})
        };
        for (template, expected) in [
            (json!({}), "valid"),
            (only("Exists", &[]), "valid"),
            (json!({"blockDeviceSelector": null}), "must name the disks"),
            (json!({"blockDeviceSelector": {"matchLabels": null}}), "must name the disks"),
            (only("NotIn", &["b"]), "must name the disks"),
            (only("In", &[]), "needs values"),
            (json!({"actualVGNameOnTheNode": "-ff"}), "not a valid LVM name"),
            (json!({"metadata": {"labels": {"a b": "c"}}}), "label \"a b\""),
            (json!({"fileDevices": [{"name": "f", "directory": "/d", "size": "1Gi"}]}), "fileDevices"),
        ] {
            let outcome = validate(&set(template)).map_or_else(|error| error.to_string(), |_| "valid".into());
            assert_has(&outcome, expected);
        }
    }

    #[test]
    fn the_status_names_each_group_and_what_is_in_the_way() {
        let (mut resources, mut set) = (Resources::default(), set(json!({})));
        resources.groups.assume(wanted_group(&set, "a", None));
        let groups = [("set-0", "b", "vg"), ("own", "c", "vg"), ("set-d", "z", "vg"), ("set-f", "f", "vg")];
        for (name, node, vg_name) in groups.into_iter().chain([("other", "e", "slow")]) {
            resources.groups.assume(group(name, node, vg_name));
        }
        let numbered = CreatedGroup { group_name: "set-0".into(), node_name: "b".into() };
        set.status.get_or_insert_default().groups.push(numbered);
        let nodes = ["a", "b", "c", "d", "e", "f"].map(String::from);

        let reported = with_progress(&resources, &set, &nodes);
        assert_eq!(with_progress(&resources, &reported, &nodes), reported, "a repeat must cause no write");
        let status = reported.status.unwrap();
        assert_eq!(
            (status.phase, status.current_count, status.desired_count),
            (Some(SetPhase::Pending), 2, 6)
        );
        assert_eq!(
            status.reason,
            "no group on 4 of 6 nodes: c (LVMVolumeGroup own is in the way), \
             d (LVMVolumeGroup set-d is in the way), e (waiting for its agent), \
             f (LVMVolumeGroup set-f is in the way)"
        );
        assert_eq!(
            with_progress(&resources, &set, &nodes[..2]).status.unwrap().phase,
            Some(SetPhase::Created)
        );
    }

    #[test]
    fn the_first_node_whose_agent_is_there_reports() {
        let (mut resources, set) = (Resources::default(), set(json!({})));
        assert_eq!(reporter(&resources, &set), None);
        for (node, presence) in [("a", Presence::Stopped), ("b", Presence::Running), ("c", Presence::Running)]
        {
            let mut member = wanted_group(&set, node, None);
            summarise(&mut member, &presence);
            resources.groups.assume(member);
        }
        assert_eq!(reporter(&resources, &set), Some("b"));
    }
}
