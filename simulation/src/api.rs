//! The API server's watched objects, with their versions.

use std::rc::Rc;

use headroom_cluster::Identity;

use crate::objects::NAMESPACE;
use crate::world::World;

/// One counter serves all kinds, as in etcd.
pub type Version = u64;

/// The version of a write that has not happened.
pub const UNWRITTEN: Version = Version::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Claims,
    Bindings,
    Nodes,
    Volumes,
    Reports,
    /// CSINodes.
    Limits,
    Pods,
}

impl Watch {
    pub const ALL: [Self; 7] =
        [Self::Claims, Self::Bindings, Self::Nodes, Self::Volumes, Self::Reports, Self::Limits, Self::Pods];
}

#[derive(Debug, Clone)]
pub struct Object {
    /// A claim's starts with its namespace.
    pub name: Rc<str>,
    pub version: Version,
    /// `None` in the event of its deletion.
    pub json: Option<Rc<str>>,
}

impl Object {
    pub fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        let (namespace, name) = self.name.split_once('/').unwrap_or((NAMESPACE, &self.name));
        identity.name.0 = name.into();
        identity.namespace.0 = namespace.into();
        identity.resource_version.0 = self.version.to_string();
        identity
    }

    /// For the trace.
    pub fn describe(&self) -> String {
        let text = self.json.as_deref().map_or_else(|| format!("{} gone", self.name), str::to_owned);
        let text = text.replace('"', "").replace("00000000-0000-0000-0000-0000000000", "");
        format!("v{} {text}", self.version)
    }
}

impl World {
    pub fn object(&self, watch: Watch, name: &str) -> Option<&Object> {
        self.objects[watch as usize].iter().find(|object| &*object.name == name)
    }

    /// Writes or deletes an object, and returns its version. A write that changes nothing makes no event.
    pub fn write(&mut self, watch: Watch, name: &str, json: Option<String>) -> Version {
        let old = self.object(watch, name);
        if old.and_then(|old| old.json.as_deref()) == json.as_deref() {
            return old.map_or(self.version, |old| old.version);
        }
        let name = old.map_or_else(|| name.into(), |old| old.name.clone());
        self.version += 1;
        self.note_activity(0);
        let object = Object { name, version: self.version, json: json.map(Rc::from) };
        let objects = &mut self.objects[watch as usize];
        objects.retain(|other| other.name != object.name);
        objects.extend(object.json.is_some().then(|| object.clone()));
        for replica in 0..self.replicas.len() {
            self.send_event(replica, watch, object.clone());
        }
        self.version
    }
}
