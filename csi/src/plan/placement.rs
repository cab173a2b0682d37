//! The pools that a new volume may go to.

use bpfman_csi::v1::{Topology, TopologyRequirement};
use headroom_cluster::quantity;
use headroom_cluster::resources::{GroupPhase, LVMVolumeGroup};
use kube::ResourceExt;
use tonic::Code;

use super::marks;
use super::volume::{Source, Wanted};
use crate::failure::{Failure, Outcome};

/// LVM's default, for a group that does not state its own.
pub const DEFAULT_EXTENT: i64 = 4 << 20;

/// The nodes that a volume may be on.
#[derive(Debug, Clone, PartialEq)]
pub enum Nodes {
    /// The scheduler has pinned the claim, so the extender holds its space there already.
    Pinned(String),
    Among(Vec<String>),
    Any,
}

impl Nodes {
    pub fn of(selected_node: Option<String>, requirement: Option<&TopologyRequirement>) -> Self {
        match (selected_node, requirement.filter(|requirement| !requirement.requisite.is_empty())) {
            (Some(node), _) => Self::Pinned(node),
            (None, Some(requirement)) => {
                let mut nodes = named_in(&requirement.requisite);
                nodes.sort_unstable();
                Self::Among(nodes)
            }
            (None, None) => Self::Any,
        }
    }

    pub fn allow(&self, node: &str) -> bool {
        match self {
            Self::Pinned(pinned) => pinned == node,
            Self::Among(nodes) => nodes.binary_search_by(|listed| listed.as_str().cmp(node)).is_ok(),
            Self::Any => true,
        }
    }

    /// The end of a sentence.
    pub fn place(&self) -> String {
        match self {
            Self::Pinned(node) => format!("on the node {node}"),
            Self::Among(_) => "on any node that the class allows".into(),
            Self::Any => "on any node".into(),
        }
    }
}

pub fn named_in(topologies: &[Topology]) -> Vec<String> {
    topologies.iter().filter_map(|topology| topology.segments.get(marks::NODE).cloned()).collect()
}

pub fn topology(node: &str) -> Topology {
    Topology { segments: [(marks::NODE.into(), node.into())].into() }
}

pub fn node_of(group: &LVMVolumeGroup) -> &str {
    group.spec.local.as_ref().map_or("", |local| &local.node_name)
}

pub fn extent_of(group: &LVMVolumeGroup) -> i64 {
    let stated = group.status.as_ref().and_then(|status| quantity::parse(&status.extent_size).ok());
    stated.filter(|&extent| extent > 0).unwrap_or(DEFAULT_EXTENT)
}

/// Whether the group, and this thin pool of it, take volumes.
pub fn is_ready(group: &LVMVolumeGroup, thin_pool: Option<&str>) -> bool {
    let status = group.status.as_ref().filter(|status| status.phase == Some(GroupPhase::Ready));
    !marks::is_deleted(group)
        && status.is_some_and(|status| {
            thin_pool.is_none_or(|name| status.thin_pools.iter().any(|pool| pool.name == name && pool.ready))
        })
}

/// The groups that could take the volume if they have the space, by name. Never empty.
pub fn candidates<'a>(
    groups: impl IntoIterator<Item = &'a LVMVolumeGroup>,
    wanted: &Wanted,
    source: Option<&Source>,
    nodes: &Nodes,
) -> Outcome<Vec<&'a LVMVolumeGroup>> {
    let thin_pool = wanted.parameters.thin_pool.as_deref();
    let is_selected = |group: &LVMVolumeGroup| wanted.parameters.selects(group.labels(), thin_pool);
    let mut groups: Vec<_> = groups.into_iter().collect();
    if let Some(source) = source {
        // A copy shares its source's blocks.
        groups.retain(|group| group.name_any() == source.group);
        if thin_pool != Some(&source.thin_pool) || !groups.iter().all(|group| is_selected(group)) {
            let Source { group, thin_pool, .. } = source;
            return Err(Failure::invalid(format!(
                "a copy stays in its source's pool, {group}/{thin_pool}, which the parameters groups and thinPool do not select"
            )));
        }
    }
    groups.retain(|group| is_selected(group) && nodes.allow(node_of(group)) && is_ready(group, thin_pool));
    groups.sort_unstable_by_key(|group| &group.metadata.name);
    if !groups.is_empty() {
        return Ok(groups);
    }
    let message = match source {
        Some(Source { group, thin_pool, .. }) => {
            format!("the source's pool, {group}/{thin_pool}, is not ready {}", nodes.place())
        }
        None => format!("no {} is ready {}", wanted.parameters, nodes.place()),
    };
    Err(Failure::new(Code::ResourceExhausted, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_has, lvg, source, wanted};

    #[test]
    fn a_group_must_be_selected_ready_and_on_an_allowed_node() {
        let pools = json!([{"name": "p", "ready": true}, {"name": "full", "ready": false}]);
        let fast = json!({"metadata": {"labels": {"tier": "fast"}}, "status": {"thinPools": pools}});
        let groups = [
            lvg("b", "n1", fast.clone()),
            lvg("a", "n1", json!({})),
            lvg("c", "n2", fast),
            lvg("d", "n3", json!({"status": {"phase": "NotReady"}})),
            lvg("e", "n3", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
        ];
        let pinned = |node: &str| Nodes::Pinned(node.into());
        let requisite = ["n3", "n2"].map(topology).into();
        let among = Nodes::of(None, Some(&TopologyRequirement { requisite, preferred: Vec::new() }));
        let (thin, copy) = (("thinPool", "p"), Some(source("c", "p")));
        for (parameters, source, nodes, expected) in [
            (&[][..], None, Nodes::Any, "Ok(\"a b c\")"),
            (&[], None, pinned("n1"), "Ok(\"a b\")"),
            (&[], None, among, "Ok(\"c\")"),
            (&[], None, pinned("n3"), "ResourceExhausted"),
            (&[("groups", "tier=fast")], None, Nodes::Any, "Ok(\"b c\")"),
            (&[("groups", "!tier")], None, Nodes::Any, "Ok(\"a\")"),
            (&[("groups", "tier=slow")], None, Nodes::Any, "that matches groups"),
            (&[thin], None, pinned("n1"), "Ok(\"b\")"),
            (&[("thinPool", "full")], None, Nodes::Any, "with the thinPool"),
            (&[thin], copy.clone(), Nodes::Any, "Ok(\"c\")"),
            (&[thin], copy.clone(), pinned("n1"), "ResourceExhausted"),
            (&[], copy.clone(), Nodes::Any, "InvalidArgument"),
            (&[thin, ("groups", "!tier")], copy, Nodes::Any, "InvalidArgument"),
        ] {
            let found = candidates(&groups, &wanted(parameters, 1, 0), source.as_ref(), &nodes);
            let names = |found: Vec<&LVMVolumeGroup>| {
                found.iter().map(|it| it.name_any()).collect::<Vec<_>>().join(" ")
            };
            assert_has(found.map(names), expected);
        }
    }
}
