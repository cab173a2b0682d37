//! A cluster's objects in a file, as `headroom snapshot`, `kubectl get -o yaml` or `-o json` writes them.

use std::io::Read;
use std::path::Path;

use headroom_ledger::facts::Change;
use headroom_ledger::{Ledger, Settings, Time};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::kind::Kind;
use crate::lenient;
use crate::lenient::{JsonError, parse};
use crate::metadata::Identity;
use crate::provisioners::Drivers;
use crate::text::{self, EncodingError, YamlError};

/// Room for a dump of 5,000 nodes with 150,000 pods.
const MAX_BYTES: u64 = 2 << 30;

/// Lists within lists, as `kubectl get` writes for several kinds.
const MAX_LIST_DEPTH: usize = 4;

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

/// Why a file does not hold Kubernetes objects. Positions count from 1.
#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Field(#[from] JsonError),
    #[error("it is empty")]
    Empty,
    #[error("it is not an object")]
    NotAnObject,
    #[error("it has no kind")]
    NoKind,
    #[error("lists are nested too deeply")]
    TooDeep,
    #[error("document {position}: {source}")]
    InDocument { position: usize, source: Box<Self> },
    #[error("item {position}: {source}")]
    InItem { position: usize, source: Box<Self> },
}

lenient! {
    struct Document {
        api_version = "apiVersion": String,
        kind = "kind": String,
        items = "items": Option<Vec<Box<RawValue>>>,
    }
}

impl Dump {
    /// The error is one line that names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = read_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Self::parse(&bytes).map_err(|why| {
            format!(
                "{} does not hold Kubernetes objects ({why}); give the output of `headroom snapshot` or `kubectl get ... -o yaml`",
                path.display()
            )
        })
    }

    /// Reads objects and Lists from one or more JSON or YAML documents.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        Self::from_bytes(bytes).map_err(|error| error.to_string())
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, ParseError> {
        let documents = documents(&text::unpasted(&text::to_text(bytes)?))?;
        if documents.is_empty() {
            return Err(ParseError::Empty);
        }
        let mut dump = Self::default();
        for (index, json) in documents.into_iter().enumerate() {
            dump.add(json, &Document::default(), 0)
                .map_err(|error| ParseError::InDocument { position: index + 1, source: error.into() })?;
        }
        Ok(dump)
    }

    /// Adds an object, or the items of a list. `list` is the list that it stands in.
    fn add(&mut self, json: Box<RawValue>, list: &Document, depth: usize) -> Result<(), ParseError> {
        if !json.get().starts_with('{') {
            return Err(ParseError::NotAnObject);
        }
        let mut document: Document = parse(json.get())?;
        // The API server leaves the kind out of the items of a typed list.
        if document.kind.is_empty() {
            document.kind = list.kind.strip_suffix("List").unwrap_or_default().into();
            document.api_version.clone_from(&list.api_version);
        }
        match document.items.take() {
            Some(_) if depth == MAX_LIST_DEPTH => return Err(ParseError::TooDeep),
            Some(items) => {
                drop(json);
                if let Some(kind) = document.kind.strip_suffix("List").filter(|_| items.is_empty()) {
                    self.listed.push((document.api_version.clone(), kind.into()));
                }
                for (index, item) in items.into_iter().enumerate() {
                    self.add(item, &document, depth + 1)
                        .map_err(|error| ParseError::InItem { position: index + 1, source: error.into() })?;
                }
            }
            None if document.kind.is_empty() => return Err(ParseError::NoKind),
            None => {
                self.objects.push(Object { api_version: document.api_version, kind: document.kind, json })
            }
        }
        Ok(())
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

/// Each document of the text, as JSON.
fn documents(text: &str) -> Result<Vec<Box<RawValue>>, ParseError> {
    if !text.trim_start().starts_with('{') {
        return yaml_documents(text);
    }
    // JSON with comments or trailing commas is often still YAML.
    let as_json: Result<Vec<_>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    as_json.or_else(|error| yaml_documents(text).map_err(|_| error.into()))
}

fn yaml_documents(text: &str) -> Result<Vec<Box<RawValue>>, ParseError> {
    let values: Vec<Value> = text::yaml_documents(text)?;
    values.iter().filter(|value| !value.is_null()).map(|value| Ok(to_raw_value(value)?)).collect()
}
