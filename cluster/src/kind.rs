//! A kind of resource: where to read it, and how one object becomes facts.

use std::time::Duration;

use headroom_ledger::Id;
use headroom_ledger::facts::{Change, Fact};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::error::ObjectError;
use crate::lenient::parse;
use crate::metadata::{Identity, Metadata, or_default_namespace};
use crate::provisioners::Drivers;
use crate::shape::{Shape, Shaped};

/// A version of an API group.
#[derive(Clone, Copy)]
pub(crate) struct Api {
    pub group: &'static str,
    pub version: &'static str,
}

pub(crate) const CORE: Api = Api { group: "", version: "v1" };
pub(crate) const STORAGE: Api = Api { group: "storage.k8s.io", version: "v1" };

/// The facts that one object stands for, each under its ID.
pub(crate) type Facts = Vec<(Id, Fact)>;

/// The fields that are read of a kind's objects, and what they mean.
pub(crate) trait Resource: DeserializeOwned + Shaped {
    /// What the object tells the ledger.
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError>;

    /// What takes those facts back once the object is gone.
    fn removal(context: &Context<'_>) -> Facts;

    /// The struct's own fields. A resource that looks into labels or annotations adds their keys.
    fn fields_read() -> Shape {
        Self::shape()
    }
}

/// What a translation may look at besides the object.
pub(crate) struct Context<'a> {
    pub drivers: &'a Drivers,
    pub api_group: &'static str,
    /// The object's own.
    pub id: Id,
    /// `None` for a dump, in which nothing is recent.
    now: Option<Timestamp>,
}

impl Context<'_> {
    /// Whether the object was made within the last `lag`, so that a report may not include it yet.
    pub fn is_recent(&self, metadata: &Metadata, lag: Duration) -> bool {
        let (Some(now), Ok(created)) = (self.now, metadata.created.parse::<Timestamp>()) else {
            return false;
        };
        now.as_second() - created.as_second() <= lag.as_secs() as i64
    }

    /// How long ago the `timestamp` was. `None` if that cannot be told, as when it is ahead of our clock.
    pub fn age(&self, timestamp: &str) -> Option<Duration> {
        let seconds = self.now?.as_second() - timestamp.parse::<Timestamp>().ok()?.as_second();
        seconds.try_into().ok().map(Duration::from_secs)
    }
}

/// How much depends on reading a kind.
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
    /// Claims, and every kind whose order does not matter.
    Claims,
    /// What is made for claims.
    Volumes,
    /// The free space of pools.
    Reports,
}

/// A kind of Kubernetes resource that Headroom reads.
#[derive(Debug)]
pub struct Kind {
    /// Empty for the core group.
    pub group: &'static str,
    /// The API version within the group, such as `v1`.
    pub version: &'static str,
    /// As in an object's `kind`.
    pub name: &'static str,
    /// As in the API's paths.
    pub plural: &'static str,
    /// What follows if it cannot be read.
    pub necessity: Necessity,
    /// When its first listing takes place.
    pub stage: Stage,
    /// Leaves out the objects that cannot matter. Empty if all may.
    pub field_selector: &'static str,
    /// Whether the namespace is part of an object's ID.
    pub(crate) namespaced: bool,
    pub(crate) translate: fn(&Context<'_>, &str) -> Result<Facts, ObjectError>,
    pub(crate) removal: fn(&Context<'_>) -> Facts,
    pub(crate) fields_read: fn() -> Shape,
    /// What holds while there is no object, given whether the kind can be read.
    pub(crate) baseline: fn(bool) -> Option<Fact>,
}

impl Kind {
    /// A cluster-scoped kind that is required, and whose objects are read as `R`.
    pub(crate) const fn of<R: Resource>(api: Api, name: &'static str, plural: &'static str) -> Self {
        Self {
            group: api.group,
            version: api.version,
            name,
            plural,
            necessity: Necessity::Required,
            stage: Stage::Claims,
            field_selector: "",
            namespaced: false,
            translate: |context, json| parse::<R>(json)?.facts(context),
            removal: R::removal,
            fields_read: R::fields_read,
            baseline: |_| None,
        }
    }

    /// As in an object's `apiVersion`.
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

    /// The ID under which the ledger knows the object.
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
        self.read(drivers, object, json, now).map_err(|error| error.to_string())
    }

    pub(crate) fn read(
        &self,
        drivers: &Drivers,
        object: &Identity,
        json: &str,
        now: Option<Timestamp>,
    ) -> Result<Vec<Change>, ObjectError> {
        if object.name.is_empty() {
            return Err(ObjectError::NoName);
        }
        let context = Context { drivers, api_group: self.group, id: self.id(object), now };
        Ok(versioned((self.translate)(&context, json)?, object.version()))
    }

    /// What to tell the ledger when the object is gone, as of `version`.
    pub fn removals(&self, drivers: &Drivers, id: Id, version: u64) -> Vec<Change> {
        versioned((self.removal)(&Context { drivers, api_group: self.group, id, now: None }), version)
    }

    /// What to tell the ledger ahead of the first objects, or in their place if the kind cannot be read.
    pub fn baseline(&self, readable: bool) -> Option<Change> {
        (self.baseline)(readable).map(|fact| Change { id: Id::of(self.plural), version: 0, fact })
    }
}

fn versioned(facts: Facts, version: u64) -> Vec<Change> {
    facts.into_iter().map(|(id, fact)| Change { id, version, fact }).collect()
}
