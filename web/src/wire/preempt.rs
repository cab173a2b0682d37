//! The preempt verb: candidates with their victims in, the same without some candidates out.

use headroom_cluster::lenient;
use headroom_ledger::scheduling::PodState;
use headroom_ledger::{NodeNames, Pod};

use super::bounded::{AtMost, Uid};
use super::error::DecodeError;
use super::extender::{add_name, pod};
use super::reply::{close, write_string};
use super::scan::Scanner;
use crate::limits;

lenient! {
    struct Victims {
        pods = "Pods": Option<AtMost<Victim, { limits::VICTIMS }>>,
        violations = "NumPDBViolations": i64,
    }
    struct Victim { uid = "UID": Uid, metadata = "metadata": Metadata }
    struct Metadata { uid = "uid": Uid }
}

/// The body of a preempt request.
#[derive(Debug, Default)]
pub struct PreemptArgs {
    /// The pod that would take the victims' place; `None` if the key is absent or null.
    pub pod: Option<Pod>,
    pub(crate) pod_state: PodState,
    /// The candidates, in the order offered.
    pub nodes: NodeNames,
    /// For each node, its victims as the reply has them.
    victims: Vec<Box<[u8]>>,
    victim_count: usize,
}

impl PreemptArgs {
    /// Reads a body with whole victims or only their UIDs. The error is one line that names the field.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        Self::decode(body).map_err(|error| error.to_string())
    }

    pub(crate) fn decode(body: &[u8]) -> Result<Self, DecodeError> {
        let mut args = Self::default();
        Scanner::new(body).members(|scanner, key| {
            match key {
                "pod" => (args.pod, args.pod_state) = pod(scanner)?,
                "nodenametovictims" | "nodenametometavictims" => {
                    scanner.entries(|scanner, node| {
                        args.add(node, scanner.value::<Option<_>>()?.unwrap_or_default())
                    })?;
                }
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(args)
    }

    fn add(&mut self, node: &str, Victims { pods, violations }: Victims) -> Result<(), DecodeError> {
        let pods = pods.map(|pods| pods.0).unwrap_or_default();
        self.victim_count += pods.len();
        if self.victim_count > limits::VICTIMS || self.nodes.len() == limits::NODES {
            return Err(DecodeError::TooManyCandidates);
        }
        let mut out = br#"{"Pods":["#.to_vec();
        for pod in &pods {
            out.extend_from_slice(br#"{"UID":"#);
            write_string(&mut out, if pod.uid.0.is_empty() { &pod.metadata.uid.0 } else { &pod.uid.0 });
            out.extend_from_slice(b"},");
        }
        close(&mut out, b']');
        out.extend_from_slice(format!(r#","NumPDBViolations":{violations}}}"#).as_bytes());
        add_name(&mut self.nodes, node)?;
        self.victims.push(out.into());
        Ok(())
    }
}

/// The candidates for which `keep` is true, by position, each with its victims unchanged.
pub fn preempt_reply(args: &PreemptArgs, keep: impl Fn(usize) -> bool) -> Vec<u8> {
    let mut out = br#"{"NodeNameToMetaVictims":{"#.to_vec();
    for (index, victims) in args.victims.iter().enumerate().filter(|(index, _)| keep(*index)) {
        write_string(&mut out, args.nodes.get(index));
        out.push(b':');
        out.extend_from_slice(victims);
        out.push(b',');
    }
    close(&mut out, b'}');
    out.push(b'}');
    out
}
