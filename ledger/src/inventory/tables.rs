//! The tables together, and the questions and changes that span several.

use std::sync::Arc;

use super::attachments::Attachments;
use super::bindable::{BindableRecord, Bindables, Slot};
use super::choice::PoolChoice;
use super::claims::{ClaimRecord, Claims, History};
use super::classes::{Classes, KnownClass};
use super::direct_reads::DirectReads;
use super::layouts::{Chooser, Layout, Layouts};
use super::nodes::Nodes;
use super::persistent_volumes::PersistentVolumes;
use super::reports::Reports;
use super::snapshots::Snapshots;
use super::volumes::LogicalVolumes;
use crate::bytes::Bytes;
use crate::collections::{Map, set_or_remove};
use crate::details::ClassDetails;
use crate::facts::{
    AttachLimits, Claim, Class, Mounts, Node, Placement, Provider, Reach, Replica, ReplicaClass, ReplicaPool,
};
use crate::id::{ClaimId, ClassId, HoldId, Id, NodeId, NumbersInUse, PodId, PoolId, VolumeId};
use crate::settings::DriverId;
use crate::time::Time;

#[derive(Debug, Clone, Default)]
pub(crate) struct Inventory {
    pub(super) nodes: Nodes,
    pub(super) reports: Reports,
    pub(super) classes: Classes,
    pub(super) layouts: Layouts,
    pub(super) claims: Claims,
    pub(super) persistent_volumes: PersistentVolumes,
    pub(super) bindables: Bindables,
    pub(super) volumes: LogicalVolumes,
    pub(super) attachments: Attachments,
    pub(super) snapshots: Snapshots,
    pub(super) replicas: Map<VolumeId, Vec<Replica>>,
    pub(super) direct_reads: DirectReads,
    /// False until the switch has been read, so that replicated claims do not pass unchecked meanwhile.
    pub(super) replication_off: bool,
    pub(super) snapshots_readable: bool,
    pub(super) listed: bool,
}

/// Reading.
impl Inventory {
    #[inline]
    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn reports(&self) -> &Reports {
        &self.reports
    }

    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn persistent_volumes(&self) -> &PersistentVolumes {
        &self.persistent_volumes
    }

    pub fn volumes(&self) -> &LogicalVolumes {
        &self.volumes
    }

    pub fn attachments(&self) -> &Attachments {
        &self.attachments
    }

    pub fn direct_reads(&self) -> &DirectReads {
        &self.direct_reads
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }

    pub fn bindables(&self) -> &Bindables {
        &self.bindables
    }

    /// The volume in this slot, unless a claim is known to have got it before the volume's own event has come.
    #[inline]
    pub fn unclaimed(&self, slot: Slot) -> Option<&BindableRecord> {
        let volume = self.bindables.get(slot)?;
        (!self.bindables.may_be_named(slot) || !self.is_claimed(volume.id)).then_some(volume)
    }

    /// A claim that names a volume that is too small for it stays Pending, and leaves the volume to others.
    pub(super) fn is_claimed(&self, volume: VolumeId) -> bool {
        let capacity = self.persistent_volumes.capacity(volume).unwrap_or_default();
        self.claims.of_volume(volume).any(|id| {
            let Some(record) = self.claims.get(id).filter(|record| record.is_bound()) else { return false };
            !self.claims.details(id).only_names_volume || record.request() <= capacity
        })
    }

    pub fn replicas(&self, volume: VolumeId) -> Option<&[Replica]> {
        self.replicas.get(&volume).map(Vec::as_slice)
    }

