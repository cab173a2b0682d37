//! The pass over an LVMVolumeGroupSet.

use std::rc::Rc;

use headroom_cluster::resources::{LVMVolumeGroup, LVMVolumeGroupSet, SetPhase};
use kube::ResourceExt;
use slog::info;

use super::error::Pass;
use super::worker::Worker;
use crate::cluster::Kind;
use crate::devices::selector::Selector;
use crate::plan::set::{self, Membership};
use crate::queue::Job;

impl Worker {
    pub(super) fn nudge_sets(&mut self) {
        for resource in self.cluster.resources.sets.iter() {
            self.queue.nudge(Job::Set(resource.name_any()));
        }
    }

    pub(super) async fn set_pass(&mut self, name: &str) -> Pass {
        let resource = self.cluster.resources.sets.get(name).cloned();
        // The first scan may adopt a group that is in the set's way, and it is followed by this pass.
        let Some(mut resource) = resource.filter(|set| !set.is_deleted() && self.scanned.is_some()) else {
            return Ok(());
        };
        let nodes = match set::validate(&resource) {
            Ok(nodes) => nodes,
            Err(cause) => {
                let edited = set::with_phase(&resource, SetPhase::NotCreated, &cause.to_string());
                return Ok(self.cluster.write_status(&mut resource, edited).await?);
            }
        };
        let own_node = self.cluster.resources.own_node.get(&self.args.node);
        if own_node.is_some_and(|node| nodes.matches(node.labels())) && self.write_member(&resource).await? {
            return Ok(());
        }
        self.report_set(&mut resource, &nodes).await
    }

    /// Tells whether it had to. The set's status then waits for the scan that follows the group's pass.
    async fn write_member(&mut self, resource: &LVMVolumeGroupSet) -> Pass<bool> {
        let node = &self.args.node;
        let existing =
            match set::memberships(&self.cluster.resources, resource, std::slice::from_ref(node)).pop() {
                Some(Membership::Member(group)) => Some(group),
                Some(Membership::Absent) => None,
                Some(Membership::Blocked(_)) | None => return Ok(false),
            };
        let wanted = set::wanted_group(resource, node, existing);
        match existing {
            Some(existing) if *existing == wanted => return Ok(false),
            Some(_) => self.cluster.replace(&wanted).await?,
            None => self.cluster.create(&wanted).await?,
        };
        info!(self.log, "wrote the group of a set"; "set" => resource.name_any(), "name" => wanted.name_any());
        self.queue.wake(Job::Group(wanted.name_any()));
        self.scan_soon();
        Ok(true)
    }

    async fn report_set(&mut self, resource: &mut Rc<LVMVolumeGroupSet>, selector: &Selector) -> Pass {
        let nodes = match set::reporter(&self.cluster.resources, resource) {
            Some(node) if node == self.args.node => self.cluster.node_names(&selector.to_query()).await?,
            Some(_) => return Ok(()),
            // Then every agent does this. They all write the same, and only the first need.
            None => match resource.status.as_ref().and_then(|status| status.groups.first()) {
                Some(listed) if self.cluster.resources.groups.get(&listed.group_name).is_some() => {
                    return Ok(());
                }
                Some(listed) => {
                    self.cluster.confirm_absent::<LVMVolumeGroup>(&listed.group_name).await?;
                    Vec::new()
                }
                None if is_reported(resource) => return Ok(()),
                None => Vec::new(),
            },
        };
        let edited = set::with_progress(&self.cluster.resources, resource, &nodes);
        Ok(self.cluster.write_status(resource, edited).await?)
    }
}

fn is_reported(resource: &LVMVolumeGroupSet) -> bool {
    resource.status.as_ref().is_some_and(|status| status.observed_generation == resource.metadata.generation)
}
