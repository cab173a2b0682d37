//! A cluster's objects in a file, as `headroom snapshot`, `kubectl get -o yaml` or `-o json` writes them.

mod reader;

use std::io::Read;
use std::path::Path;

use headroom_ledger::facts::Change;
use headroom_ledger::{Ledger, Settings, Time};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::reader::Reader;
use crate::builtin::node::NODES;
use crate::kind::Kind;
use crate::lenient;
use crate::lenient::parse;
use crate::metadata::Identity;
use crate::provisioners::Drivers;
use crate::request_limits::RequestLimits;

/// Room for a dump of 5,000 nodes with 150,000 pods.
const MAX_BYTES: u64 = 2 << 30;

/// The objects of a cluster at one moment, or those of some manifests.
#[derive(Debug, Clone, Default)]
pub struct Dump {
    /// In the order of the file, with lists unpacked.
    pub objects: Vec<Object>,
    /// The API version and name of each kind that is known to exist, whether or not it has objects.
    pub listed: Vec<(String, String)>,
}

/// One object of any kind, not yet read.
#[derive(Debug, Clone)]
pub struct Object {
    /// Its own or that of its list. May be empty.
    pub api_version: String,
    /// Its own or that of its list.
    pub kind: String,
    /// All of the object.
    pub json: Box<RawValue>,
}

impl Object {
    /// Whether it is of this kind, in any version of the API.
    pub fn is(&self, kind: &Kind) -> bool {
        is_kind(&self.api_version, &self.kind, kind)
    }
}

fn is_kind(api_version: &str, name: &str, kind: &Kind) -> bool {
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    name == kind.name && (group == kind.group || api_version.is_empty())
}

/// An object that was left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unreadable {
    /// The plural of its kind.
    pub kind: &'static str,
    /// With its namespace. Empty if even that cannot be read.
    pub name: String,
    /// One line that names the field.
    pub why: String,
}

lenient! {
    struct NodeOutline { metadata = "metadata": Versioned, status = "status": Option<IgnoredAny> }
    struct Versioned { version = "resourceVersion": Option<IgnoredAny> }
}

impl Dump {
    /// The error is one line that names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = read_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Reader::default().read(bytes).map_err(|why| {
            format!(
                "{} does not hold Kubernetes objects ({why}); give the output of `headroom snapshot` or `kubectl get ... -o yaml`",
                path.display()
            )
        })
    }

    /// Reads objects and Lists from one or more JSON or YAML documents.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        Reader::default().read(bytes.into()).map_err(|error| error.to_string())
    }

    /// As [`Dump::parse`], within the limits on a request to the service.
    #[doc(hidden)]
    pub fn parse_request(bytes: &[u8]) -> Result<Self, String> {
        Reader::within(RequestLimits::default()).read(bytes.into()).map_err(|error| error.to_string())
    }

    /// Whether it is a snapshot by release 0.1.0, which kept no node's status. A node written by hand has no `resourceVersion`.
    #[doc(hidden)]
    pub fn is_early_snapshot(&self) -> bool {
        let is_cut = |node: &Object| {
            parse::<NodeOutline>(node.json.get())
                .is_ok_and(|it| it.metadata.version.is_some() && it.status.is_none())
        };
        let mut nodes = self.objects.iter().filter(|object| object.is(&NODES)).peekable();
        nodes.peek().is_some() && nodes.all(is_cut)
    }

    /// Whether the kind existed where the objects were taken.
    pub fn has(&self, kind: &Kind) -> bool {
        self.listed.iter().any(|(api_version, name)| is_kind(api_version, name, kind))
            || self.objects.iter().any(|object| object.is(kind))
    }

    /// Passes on the facts, in the order in which watchers would list them. Returns what was left out.
    pub fn translate(&self, drivers: &Drivers, mut each: impl FnMut(Change)) -> Vec<Unreadable> {
        let (mut kinds, mut unreadable) = (drivers.kinds(), Vec::new());
        kinds.sort_by_key(|kind| kind.stage);
        for kind in kinds {
            let objects = self.objects.iter().filter(|object| object.is(kind));
            kind.baseline(self.has(kind)).into_iter().for_each(&mut each);
            for json in objects.map(|object| object.json.get()) {
                let mut leave_out = |name, why| unreadable.push(Unreadable { kind: kind.plural, name, why });
                match Identity::of(json) {
                    Ok(identity) => match kind.changes(drivers, &identity, json, None) {
                        Ok(changes) => changes.into_iter().for_each(&mut each),
                        Err(why) => leave_out(identity.to_string(), why),
                    },
                    Err(why) => leave_out(String::new(), why),
                }
            }
        }
        unreadable
    }

    /// A ledger that knows exactly these objects. The drivers in `settings` are replaced by `drivers`.
    pub fn ledger(&self, drivers: &Drivers, settings: Settings, now: Time) -> (Ledger, Vec<Unreadable>) {
        let mut ledger = Ledger::new(Settings { drivers: drivers.for_ledger(), ..settings });
        let unreadable = self.translate(drivers, |change| ledger.apply(change, now));
        ledger.finish_listing(now);
        (ledger, unreadable)
    }
}

fn read_file(path: &Path) -> std::io::Result<Vec<u8>> {
    let too_large = || std::io::Error::other("it is larger than 2 GiB");
    let file = std::fs::File::open(path)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Err(too_large());
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}