    /// False during the first listing, when the facts are incomplete and nothing is derived from them.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    pub fn is_replication_off(&self) -> bool {
        self.replication_off
    }

    pub fn are_snapshots_readable(&self) -> bool {
        self.snapshots_readable
    }

    pub fn class_of(&self, record: &ClaimRecord) -> Option<&Arc<KnownClass>> {
        self.classes.get(record.class()?)
    }

    /// A bound claim belongs to the driver of its PersistentVolume, and an unbound one to that of its class. The
    /// claim's own annotation comes second, since it may have been copied from another cluster.
    pub fn provider_of(&self, record: &ClaimRecord) -> Provider {
        let of_class = || self.class_of(record).map(|class| class.provider);
        let deciding = match record.is_bound() {
            true => self.persistent_volumes.get(record.volume).map(|volume| volume.provider),
            false => of_class(),
        };
        let stated = |provider: &Provider| *provider != Provider::Unstated;
        (deciding.filter(stated))
            .or(Some(record.claim.provider).filter(stated))
            .or_else(of_class)
            .unwrap_or(Provider::Unstated)
    }

    /// The size that a bound claim's volume is known to have.
    pub fn present_size(&self, id: ClaimId, record: &ClaimRecord) -> Option<Bytes> {
        self.reached_despite_resources(id, record).or(self.persistent_volumes.capacity(record.volume))
    }

    /// The size in the claim's status, while that is the only true one: see [`ClassDetails::claims_growth_early`].
    pub fn reached_despite_resources(&self, id: ClaimId, record: &ClaimRecord) -> Option<Bytes> {
        let reached = self.claims.details(id).resize?.reached?;
        self.class_of(record)?.details.claims_growth_early.then_some(Bytes(reached))
    }

    /// How much of a populated claim's request a prime claim has taken over, by being pinned beside it or bound.
    pub fn taken_over_by_prime(&self, id: ClaimId, record: &ClaimRecord) -> Option<Bytes> {
        if !self.claims.details(id).is_populated {
            return None;
        }
        let primes = self.claims.primes_of(record).filter_map(|prime| self.claims.get(prime));
        let is_under_way = |prime: &&ClaimRecord| {
            let is_beside = prime.pinned_node().is_some_and(|node| record.selected_node == Some(node));
            prime.claim.class == record.claim.class
                && (is_beside || (prime.is_bound() && !prime.claim.deleting))
        };
        primes.filter(is_under_way).map(ClaimRecord::request).max()
    }

    /// A node that the PersistentVolume's affinity allows. It may look at every node.
    pub fn node_with(&self, volume: VolumeId) -> Option<NodeId> {
        let affinity = self.persistent_volumes.get(volume)?.affinity.as_ref()?;
        self.nodes
            .ids()
            .find(|&node| affinity.matches(&self.nodes[node].name, self.nodes[node].labels.as_deref()))
    }

    /// The volume that a hold is for: that of the claim of its name, or else the one of its name.
    pub fn volume_for(&self, hold: HoldId) -> VolumeId {
        self.claims.get(hold.as_claim()).map_or(hold.as_volume(), |record| record.volume)
    }

    /// The node's pools that have one of the tags.
    pub fn tagged_pools(&self, node: NodeId, tags: &[Arc<str>]) -> Vec<PoolId> {
        self.nodes[node].pools.iter().copied().filter(|&pool| self.reports[pool].has_any_tag(tags)).collect()
    }

    /// Whether the pool is another class's view of the same bytes, whose largest volume does not bind this one.
    pub fn is_only_shared(&self, class: &Class, pool: PoolId) -> bool {
        matches!(&class.placement, Placement::Published { tag: own, .. }
            if !self.reports[pool].has_tag(|tag| *tag == **own))
    }

    pub fn choice(&self, class: ClassId, node: NodeId) -> PoolChoice {
        self.chooser().choice(class, node)
    }

    pub fn layout(&self, class: ClassId) -> Layout {
        self.layouts.get(class, self.chooser())
    }

    /// Call it after the holds have marked theirs.
    pub fn mark_numbers(&self, used: &mut NumbersInUse) {
        self.nodes.mark_numbers(used);
        self.classes.mark_numbers(used);
        self.claims.mark_numbers(used);
        self.volumes.mark_numbers(used);
        self.attachments.mark_numbers(used);
        self.reports.mark_numbers(used);
    }

    fn chooser(&self) -> Chooser<'_> {
        Chooser { classes: &self.classes, nodes: &self.nodes, reports: &self.reports }
    }
}

/// Changing.
impl Inventory {
    pub fn reports_mut(&mut self) -> &mut Reports {
        &mut self.reports
    }

    pub fn claims_mut(&mut self) -> &mut Claims {
        &mut self.claims
    }

    pub fn persistent_volumes_mut(&mut self) -> &mut PersistentVolumes {
        &mut self.persistent_volumes
    }

    pub fn bindables_mut(&mut self) -> &mut Bindables {
        &mut self.bindables
    }

    pub fn snapshots_mut(&mut self) -> &mut Snapshots {
        &mut self.snapshots
    }

    pub fn attachments_mut(&mut self) -> &mut Attachments {
        &mut self.attachments
    }

    pub fn volumes_mut(&mut self) -> &mut LogicalVolumes {
        &mut self.volumes
    }

    pub fn direct_reads_mut(&mut self) -> &mut DirectReads {
        &mut self.direct_reads
    }

    pub fn intern_node(&mut self, name: &str) -> NodeId {
        self.nodes.intern(name)
    }

    /// Stores or removes a Node object, and gives the node the pools that now select it. Returns the node, unless
    /// an unknown one was removed.
    pub fn set_node(&mut self, object: Id, node: Option<Node>) -> Option<NodeId> {
        let node = match node {
            Some(node) => self.nodes.insert(object, node),
            None => self.nodes.remove(object)?,
        };
        for pool in self.reports.selecting(&self.nodes[node]) {
            let matches = self.reports[pool].selector().is_some_and(|it| self.nodes[node].matches(it));
            if matches != self.nodes[node].pools.contains(&pool) {
                self.nodes.set_has_pool(node, pool, matches);
                self.reports.set_is_on_node(pool, node, matches);
            }
        }
        Some(node)
    }

