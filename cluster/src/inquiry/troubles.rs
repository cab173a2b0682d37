//! Notes on what is wrong beside the question that was asked: stuck resizes, doubt, and pools that are not ready.

use std::collections::BTreeMap;

use headroom_ledger::view::{PoolFigures, StuckResize};
use headroom_ledger::{Cause, Pod, Sketch};

use super::verdicts::Group;
use super::wording::{RoundedSize, counted};

/// One mistake in a template can be in thousands of claims.
const RESIZES_NAMED: usize = 10;

/// The nodes of one group whose pools are looked at.
const UNREADY_NODES_NAMED: usize = 5;

/// A note for each of the first few by name, and one that counts the rest.
#[doc(hidden)]
pub fn stuck_resize_notes<'a>(resizes: impl Iterator<Item = &'a StuckResize>) -> Vec<String> {
    let mut resizes: Vec<&StuckResize> = resizes.collect();
    resizes.sort_unstable_by_key(|resize| &resize.claim);
    let mut notes: Vec<String> = resizes.iter().take(RESIZES_NAMED).map(|resize| describe(resize)).collect();
    if resizes.len() > RESIZES_NAMED {
        notes.push(format!("{} cannot grow either.", counted(resizes.len() - RESIZES_NAMED, "more claim")));
    }
    notes
}

/// What doubt is, how much of it these pools have, and when it ends. `None` if they have none.
#[doc(hidden)]
pub fn doubt_note(pools: &[PoolFigures]) -> Option<String> {
    let in_doubt = || pools.iter().filter(|pool| pool.doubt > 0);
    let seconds = in_doubt().filter_map(|pool| pool.doubt_ends_in_seconds).max()?;
    let size = RoundedSize::Down(in_doubt().fold(0, |sum, pool| pool.doubt.saturating_add(sum)));
    Some(format!(
        "{size} in {} is in doubt: it may be free, and is withheld until the reports catch up. That ends within {seconds}s, unless more volumes come or go.",
        counted(in_doubt().count(), "pool")
    ))
}

fn describe(resize: &StuckResize) -> String {
    let (size, requested) = (RoundedSize::Down(resize.size), RoundedSize::Up(resize.requested));
    let cause_and_remedy = match &resize.pool {
        Some(pool) => format!("pool {pool} lacks the space. Add space there, or lower the claim's request."),
        None => "its driver has refused that size. Read the claim's events, and ask for another size.".into(),
    };
    format!("Claim {} cannot grow from {size} to {requested}: {cause_and_remedy}", resize.claim)
}

/// Why the pools of the nodes that were refused as `pool-not-ready` are so, where their driver says.
pub(super) fn unready_pool_notes(sketch: &mut Sketch, pod: &Pod, groups: &[Group]) -> Vec<String> {
    let mut by_pool = BTreeMap::new();
    for group in groups.iter().filter(|group| group.cause == Some(Cause::PoolNotReady)) {
        for report in group.nodes.iter().take(UNREADY_NODES_NAMED) {
            for pool in sketch.unready_pools(pod, &report.node) {
                let Some(problem) = &pool.problem else { continue };
                let problem = problem.trim_end_matches('.');
                let note = format!("Pool {} on {} is not ready: {problem}.", pool.name, report.node);
                by_pool.entry(pool.name).or_insert(note);
            }
        }
    }
    by_pool.into_values().collect()
}
