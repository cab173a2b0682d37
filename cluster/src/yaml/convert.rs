//! Writing the parser's events as JSON.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{self, Event, Marker, Parser, ScalarStyle, StrInput};

use super::error::{ConversionError, Fault};
use super::scalar;

/// Within the 128 levels that serde_json reads, and the stack.
const MAX_DEPTH: usize = 100;

/// What keeping an anchor or merging an entry costs beyond its text, roughly.
const ENTRY_BYTES: usize = 64;

/// What a conversion may still use up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance {
    /// For the copies that anchors and aliases make, which could turn a small file into gigabytes.
    pub repeated_bytes: usize,
    /// For the values that are written out.
    pub values: usize,
}

/// The JSON of each value of a map, by the JSON of its key.
type Entries = BTreeMap<String, String>;

pub(super) struct Converter<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Where the last event began.
    place: Marker,
    /// The JSON of each anchor, by the parser's number for it.
    anchors: HashMap<usize, String>,
    allowance: Allowance,
}

impl<'a> Converter<'a> {
    pub fn new(text: &'a str, allowance: Allowance) -> Self {
        let parser =
            Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
        Self { parser, place: Marker::default(), anchors: HashMap::new(), allowance }
    }

    /// The documents that are not empty, and what is left of the allowance.
    pub fn documents(mut self) -> Result<(Vec<String>, Allowance), ConversionError> {
        match self.read_documents() {
            Ok(documents) => Ok((documents, self.allowance)),
            Err(fault) => {
                Err(ConversionError { fault, line: self.place.line(), column: self.place.col() + 1 })
            }
        }
    }

    fn read_documents(&mut self) -> Result<Vec<String>, Fault> {
        let mut documents = Vec::new();
        loop {
            match self.next_event()? {
                Event::StreamEnd => return Ok(documents),
                event if event.is_node() => {
                    self.count_value()?;
                    documents.push(self.value(event, 0)?);
                }
                _ => {}
            }
            documents.pop_if(|json| json == "null");
        }
    }

    fn next_event(&mut self) -> Result<Event<'a>, Fault> {
        match self.parser.next_event().ok_or(Fault::NoValue)? {
            Ok((event, span)) => {
                self.place = span.start;
                Ok(event)
            }
            Err(error) => {
                self.place = *error.marker();
                Err(Fault::Syntax(error.into()))
            }
        }
    }

    /// The JSON of the value that begins with `event`.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<String, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::TooDeep(MAX_DEPTH));
        }
        let anchor = event.anchor_id();
        let json = match event {
            Event::Scalar(text, style, _, tag) => scalar::to_json(&text, style, tag.as_deref()),
            Event::SequenceStart(..) => self.list(depth)?,
            Event::MappingStart(..) => self.map(depth)?,
            Event::Alias(anchor) => {
                let json = self.anchors.get(&anchor).ok_or(Fault::CircularAlias)?.clone();
                self.count_repeated(json.len())?;
                json
            }
            _ => return Err(Fault::NoValue),
        };
        if let Some(anchor) = anchor {
            self.count_repeated(json.len() + ENTRY_BYTES)?;
            self.anchors.insert(anchor, json.clone());
        }
        Ok(json)
    }

    fn list(&mut self, depth: usize) -> Result<String, Fault> {
        let mut json = String::from("[");
        loop {
            let event = self.next_event()?;
            if event == Event::SequenceEnd {
                return Ok(closed(json, ']'));
            }
            self.count_value()?;
            json += &self.value(event, depth + 1)?;
            json.push(',');
        }
    }

    /// Whatever comes later replaces an entry of the same key, be it written out or merged in.
    fn map(&mut self, depth: usize) -> Result<String, Fault> {
        let mut entries = Entries::new();
        loop {
            let event = self.next_event()?;
            if event == Event::MappingEnd {
                break;
            }
            self.count_value()?;
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, depth)?;
            let event = self.next_event()?;
            let is_plain = matches!(event, Event::Scalar(_, ScalarStyle::Plain, _, None));
            let value = self.value(event, depth + 1)?;
            if is_merge {
                self.merge(&value, &mut entries)?;
            } else {
                let boolean = if is_plain { scalar::as_boolean_field(&key, &value) } else { None };
                entries.insert(key, boolean.map_or(value, |it| it.to_string()));
            }
        }
        let mut json = String::from("{");
        for (key, value) in entries {
            json.extend([&key, ":", &value, ","]);
        }
        Ok(closed(json, '}'))
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, Fault> {
        let json = self.value(event, depth + 1)?;
        if json.starts_with('"') {
            Ok(json)
        } else if json.starts_with(['[', '{']) || json == "null" {
            Err(Fault::KeyNotScalar)
        } else {
            Ok(scalar::quoted(&json))
        }
    }

    /// Adds the entries of a map, or of a list of maps of which the first prevails.
    fn merge(&mut self, json: &str, entries: &mut Entries) -> Result<(), Fault> {
        // Taking them apart costs memory for each entry, and each is followed by a comma at most.
        self.count_repeated(json.matches(',').count() * ENTRY_BYTES)?;
        let maps: Vec<&RawValue> = if json.starts_with('[') {
            serde_json::from_str(json).map_err(Fault::NotMergeable)?
        } else {
            vec![serde_json::from_str(json).map_err(Fault::NotMergeable)?]
        };
        for map in maps.into_iter().rev().filter(|map| map.get() != "null") {
            let merged: BTreeMap<String, &RawValue> =
                serde_json::from_str(map.get()).map_err(Fault::NotMergeable)?;
            entries.extend(merged.iter().map(|(key, value)| (scalar::quoted(key), value.get().to_owned())));
        }
        Ok(())
    }

    fn count_value(&mut self) -> Result<(), Fault> {
        self.allowance.values = self.allowance.values.checked_sub(1).ok_or(Fault::TooManyValues)?;
        Ok(())
    }

    fn count_repeated(&mut self, bytes: usize) -> Result<(), Fault> {
        let left = self.allowance.repeated_bytes.checked_sub(bytes);
        self.allowance.repeated_bytes = left.ok_or(Fault::TooMuchRepeated)?;
        Ok(())
    }
}

/// Ends a list or a map whose items each end in a comma.
fn closed(mut json: String, bracket: char) -> String {
    if json.ends_with(',') {
        json.pop();
    }
    json.push(bracket);
    json
}