    /// Puts the pool on the nodes that its report now reaches, and returns those that it was on.
    pub fn move_pool(&mut self, pool: PoolId) -> Vec<NodeId> {
        let nodes = match self.reports[pool].report().map(|report| &report.reach) {
            None => Vec::new(),
            Some(Reach::Nodes(names)) => names.iter().map(|name| self.nodes.intern(name)).collect(),
            Some(Reach::Selected(selector)) => {
                self.nodes.ids().filter(|&node| self.nodes[node].matches(selector)).collect()
            }
        };
        let former = self.reports.replace_nodes(pool, nodes);
        for &node in &former {
            self.nodes.set_has_pool(node, pool, false);
        }
        for &node in &self.reports[pool].nodes {
            self.nodes.set_has_pool(node, pool, true);
        }
        former
    }

    /// Brings the cached layouts up to date with a node whose pools have changed.
    pub fn refresh_layouts(&mut self, node: NodeId) {
        let Self { classes, nodes, reports, layouts, .. } = self;
        layouts.refresh(node, Chooser { classes, nodes, reports });
    }

    /// Caches the layout and the areas of the claim's class, if a question about the claim would read them.
    pub fn cache_layout_for(&mut self, claim: ClaimId) {
        let Some(record) = self.claims.get(claim) else { return };
        if self.listed
            && matches!(self.provider_of(record), Provider::Managed(_))
            && let Some(class) = record.class().filter(|&class| self.classes.get(class).is_some())
        {
            let Self { classes, nodes, reports, layouts, bindables, .. } = self;
            layouts.cache(class, Chooser { classes, nodes, reports });
            bindables.cache_areas(class, nodes);
        }
    }

    pub fn set_class_details(&mut self, id: ClassId, details: ClassDetails) {
        self.classes.set_details(id, details);
    }

    pub fn set_eligible_nodes(&mut self, replica_pool: Id, names: Option<Vec<String>>) {
        let nodes = names.map(|names| names.iter().map(|name| self.nodes.intern(name).index()).collect());
        self.classes.set_eligible_nodes(replica_pool, nodes);
    }

    pub fn set_class(&mut self, id: ClassId, class: Option<Box<Class>>) {
        self.classes.set(id, class, &mut self.reports);
        self.layouts.clear();
    }

    pub fn set_replica_class(&mut self, id: ClassId, class: Option<ReplicaClass>) {
        self.classes.set_replica_class(id, class);
        self.layouts.clear();
    }

    pub fn set_replica_pool(&mut self, id: Id, pool: Option<ReplicaPool>) {
        self.classes.set_replica_pool(id, pool, &mut self.reports);
        self.layouts.clear();
    }

    pub fn set_publishes(&mut self, driver: DriverId, publishes: bool) {
        self.classes.set_publishes(driver, publishes);
    }

    pub fn insert_claim(&mut self, id: ClaimId, version: u64, mut claim: Claim, history: History) {
        let selected_node = claim.selected_node.as_deref().map(|name| self.nodes.intern(name));
        // The claims of one node share its copy of the name.
        claim.selected_node = selected_node.map(|node| self.nodes[node].name.clone());
        let record = ClaimRecord::new(claim, version, selected_node, history);
        self.bindables.note_named(record.volume);
        self.claims.insert(id, record);
    }

    pub fn insert_bindable(&mut self, record: BindableRecord) {
        let volume = record.id;
        self.bindables.insert(record);
        if self.claims.of_volume(volume).next().is_some() {
            self.bindables.note_named(volume);
        }
    }

    pub fn set_attach_limits(&mut self, object: Id, limits: Option<AttachLimits>, now: Time) {
        let Some(AttachLimits { node, limits }) = limits else {
            return self.attachments.remove_limits(object);
        };
        if !limits.is_empty() || self.attachments.node_of(object).is_some() {
            self.attachments.set_limits(object, self.nodes.intern(&node), &limits, now);
        }
    }

    pub fn set_mounts(&mut self, pod: PodId, mounts: Option<Mounts>) {
        self.attachments.remove_pod(pod);
        if let Some(Mounts { node, claims }) = mounts {
            self.attachments.insert_pod(
                pod,
                self.nodes.intern(&node),
                claims.into_iter().map(ClaimId).collect(),
            );
        }
    }

    pub fn set_replicas(&mut self, volume: VolumeId, replicas: Option<Vec<Replica>>) {
        set_or_remove(&mut self.replicas, volume, replicas);
    }

    pub fn set_replication(&mut self, on: bool) {
        self.replication_off = !on;
    }

    pub fn set_snapshots_readable(&mut self, readable: bool) {
        self.snapshots_readable = readable;
    }

    pub fn set_listed(&mut self) {
        self.listed = true;
    }

    pub fn forget_all_but(&mut self, used: &NumbersInUse) {
        self.nodes.forget_all_but(&used.nodes);
        self.reports.forget_all_but(&used.pools);
        self.layouts.clear();
    }

    pub fn forget_unused_values(&mut self) {
        self.claims.forget_unused_values();
        self.persistent_volumes.forget_unused_values();
    }
}
