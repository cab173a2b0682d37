//! A cluster's objects in a file, as `kubectl get -o yaml` or `-o json` writes them.

use std::io::Read;
use std::path::Path;

use headroom_ledger::facts::Change;
use headroom_ledger::{Ledger, Settings, Time};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::kind::parse;
use crate::{Drivers, Identity, Kind, lenient, text};

/// Room for a dump of 5,000 nodes with 150,000 pods.
const MAX_BYTES: u64 = 2 << 30;

/// Lists within lists, as `kubectl get` writes for several kinds.
const MAX_LIST_DEPTH: usize = 4;

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub objects: Vec<Object>,
    /// The API version and name of each kind that is known to exist, whether or not it has objects.
    pub listed: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    pub json: Box<RawValue>,
}

impl Object {
    pub fn is(&self, kind: &Kind) -> bool {
        names(&self.api_version, &self.kind, kind)
    }
}

fn names(api_version: &str, name: &str, kind: &Kind) -> bool {
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    name == kind.name && (group == kind.group || api_version.is_empty())
}

/// An object that was left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unreadable {
    pub kind: &'static str,
    pub name: String,
    pub why: String,
}

lenient! {
    struct Document {
        api_version = "apiVersion": String,
        kind = "kind": String,
        items = "items": Option<Vec<Box<RawValue>>>,
    }
}

impl Snapshot {
    /// The error is one line that names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let read = || {
            let file = std::fs::File::open(path)?;
            let mut bytes = Vec::new();
            if file.metadata()?.len() > MAX_BYTES
                || file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES
            {
                return Err(std::io::Error::other("it is larger than 2 GiB"));
            }
            Ok(bytes)
        };
        let bytes = read().map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Self::parse(&bytes).map_err(|why| {
            format!(
                "{} does not hold Kubernetes objects ({why}); give the output of `headroom snapshot` or `kubectl get ... -o yaml`",
                path.display()
            )
        })
    }

    /// Reads objects and Lists from one or more JSON or YAML documents.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let documents = documents(&text::unpasted(&text::decode(bytes)?))?;
        if documents.is_empty() {
            return Err("it is empty".into());
        }
        let mut snapshot = Self::default();
        for (index, json) in documents.into_iter().enumerate() {
            snapshot
                .add(json, &Document::default(), 0)
                .map_err(|why| format!("document {}: {why}", index + 1))?;
        }
        Ok(snapshot)
    }

    fn add(&mut self, json: Box<RawValue>, list: &Document, depth: usize) -> Result<(), String> {
        if !json.get().starts_with('{') {
            return Err("it is not an object".into());
        }
        let mut document: Document = parse(json.get())?;
        // The API server leaves the kind out of the items of a typed list.
        if document.kind.is_empty() {
            document.kind = list.kind.strip_suffix("List").unwrap_or_default().into();
            document.api_version.clone_from(&list.api_version);
        }
        match document.items.take() {
            Some(_) if depth == MAX_LIST_DEPTH => return Err("lists are nested too deeply".into()),
            Some(items) => {
                drop(json);
                if let Some(kind) = document.kind.strip_suffix("List").filter(|_| items.is_empty()) {
                    self.listed.push((document.api_version.clone(), kind.into()));
                }
                for (index, item) in items.into_iter().enumerate() {
                    self.add(item, &document, depth + 1)
                        .map_err(|why| format!("item {}: {why}", index + 1))?;
                }
            }
            None if document.kind.is_empty() => return Err("it has no kind".into()),
            None => {
                self.objects.push(Object { api_version: document.api_version, kind: document.kind, json })
            }
        }
        Ok(())
    }

    /// Whether the kind existed where the objects were taken.
    pub fn has(&self, kind: &Kind) -> bool {
        self.listed.iter().any(|(api_version, name)| names(api_version, name, kind))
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
                let identity = Identity::of(json);
                match identity
                    .as_ref()
                    .map_err(String::clone)
                    .and_then(|it| kind.changes(drivers, it, json, None))
                {
                    Ok(changes) => changes.into_iter().for_each(&mut each),
                    Err(why) => {
                        let name = identity.map(|it| it.to_string()).unwrap_or_default();
                        unreadable.push(Unreadable { kind: kind.plural, name, why });
                    }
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

fn documents(text: &str) -> Result<Vec<Box<RawValue>>, String> {
    let as_yaml = || -> Result<Vec<Box<RawValue>>, String> {
        let values: Vec<Value> = text::from_yaml_documents(text)?;
        let values = values.iter().filter(|value| !value.is_null());
        values
            .map(|value| serde_json::value::to_raw_value(value).map_err(|error| error.to_string()))
            .collect()
    };
    if !text.trim_start().starts_with('{') {
        return as_yaml();
    }
    // JSON with comments or trailing commas is often still YAML.
    let as_json: Result<Vec<_>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    as_json.or_else(|error| as_yaml().map_err(|_| error.to_string()))
}
