//! What kube-scheduler is answered, written straight to bytes.

use headroom_ledger::Verdicts;
use serde_json::Value;

use super::extender::ExtenderArgs;

pub(super) fn write_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Ends a list whose items each end in a comma.
pub(super) fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

impl ExtenderArgs<'_> {
    /// Writes the names from `first` to `last` as JSON strings with commas between.
    #[inline(always)]
    fn write_names(&self, out: &mut Vec<u8>, first: usize, last: usize) {
        if !self.names_are_json {
            return self.encode_names(out, first, last);
        }
        let quoted = self.nodes.span(first).start - 1..self.nodes.span(last).end + 1;
        out.extend_from_slice(&self.nodes.text().as_bytes()[quoted]);
    }

    fn encode_names(&self, out: &mut Vec<u8>, first: usize, last: usize) {
        for index in first..=last {
            write_string(out, self.nodes.get(index));
            out.extend((index < last).then_some(b','));
        }
    }
}

/// The nodes that pass, in the form asked, and the reason for each that does not.
pub fn filter_reply(args: &ExtenderArgs<'_>, verdicts: &Verdicts) -> Vec<u8> {
    let reasons = verdicts.reasons();
    let reason_bytes: usize = reasons.iter().map(|(reason, nodes)| (reason.message.len() + 4) * nodes).sum();
    let node_bytes: usize = args.whole_nodes.iter().flatten().map(|node| node.get().len() + 1).sum();
    let mut out =
        Vec::with_capacity(args.nodes.text().len() + 3 * args.nodes.len() + reason_bytes + node_bytes + 100);

    out.extend_from_slice(br#"{"nodenames":["#);
    // The names between two refused nodes are written in one piece.
    let mut run_start = 0;
    let refused = verdicts.iter().enumerate().filter(|(_, reason)| reason.is_some()).map(|(index, _)| index);
    for run_end in refused.chain([args.nodes.len()]) {
        if run_start < run_end {
            args.write_names(&mut out, run_start, run_end - 1);
            out.push(b',');
        }
        run_start = run_end + 1;
    }
    close(&mut out, b']');

    if let Some(nodes) = &args.whole_nodes {
        out.extend_from_slice(br#","nodes":{"items":["#);
        for (node, _) in nodes.iter().zip(verdicts.iter()).filter(|(_, reason)| reason.is_none()) {
            out.extend_from_slice(node.get().as_bytes());
            out.push(b',');
        }
        close(&mut out, b']');
        out.push(b'}');
    }
    write_failures(&mut out, args, verdicts, br#","failedNodes":{"#, false);
    write_failures(&mut out, args, verdicts, br#","failedAndUnresolvableNodes":{"#, true);
    out.push(b'}');
    out
}

/// Writes the map of the nodes whose refusal is `unresolvable`, or of the others, unless it would be empty.
fn write_failures(
    out: &mut Vec<u8>,
    args: &ExtenderArgs<'_>,
    verdicts: &Verdicts,
    opening: &[u8],
    unresolvable: bool,
) {
    let value = |message: &str| format!(":{},", Value::from(message));
    let values: Vec<Option<String>> = (verdicts.reasons().iter())
        .map(|(reason, _)| (reason.cause.is_unresolvable() == unresolvable).then(|| value(&reason.message)))
        .collect();
    if values.iter().all(Option::is_none) {
        return;
    }
    out.extend_from_slice(opening);
    for (index, reason) in verdicts.iter().enumerate() {
        if let Some(value) = reason.and_then(|reason| values[reason].as_ref()) {
            args.write_names(out, index, index);
            out.extend_from_slice(value.as_bytes());
        }
    }
    close(out, b'}');
}

/// A score from 0 to 10 for each node.
pub fn prioritize_reply(args: &ExtenderArgs<'_>, scores: &[u8]) -> Vec<u8> {
    let mut out =
        Vec::with_capacity(args.nodes.text().len() + r#"{"host":"","score":10},"#.len() * scores.len() + 2);
    out.push(b'[');
    for (index, &score) in scores.iter().enumerate() {
        out.extend_from_slice(br#"{"host":"#);
        args.write_names(&mut out, index, index);
        if score < 10 {
            let mut tail = *br#","score":0},"#;
            tail[r#","score":"#.len()] += score;
            out.extend_from_slice(&tail);
        } else {
            out.extend_from_slice(br#","score":10},"#);
        }
    }
    close(&mut out, b']');
    out
}
