//! What kube-scheduler is answered, written straight to bytes.

use actix_web::web::Bytes;
use headroom_cluster::escape;
use headroom_ledger::Verdicts;
use serde_json::Value;

use super::extender::ExtenderArgs;
use super::spliced::{PartNumber, Spliced};
use crate::content::Content;

pub(super) fn write_string(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(escape::json(&Value::from(text).to_string()).as_bytes());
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
    spliced_filter_reply(args, verdicts, Bytes::copy_from_slice).into_vec()
}

/// As [`filter_reply`], with whole Nodes left in the `body` that `args` were read from.
pub(crate) fn filter_content(args: &ExtenderArgs<'_>, verdicts: &Verdicts, body: &Bytes) -> Content {
    let keeps_body = args.whole_nodes.is_some() && verdicts.passed() > 0;
    let reply = spliced_filter_reply(args, verdicts, |node| body.slice_ref(node));
    reply.into_content(if keeps_body { body.len() } else { 0 })
}

fn spliced_filter_reply(
    args: &ExtenderArgs<'_>,
    verdicts: &Verdicts,
    keep: impl Fn(&[u8]) -> Bytes,
) -> Spliced {
    let mut reply = Spliced::default();
    let out = &mut reply.text;
    out.reserve(args.nodes.text().len() + 4 * args.nodes.len() + 100);

    out.extend_from_slice(br#"{"nodenames":["#);
    // The names between two refused nodes are written in one piece.
    let mut run_start = 0;
    let refused = verdicts.iter().enumerate().filter(|(_, reason)| reason.is_some()).map(|(index, _)| index);
    for run_end in refused.chain([args.nodes.len()]) {
        if run_start < run_end {
            args.write_names(out, run_start, run_end - 1);
            out.push(b',');
        }
        run_start = run_end + 1;
    }
    close(out, b']');

    if let Some(nodes) = &args.whole_nodes {
        reply.text.extend_from_slice(br#","nodes":{"items":["#);
        for (node, _) in nodes.iter().zip(verdicts.iter()).filter(|(_, reason)| reason.is_none()) {
            let node = reply.add_part(keep(node.get().as_bytes()));
            reply.splice(node);
            reply.text.push(b',');
        }
        close(&mut reply.text, b']');
        reply.text.push(b'}');
    }
    write_failures(&mut reply, args, verdicts, br#","failedNodes":{"#, false);
    write_failures(&mut reply, args, verdicts, br#","failedAndUnresolvableNodes":{"#, true);
    reply.text.push(b'}');
    reply
}

/// Writes the map of the nodes whose refusal is `unresolvable`, or of the others, unless it would be empty.
fn write_failures(
    reply: &mut Spliced,
    args: &ExtenderArgs<'_>,
    verdicts: &Verdicts,
    opening: &[u8],
    unresolvable: bool,
) {
    let mut add_value = |message: &str| {
        let mut value = vec![b':'];
        write_string(&mut value, message);
        reply.add_part(value.into())
    };
    let values: Vec<Option<PartNumber>> = (verdicts.reasons().iter())
        .map(|(reason, _)| {
            (reason.cause.is_unresolvable() == unresolvable).then(|| add_value(&reason.message))
        })
        .collect();
    if values.iter().all(Option::is_none) {
        return;
    }
    reply.text.extend_from_slice(opening);
    for (index, reason) in verdicts.iter().enumerate() {
        if let Some(value) = reason.and_then(|reason| values[reason]) {
            args.write_names(&mut reply.text, index, index);
            reply.splice(value);
            reply.text.push(b',');
        }
    }
    close(&mut reply.text, b'}');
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
