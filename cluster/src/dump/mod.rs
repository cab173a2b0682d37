//! A cluster's objects in a file, as `headroom snapshot`, `kubectl get -o yaml` or `-o json` writes them.

use std::io::Read;
use std::path::Path;

use headroom_ledger::facts::Change;
use headroom_ledger::{Ledger, Settings, Time};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::builtin::node::NODES;
use crate::kind::Kind;
use crate::lenient;
use crate::lenient::{JsonError, parse};
use crate::metadata::Identity;
use crate::names::MAX_NAME_BYTES;
use crate::provisioners::Drivers;
use crate::request_limits::{self, PastLimit, RequestLimits};
use crate::text::{self, EncodingError};
use crate::yaml::{self, Allowance, ConversionError};

/// Room for a dump of 5,000 nodes with 150,000 pods.
const MAX_BYTES: u64 = 2 << 30;

/// What the anchors and aliases of a file may repeat, beyond the file's own size.
const MAX_REPEATED_BYTES: usize = 64 << 20;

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
    Yaml(#[from] ConversionError),
    #[error(transparent)]
    Limit(#[from] PastLimit),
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
    #[error("its kind and apiVersion are longer than any can be")]
    OverlongKind,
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
    struct NodeOutline { metadata = "metadata": Versioned, status = "status": Option<IgnoredAny> }
    struct Versioned { version = "resourceVersion": Option<IgnoredAny> }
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
        Reader::default().read(bytes).map_err(|error| error.to_string())
    }

    /// As [`Dump::parse`], within the limits on a request to the service.
    #[doc(hidden)]
    pub fn parse_request(bytes: &[u8]) -> Result<Self, String> {
        let reader = Reader { limits: Some(RequestLimits::default()), ..Reader::default() };
        reader.read(bytes).map_err(|error| error.to_string())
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

/// A dump in the making.
#[derive(Default)]
struct Reader {
    dump: Dump,
    /// `None` for a file.
    limits: Option<RequestLimits>,
}

impl Reader {
    fn read(mut self, bytes: &[u8]) -> Result<Dump, ParseError> {
        let documents = self.documents(&text::unpasted(&text::to_text(bytes)?))?;
        if documents.is_empty() {
            return Err(ParseError::Empty);
        }
        for (index, json) in documents.into_iter().enumerate() {
            self.add(json, &Document::default(), 0)
                .map_err(|error| ParseError::InDocument { position: index + 1, source: error.into() })?;
        }
        Ok(self.dump)
    }

    /// Each document of the text, as JSON.
    fn documents(&mut self, text: &str) -> Result<Vec<Box<RawValue>>, ParseError> {
        if !text.trim_start().starts_with('{') {
            return self.yaml_documents(text);
        }
        let mut documents = Vec::new();
        for json in serde_json::Deserializer::from_str(text).into_iter() {
            match json {
                Ok(json) => documents.push(self.counted(json)?),
                // JSON with comments or trailing commas is often still YAML.
                Err(not_json) => {
                    return self.yaml_documents(text).map_err(|error| match error {
                        ParseError::Yaml(error) if error.is_of_syntax() => not_json.into(),
                        error => error,
                    });
                }
            }
        }
        Ok(documents)
    }

    fn yaml_documents(&mut self, text: &str) -> Result<Vec<Box<RawValue>>, ParseError> {
        let allowance = match self.limits {
            Some(_) => request_limits::YAML_ALLOWANCE,
            None => Allowance { repeated_bytes: text.len() + MAX_REPEATED_BYTES, values: usize::MAX },
        };
        let documents = yaml::to_json(text, allowance)?;
        documents.into_iter().map(|json| self.counted(RawValue::from_string(json)?)).collect()
    }

    fn counted(&mut self, document: Box<RawValue>) -> Result<Box<RawValue>, ParseError> {
        if let Some(limits) = &mut self.limits {
            limits.count_document(document.get())?;
        }
        Ok(document)
    }

    /// Adds an object, or the items of a list. `list` is the list that it stands in.
    fn add(&mut self, json: Box<RawValue>, list: &Document, depth: usize) -> Result<(), ParseError> {
        if !json.get().starts_with('{') {
            return Err(ParseError::NotAnObject);
        }
        let mut document: Document = parse(json.get())?;
        // Each item of a list may get a copy of them.
        if document.kind.len() + document.api_version.len() > 2 * MAX_NAME_BYTES {
            return Err(ParseError::OverlongKind);
        }
        // The API server leaves the kind out of the items of a typed list.
        if document.kind.is_empty() {
            document.kind = list.kind.strip_suffix("List").unwrap_or_default().into();
            document.api_version.clone_from(&list.api_version);
        }
        match document.items.take() {
            Some(_) if depth == MAX_LIST_DEPTH => Err(ParseError::TooDeep),
            Some(items) => {
                drop(json);
                if let Some(kind) = document.kind.strip_suffix("List").filter(|_| items.is_empty()) {
                    self.dump.listed.push((document.api_version.clone(), kind.into()));
                }
                for (index, item) in items.into_iter().enumerate() {
                    self.add(item, &document, depth + 1)
                        .map_err(|error| ParseError::InItem { position: index + 1, source: error.into() })?;
                }
                Ok(())
            }
            None if document.kind.is_empty() => Err(ParseError::NoKind),
            None => self.add_object(Object { api_version: document.api_version, kind: document.kind, json }),
        }
    }

    fn add_object(&mut self, object: Object) -> Result<(), ParseError> {
        if let Some(limits) = &mut self.limits {
            // A chart's definitions can be larger than any workload, and ask for no storage.
            if object.kind == "CustomResourceDefinition" {
                return Ok(());
            }
            limits.count_object(&object.kind, object.json.get())?;
        }
        self.dump.objects.push(object);
        Ok(())
    }
}
