//! What kube-scheduler sends.

use std::borrow::Cow;
use std::sync::Arc;

use headroom_cluster::census::Census;
use headroom_cluster::{PodObject, escape, lenient};
use headroom_ledger::scheduling::PodState;
use headroom_ledger::{NodeNames, Pod};
use serde_json::value::RawValue;

use super::bounded::AtMost;
use super::compact::compact_names;
use super::error::DecodeError;
use super::scan::Scanner;
use crate::limits;

/// The body of a filter or prioritize request.
#[derive(Debug, Default)]
pub struct ExtenderArgs<'a> {
    /// The pod to place; `None` if the key is absent or null.
    pub pod: Option<Pod>,
    pub(crate) pod_state: PodState,
    /// The candidates, from `NodeNames` or else from `Nodes`, in the order offered.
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

pub(super) fn pod(scanner: &mut Scanner<'_>) -> Result<(Option<Pod>, PodState), DecodeError> {
    let json = scanner.value::<&RawValue>()?.get();
    if json.len() > limits::POD_BYTES {
        return Err(DecodeError::PodTooLarge);
    }
    if json.len() > limits::MAPS_IN_POD && Census::of(json).maps > limits::MAPS_IN_POD {
        return Err(DecodeError::TooManyMapsInPod);
    }
    let Some(pod) = Scanner::new(json.as_bytes()).value::<Option<PodObject>>()? else {
        return Ok((None, PodState::default()));
    };
    match pod.overlong_name() {
        Some(field) => Err(DecodeError::OverlongName { field }),
        None => Ok((Some(pod.to_pod()), pod.state())),
    }
}

impl<'a> ExtenderArgs<'a> {
    /// Reads a body. The error is one line that names the field.
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        Self::decode(body).map_err(|error| error.to_string())
    }

    pub(crate) fn decode(body: &'a [u8]) -> Result<Self, DecodeError> {
        let (mut args, mut whole_nodes) = (Self::default(), Vec::new());
        Scanner::new(body).members(|scanner, key| {
            match key {
                "pod" => (args.pod, args.pod_state) = pod(scanner)?,
                "dryrun" => args.dry_run = scanner.value::<Option<bool>>()?.unwrap_or_default(),
                "nodenames" => args.read_names(scanner)?,
                "nodes" => whole_nodes = read_node_list(scanner)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        if args.nodes.is_empty() && !whole_nodes.is_empty() {
            let mut names = NodeNames::default();
            for node in &whole_nodes {
                let node: NodeObject = serde_json::from_str(node.get()).map_err(DecodeError::Node)?;
                add_name(&mut names, &node.metadata.name)?;
            }
            args.nodes = Arc::new(names);
            args.names_are_json = false;
            args.whole_nodes = Some(whole_nodes);
        }
        Ok(args)
    }

    fn read_names(&mut self, scanner: &mut Scanner<'a>) -> Result<(), DecodeError> {
        let mut names = NodeNames::default();
        if let Some(compact) = compact_names(scanner.rest()) {
            names = compact;
            scanner.advance(names.text().len() + "[]".len());
            self.names_are_json = matches!(escape::json(names.text()), Cow::Borrowed(_));
        } else {
            scanner.items(|scanner| add_name(&mut names, &scanner.value::<String>()?))?;
            self.names_are_json = false;
        }
        self.nodes = Arc::new(names);
        Ok(())
    }
}

pub(super) fn add_name(names: &mut NodeNames, name: &str) -> Result<(), DecodeError> {
    if names.len() == limits::NODES {
        return Err(DecodeError::TooManyNames);
    }
    if names.text().len() + name.len() > limits::NAME_BYTES {
        return Err(DecodeError::OverlongNames);
    }
    names.push(name);
    Ok(())
}

fn read_node_list<'a>(scanner: &mut Scanner<'a>) -> Result<Vec<&'a RawValue>, DecodeError> {
    let mut items = Vec::new();

    scanner.members(|scanner, key| {
        if key == "items" {
            items = scanner.value::<AtMost<_, { limits::NODES }>>()?.0;
        }
        Ok(key == "items")
    })?;
    Ok(items)
}
