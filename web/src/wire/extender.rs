//! What kube-scheduler sends.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use headroom_cluster::{PodObject, lenient};
use headroom_ledger::{NodeNames, Pod};
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::scan::Scanner;
use crate::limits;

/// The body of a filter or prioritize request.
#[derive(Debug, Default)]
pub struct ExtenderArgs<'a> {
    pub pod: Option<Pod>,
    pub nodes: Arc<NodeNames>,
    /// Deckhouse's scheduler sets it while it simulates, and nothing may be held then.
    pub dry_run: bool,
    /// Whether the names stand in their text as a compact JSON array with no escapes, and so can be copied.
    pub(super) names_are_json: bool,
    /// The Node objects, if the nodes came in that form.
    pub(super) whole_nodes: Option<Vec<&'a RawValue>>,
}

lenient! {
    struct NodeObject { metadata = "metadata": Metadata }
    struct Metadata { name = "name": String }
}

/// An array that is refused as soon as it has more than `MAX` items.
#[derive(Debug)]
pub(super) struct AtMost<T, const MAX: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for AtMost<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T, const MAX: usize>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for Items<T, MAX> {
            type Value = AtMost<T, MAX>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an array")
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok(AtMost(Vec::new()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                let mut all = Vec::new();
                while let Some(item) = items.next_element()? {
                    if all.len() == MAX {
                        return Err(A::Error::custom(format_args!("too many entries: the limit is {MAX}")));
                    }
                    all.push(item);
                }
                Ok(AtMost(all))
            }
        }
        deserializer.deserialize_any(Items(PhantomData))
    }
}

pub(super) fn pod(scanner: &mut Scanner<'_>) -> Result<Option<Pod>, String> {
    let json = scanner.value::<&RawValue>()?.get();
    if json.len() > limits::POD_BYTES {
        return Err(format!("too large: the limit is {} MiB", limits::POD_BYTES >> 20));
    }
    let Some(pod) = Scanner::new(json.as_bytes()).value::<Option<PodObject>>()? else { return Ok(None) };
    match pod.overlong_name() {
        Some(field) => Err(format!("{field}: it is longer than any name can be")),
        None => Ok(Some(pod.to_pod())),
    }
}

impl<'a> ExtenderArgs<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let (mut args, mut whole_nodes) = (Self::default(), Vec::new());
        Scanner::new(body).members(|scanner, key| {
            match key {
                "pod" => args.pod = pod(scanner)?,
                "dryrun" => args.dry_run = scanner.value::<Option<bool>>()?.unwrap_or_default(),
                "nodenames" => args.read_names(scanner)?,
                "nodes" => whole_nodes = read_node_list(scanner)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        if args.nodes.is_empty() && !whole_nodes.is_empty() {
            let name = |node: &&RawValue| {
                serde_json::from_str(node.get()).map(|node: NodeObject| node.metadata.name)
            };
            let names: Result<NodeNames, _> = whole_nodes.iter().map(name).collect();
            args.nodes = Arc::new(names.map_err(|error| format!("Nodes: items: {error}"))?);
            (args.names_are_json, args.whole_nodes) = (false, Some(whole_nodes));
        }
        Ok(args)
    }

    fn read_names(&mut self, scanner: &mut Scanner<'a>) -> Result<(), String> {
        let compact = compact_names(scanner.rest());
        self.names_are_json = compact.is_some();
        self.nodes = Arc::new(match compact {
            Some(names) => {
                scanner.advance(names.text().len() + "[]".len());
                names
            }
            None => scanner.value::<AtMost<String, { limits::NODES }>>()?.0.into_iter().collect(),
        });
        Ok(())
    }
}

fn read_node_list<'a>(scanner: &mut Scanner<'a>) -> Result<Vec<&'a RawValue>, String> {
    let mut items = Vec::new();

    scanner.members(|scanner, key| {
        if key == "items" {
            items = scanner.value::<AtMost<_, { limits::NODES }>>()?.0;
        }
        Ok(key == "items")
    })?;
    Ok(items)
}

/// Reads `["a","b"]` as Go writes it, at the speed of a copy. Anything else is left to serde.
fn compact_names(json: &[u8]) -> Option<NodeNames> {
    let inner = json.strip_prefix(b"[")?;
    let inner = &inner[..memchr::memchr(b']', inner)?];
    // Folds rather than `all` and `filter`, which would not be vectorised.
    let (mut quotes, mut unusual) = (0, false);
    for chunk in inner.chunks(128) {
        quotes += usize::from(chunk.iter().fold(0_u8, |count, &byte| count + u8::from(byte == b'"')));
        unusual |= chunk.iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == b'\\'));
    }
    if unusual || quotes / 2 > limits::NODES {
        return None;
    }
    let (mut spans, mut start) = (Vec::with_capacity(quotes / 2), 0);
    while start <= inner.len() {
        let end = next_comma(inner, start);
        if end < start + 2 || inner[start] != b'"' || inner[end - 1] != b'"' {
            return None;
        }
        spans.push((start as u32 + 1, end as u32 - 1));
        start = end + 1;
    }
    let text = str::from_utf8(inner).ok().filter(|_| quotes == 2 * spans.len())?;
    Some(NodeNames::within(text.to_owned(), spans))
}

/// The position of the first comma from `start` on, or the length. Names are too short to repay a call to
/// `memchr` each, so this tests eight bytes at a time in place.
#[inline]
fn next_comma(text: &[u8], mut start: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(bytes) = text[start..].first_chunk() {
        let zero_at_commas = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(b','));
        let found = zero_at_commas.wrapping_sub(ONES) & !zero_at_commas & (ONES << 7);
        if found != 0 {
            return start + found.trailing_zeros() as usize / 8;
        }
        start += 8;
    }
    text[start..].iter().position(|&byte| byte == b',').map_or(text.len(), |offset| start + offset)
}
