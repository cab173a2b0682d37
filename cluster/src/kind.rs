//! A kind of resource: where to read it, and how one object becomes facts.

use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::facts::{Change, Fact};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::Drivers;
use crate::metadata::{Identity, Metadata, or_default_namespace};

/// The facts that one object stands for, each under its ID.
pub(crate) type Facts = Vec<(Id, Fact)>;

/// What a translation may look at besides the object.
pub(crate) struct Context<'a> {
    pub drivers: &'a Drivers,
    pub id: Id,
    /// `None` for a snapshot, in which nothing is recent.
    now: Option<Timestamp>,
}

impl Context<'_> {
    pub fn is_recent(&self, metadata: &Metadata, lag: Duration) -> bool {
        let age =
            |now: Timestamp| Some(now.as_second() - metadata.created.parse::<Timestamp>().ok()?.as_second());
        self.now.and_then(age).is_some_and(|seconds| seconds <= lag.as_secs() as i64)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Necessity {
    /// Nothing is granted without it.
    Required,
    /// If it is absent or forbidden, only its own feature is off.
    Optional,
    /// Optional, and read only once a node limits a managed driver's volumes.
    ForAttachLimits,
}

/// The order of the first listing. A volume is made after its claim and before the report that includes it,
/// so listing in this order never finds an effect without its cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Claims,
    Volumes,
    Reports,
}

#[derive(Debug)]
pub struct Kind {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub necessity: Necessity,
    pub stage: Stage,
    pub field_selector: &'static str,
    /// Whether the namespace is part of an object's ID.
    pub(crate) namespaced: bool,
    pub(crate) translate: fn(&Context<'_>, &str) -> Result<Facts, String>,
    pub(crate) removal: fn(&Context<'_>) -> Facts,
    /// What holds while there is no object, given whether the kind can be read.
    pub(crate) baseline: fn(bool) -> Option<Fact>,
}

impl Kind {
    /// The defaults for a cluster-scoped kind that is required.
    pub(crate) const fn new(
        (group, version): (&'static str, &'static str),
        (name, plural): (&'static str, &'static str),
        translate: fn(&Context<'_>, &str) -> Result<Facts, String>,
        removal: fn(&Context<'_>) -> Facts,
    ) -> Self {
        let (necessity, stage, field_selector) = (Necessity::Required, Stage::Claims, "");
        let (namespaced, baseline) = (false, |_| None);
        Self {
            group,
            version,
            name,
            plural,
            necessity,
            stage,
            field_selector,
            namespaced,
            translate,
            removal,
            baseline,
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The name that RBAC rules and kubectl use, such as `lvmvolumegroups.storage.deckhouse.io`.
    pub fn resource(&self) -> String {
        if self.group.is_empty() { self.plural.into() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// The API path of the objects in one namespace, or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let namespace = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
        format!("/{root}/{}/{namespace}{}", self.api_version(), self.plural)
    }

    pub fn id(&self, object: &Identity) -> Id {
        if self.namespaced {
            Id::namespaced(or_default_namespace(&object.namespace), &object.name)
        } else {
            Id::of(&object.name)
        }
    }

    /// Cuts an object down to facts. `now` is the time if it comes from a live cluster.
    pub fn changes(
        &self,
        drivers: &Drivers,
        object: &Identity,
        json: &str,
        now: Option<Timestamp>,
    ) -> Result<Vec<Change>, String> {
        if object.name.is_empty() {
            return Err("metadata: it has no name".into());
        }
        let facts = (self.translate)(&Context { drivers, id: self.id(object), now }, json)?;
        Ok(versioned(facts, object.version()))
    }

    /// What to tell the ledger when the object is gone, as of `version`.
    pub fn removals(&self, drivers: &Drivers, id: Id, version: u64) -> Vec<Change> {
        versioned((self.removal)(&Context { drivers, id, now: None }), version)
    }

    /// What to tell the ledger ahead of the first objects, or in their place if the kind cannot be read.
    pub fn baseline(&self, readable: bool) -> Option<Change> {
        (self.baseline)(readable).map(|fact| Change { id: Id::of(self.plural), version: 0, fact })
    }
}

fn versioned(facts: Facts, version: u64) -> Vec<Change> {
    facts.into_iter().map(|(id, fact)| Change { id, version, fact }).collect()
}

pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| {
        // A position within one object of a list or a watch would help nobody.
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
    })
}
