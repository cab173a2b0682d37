//! Cutting a file into its objects, in little more memory than the file takes.

use std::ops::Range;

use serde::de::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Dump, Object};
use crate::lenient;
use crate::lenient::{JsonError, parse};
use crate::names::MAX_NAME_BYTES;
use crate::request_limits::{self, PastLimit, RequestLimits};
use crate::text::{self, EncodingError};
use crate::yaml::{self, Allowance, ConversionError};

/// What the anchors and aliases of a file may repeat, beyond the file's own size.
const MAX_REPEATED_BYTES: usize = 64 << 20;

/// Lists within lists, as `kubectl get` writes for several kinds.
const MAX_LIST_DEPTH: usize = 4;

/// The text gives back its memory in steps of this size.
const SHRINK_STEP: usize = 1 << 20;

/// Why a file does not hold Kubernetes objects. Positions count from 1.
#[derive(Debug, thiserror::Error)]
pub(super) enum ParseError {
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
        items = "items": Option<Vec<Span>>,
    }
}

/// The addresses of a value within the text that is being read. Parse that very text, and never a copy.
#[derive(Debug)]
struct Span(Range<usize>);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Range { start, end } = <&RawValue>::deserialize(deserializer)?.get().as_bytes().as_ptr_range();
        Ok(Self(start.addr()..end.addr()))
    }
}

impl Span {
    fn within(&self, text: &str) -> Range<usize> {
        self.0.start - text.as_ptr().addr()..self.0.end - text.as_ptr().addr()
    }
}

/// An object that is still a part of the text.
struct Found {
    api_version: String,
    kind: String,
    json: Range<usize>,
}

/// A dump in the making.
#[derive(Default)]
pub(super) struct Reader {
    /// In the order of the text.
    found: Vec<Found>,
    listed: Vec<(String, String)>,
    /// `None` for a file.
    limits: Option<RequestLimits>,
}

impl Reader {
    pub fn within(limits: RequestLimits) -> Self {
        Self { limits: Some(limits), ..Self::default() }
    }

    pub fn read(mut self, bytes: Vec<u8>) -> Result<Dump, ParseError> {
        let (mut text, documents) = self.documents(text::into_unpasted(bytes)?)?;
        if documents.is_empty() {
            return Err(ParseError::Empty);
        }
        for (index, json) in documents.into_iter().enumerate() {
            self.add(&text, json, &Document::default(), 0)
                .map_err(|error| ParseError::InDocument { position: index + 1, source: error.into() })?;
        }
        // From the end, so that the text can shrink as the objects grow.
        self.found.reverse();
        let cut_off = |Found { api_version, kind, json }| {
            let object =
                Object { api_version, kind, json: RawValue::from_string(unindented(&text[json.clone()]))? };
            text.truncate(json.start);
            text.shrink_to(json.start.next_multiple_of(SHRINK_STEP));
            Ok(object)
        };
        let mut objects = self.found.into_iter().map(cut_off).collect::<Result<Vec<_>, ParseError>>()?;
        objects.reverse();
        Ok(Dump { objects, listed: self.listed })
    }

    /// The text as JSON, and where each document is in that.
    fn documents(&mut self, text: String) -> Result<(String, Vec<Range<usize>>), ParseError> {
        if !text.trim_start().starts_with('{') {
            return self.yaml_documents(&text);
        }
        let mut documents = Vec::new();
        for span in serde_json::Deserializer::from_str(&text).into_iter::<Span>() {
            match span {
                Ok(span) => {
                    self.count_document(&text[span.within(&text)])?;
                    documents.push(span.within(&text));
                }
                // JSON with comments or trailing commas is often still YAML.
                Err(not_json) => {
                    return self.yaml_documents(&text).map_err(|error| match error {
                        ParseError::Yaml(error) if error.is_of_syntax() => not_json.into(),
                        error => error,
                    });
                }
            }
        }
        Ok((text, documents))
    }

    fn yaml_documents(&mut self, text: &str) -> Result<(String, Vec<Range<usize>>), ParseError> {
        let allowance = match self.limits {
            Some(_) => request_limits::YAML_ALLOWANCE,
            None => Allowance { repeated_bytes: text.len() + MAX_REPEATED_BYTES, values: usize::MAX },
        };
        let (mut json, mut documents) = (String::new(), Vec::new());
        for document in yaml::to_json(text, allowance)? {
            self.count_document(&document)?;
            documents.push(json.len()..json.len() + document.len());
            json += &document;
        }
        Ok((json, documents))
    }

    fn count_document(&mut self, json: &str) -> Result<(), PastLimit> {
        self.limits.as_mut().map_or(Ok(()), |limits| limits.count_document(json))
    }

    /// Adds an object, or the items of a list. `list` is the list that it stands in.
    fn add(
        &mut self,
        text: &str,
        json: Range<usize>,
        list: &Document,
        depth: usize,
    ) -> Result<(), ParseError> {
        if !text[json.clone()].starts_with('{') {
            return Err(ParseError::NotAnObject);
        }
        let mut document: Document = parse(&text[json.clone()])?;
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
                if let Some(kind) = document.kind.strip_suffix("List").filter(|_| items.is_empty()) {
                    self.listed.push((document.api_version.clone(), kind.into()));
                }
                for (index, item) in items.into_iter().enumerate() {
                    self.add(text, item.within(text), &document, depth + 1)
                        .map_err(|error| ParseError::InItem { position: index + 1, source: error.into() })?;
                }
                Ok(())
            }
            None if document.kind.is_empty() => Err(ParseError::NoKind),
            None => {
                self.add_object(text, Found { api_version: document.api_version, kind: document.kind, json })
            }
        }
    }

    fn add_object(&mut self, text: &str, object: Found) -> Result<(), ParseError> {
        if let Some(limits) = &mut self.limits {
            // A chart's definitions can be larger than any workload, and ask for no storage.
            if object.kind == "CustomResourceDefinition" {
                return Ok(());
            }
            limits.count_object(&object.kind, &text[object.json.clone()])?;
        }
        self.found.push(object);
        Ok(())
    }
}

/// The indentation of `kubectl get -o json` is over half of its bytes. No JSON string has a line break in it.
fn unindented(json: &str) -> String {
    json.lines().map(str::trim_ascii).collect()
}
