//! A plan's answer in a few sentences: first what was skipped, then what fails, then what does not.

use std::collections::BTreeSet;

use super::whole::{Growth, Loss, Placement, WholePlan};
use crate::inquiry::skipped::Skipped;
use crate::inquiry::wording::{RoundedSize, counted, some_of};

/// Which answer is put into words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Storage,
    Whole,
}

/// How many of some pods, claims or volumes succeed.
struct Tally {
    noun: &'static str,
    count: usize,
    passed: usize,
}

impl Tally {
    fn of<T>(noun: &'static str, items: impl Iterator<Item = T>, passes: impl Fn(T) -> bool) -> Self {
        let results: Vec<bool> = items.map(passes).collect();
        Self { noun, count: results.len(), passed: results.iter().filter(|&&passed| passed).count() }
    }

    fn is_full(&self) -> bool {
        self.passed == self.count
    }

    /// `may_say_all` is false if something else in the plan fails or was skipped.
    fn words(&self, verb: &Verb, may_say_all: bool) -> String {
        let Self { noun, count, passed } = *self;
        match (passed, count) {
            (1, 1) => format!("The {noun} {}", verb.singular),
            (0, 1) => format!("The {noun} {}", verb.negative),
            _ if self.is_full() && may_say_all => format!("All {count} {noun}s {}", verb.plural),
            _ if self.is_full() => format!("The {count} {noun}s {}", verb.plural),
            (0, _) => format!("None of {count} {noun}s {}", verb.singular),
            (1, _) => format!("Only 1 of {count} {noun}s {}", verb.singular),
            _ => format!("Only {passed} of {count} {noun}s {}", verb.plural),
        }
    }
}

struct Verb {
    singular: &'static str,
    plural: &'static str,
    negative: &'static str,
}

const FIT: Verb = Verb { singular: "fits", plural: "fit", negative: "does not fit" };
const GROW: Verb = Verb { singular: "can grow", plural: "can grow", negative: "cannot grow" };
const RESIZE: Verb =
    Verb { singular: "can be resized", plural: "can be resized", negative: "cannot be resized" };
const SCHEDULE: Verb =
    Verb { singular: "can be scheduled", plural: "can be scheduled", negative: "cannot be scheduled" };
const MAKE: Verb = Verb { singular: "can be made", plural: "can be made", negative: "cannot be made" };
const REBUILD: Verb =
    Verb { singular: "can be rebuilt", plural: "can be rebuilt", negative: "cannot be rebuilt" };

/// One sentence of the answer.
struct Part {
    tally: Tally,
    verb: Verb,
    /// What follows the verb.
    ending: String,
}

pub(super) fn headline(plan: &WholePlan, scope: Scope) -> String {
    let pods = || plan.workloads.iter().flat_map(|workload| &workload.pods);
    let mut parts = vec![
        placements(plan, scope, "pod", SCHEDULE, pods().collect()),
        growths(&plan.growths, scope),
        placements(plan, scope, "claim", MAKE, plan.claims.iter().collect()),
    ];
    parts.retain(|part| part.tally.count > 0);
    parts.sort_by_key(|part| part.tally.is_full());
    let may_say_all = plan.skipped.is_empty() && parts.iter().all(|part| part.tally.is_full());

    let mut sentences = Vec::from_iter(skipped(&plan.skipped));
    sentences.extend(plan.losses.as_deref().map(|losses| lost(losses, &plan.without)));
    let is_qualified = !plan.skipped.is_empty() && plan.losses.is_none();
    for (index, Part { tally, verb, ending }) in parts.iter().enumerate() {
        let mut words = tally.words(verb, may_say_all);
        if is_qualified && index == 0 {
            words = format!("Apart from that, {}", words.to_lowercase());
        }
        sentences.push(format!("{words}{ending}."));
    }
    if parts.is_empty() && plan.losses.is_none() {
        let nothing =
            if is_qualified { "There is nothing else to place." } else { "There is no pod to place." };
        sentences.push(nothing.into());
    }
    if scope == Scope::Whole && plan.schedulable.is_none() {
        sentences.push("Only storage was judged.".into());
    }
    sentences.join(" ")
}

/// `whole_verb` is for when something other than storage stops some of them.
fn placements(
    plan: &WholePlan,
    scope: Scope,
    noun: &'static str,
    whole_verb: Verb,
    items: Vec<&Placement>,
) -> Part {
    let room = Tally::of(noun, items.iter(), |item| item.storage.fits);
    let whole = Tally::of(noun, items.iter(), |item| item.succeeds());
    let is_loss = plan.losses.is_some();
    let mut ending = String::new();
    if !is_loss && !plan.without.is_empty() {
        ending = format!(" without {}", some_of(&plan.without));
    }
    if scope == Scope::Storage || whole.passed == room.passed {
        let verb = if is_loss && scope == Scope::Whole { REBUILD } else { FIT };
        return Part { tally: room, verb, ending };
    }
    let with_room = if room.count == 1 { "it".into() } else { room.passed.to_string() };
    ending += &format!(", though storage has room for {with_room}");
    Part { tally: whole, verb: if is_loss { REBUILD } else { whole_verb }, ending }
}

fn growths(growths: &[Growth], scope: Scope) -> Part {
    let counted = || growths.iter().filter(|growth| scope == Scope::Whole || growth.to > growth.from);
    let tally =
        Tally::of(
            "volume",
            counted(),
            |growth| if scope == Scope::Whole { growth.succeeds() } else { growth.fits },
        );
    let pools = growths.iter().flat_map(|growth| &growth.pools);
    let short: BTreeSet<&str> = pools.filter(|pool| pool.short_by > 0).map(|pool| &*pool.node).collect();
    let ending = match Vec::from_iter(short).as_slice() {
        [] => String::new(),
        [node] => format!(": {node} is short of space"),
        nodes => format!(": {} are short of space", some_of(nodes)),
    };
    let verb = if counted().all(|growth| growth.to > growth.from) { GROW } else { RESIZE };
    Part { tally, verb, ending }
}

fn skipped(skipped: &[Skipped]) -> Option<String> {
    let names: Vec<String> = skipped.iter().map(Skipped::to_string).collect();
    match names.as_slice() {
        [] => None,
        [only] => Some(format!("{only} was not judged, and may ask for storage.")),
        [first, second] => Some(format!("{first} and {second} were not judged, and may ask for storage.")),
        _ => Some(format!("{} were not judged, and may ask for storage.", some_of(&names))),
    }
}

fn lost(losses: &[Loss], without: &[String]) -> String {
    let (gone, weakened): (Vec<&Loss>, Vec<&Loss>) = losses.iter().partition(|loss| loss.copies_left == 0);
    let pods: BTreeSet<_> = gone.iter().flat_map(|loss| &loss.pods).collect();
    let size = RoundedSize::Down(gone.iter().fold(0, |sum, loss| loss.size.saturating_add(sum)));
    let volumes = format!("{size} in {}", counted(gone.len(), "volume"));
    let mut words = match pods.len() {
        _ if gone.is_empty() => "no claim loses its data".to_owned(),
        0 => format!("{volumes} is lost"),
        1 => format!("1 pod loses data, and {volumes} is lost"),
        count => format!("{count} pods lose data, and {volumes} is lost"),
    };
    if !weakened.is_empty() {
        words += &format!("; {} will be short of a replica", counted(weakened.len(), "volume"));
    }
    format!("Without {}, {words}.", some_of(without))
}
