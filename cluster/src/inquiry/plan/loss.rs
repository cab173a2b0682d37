//! What is lost with some nodes, and the pods and claims that would have to be made again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use headroom_ledger::facts::{Change, Claim, Fact};
use headroom_ledger::{Id, Sketch};

use super::surroundings::Surroundings;
use super::whole::Loss;
use crate::inquiry::holdings::nodes_by_affinity;
use crate::inquiry::question::{NewClaim, Question, Workload};
use crate::inquiry::residents::{Resident, WorkloadName};
use crate::inquiry::skipped::Skipped;
use crate::inquiry::wording::counted;

/// Returns the volumes on the nodes, and the question whether their pods can start again elsewhere. The claims that
/// are to be made again are taken out of the sketch. `without` is sorted, and its nodes must still be there.
pub(super) fn survey(
    sketch: &mut Sketch,
    surroundings: &mut Surroundings<'_>,
    without: &[String],
) -> (Vec<Loss>, Question) {
    let is_gone = |node: &str| without.binary_search_by(|gone| gone.as_str().cmp(node)).is_ok();
    let residents = surroundings.residents();
    let users = users_by_claim(&residents);
    let (mut losses, mut question, mut touched) = (Vec::new(), Question::default(), HashSet::new());
    for name in surroundings.claim_names() {
        let Some(claim) = sketch.claim(&name).filter(|claim| !claim.deleting).cloned() else { continue };
        let users = users.get(&*name).map_or(&[][..], Vec::as_slice);
        let Some(volume) = claim.bound_to.as_ref().map(ToString::to_string) else {
            // It has no data yet, but can never be bound where it is pinned.
            if claim.selected_node.as_deref().is_some_and(is_gone) {
                touched.insert(name);
                make_again(claim, sketch, surroundings, &mut question);
            }
            continue;
        };
        let mut nodes = sketch.nodes_with_data(Id::of(&volume));
        let is_traced = !nodes.is_empty();
        if !is_traced {
            nodes = nodes_by_affinity(surroundings.cluster(), &volume);
        }
        let (gone, left): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| is_gone(node));
        // An affinity says where a volume can be used. One that other nodes can use is not on these.
        if gone.is_empty() || (!is_traced && !left.is_empty()) {
            continue;
        }
        let pods = users.iter().map(|user| user.pod.name.clone()).collect();
        losses.push(Loss {
            claim: name.clone(),
            size: claim.request,
            nodes: gone,
            copies_left: left.len(),
            pods,
        });
        // A DaemonSet's pod goes with its node.
        if users.is_empty() || users.iter().any(|user| user.workload.kind != "DaemonSet") {
            if left.is_empty() {
                touched.insert(name);
                make_again(claim, sketch, surroundings, &mut question);
            } else if users.iter().any(|user| user.node.as_deref().is_some_and(is_gone)) {
                touched.insert(name);
            }
        }
    }

    let (mut workloads, mut others) = (BTreeMap::<&WorkloadName, Vec<_>>::new(), 0);
    for resident in residents.iter().filter(|it| !it.has_ended && it.workload.kind != "DaemonSet") {
        if resident.pod.claims.iter().any(|claim| touched.contains(&claim.name)) {
            workloads.entry(&resident.workload).or_default().push(resident.pod.clone());
        } else if resident.node.as_deref().is_some_and(is_gone) {
            others += 1;
        }
    }
    for (WorkloadName { kind, name }, pods) in workloads {
        question.workloads.push(Workload { kind: kind.clone(), name: name.clone(), pods, manifest: None });
    }
    if others > 0 {
        let others = counted(others, "other pod");
        question.notes.push(format!(
            "Not counted: the CPU and memory that {others} with no data to lose will need elsewhere."
        ));
    }
    if losses.iter().any(|loss| loss.copies_left > 0) {
        question.notes.push(
            "Not counted: the space for the replicas that a replicated volume's driver will make anew."
                .into(),
        );
    }
    (losses, question)
}

fn users_by_claim<'a>(residents: &'a [Resident<'a>]) -> HashMap<&'a str, Vec<&'a Resident<'a>>> {
    let mut users: HashMap<&str, Vec<_>> = HashMap::new();
    for resident in residents.iter().filter(|resident| !resident.has_ended) {
        for claim in resident.pod.claims.iter().filter(|claim| !claim.hint) {
            users.entry(&claim.name).or_default().push(resident);
        }
    }
    users
}

/// Replaces the claim by an empty one of the same class and size.
fn make_again(
    claim: Claim,
    sketch: &mut Sketch,
    surroundings: &mut Surroundings<'_>,
    question: &mut Question,
) {
    let name: Arc<str> = claim.name.clone();
    if claim.class.as_deref().is_none_or(|class| sketch.class(class).is_none()) {
        question.notes.push(format!("Claim {name} has no StorageClass that could make its volume again."));
        return question.skipped.push(Skipped::claim(&name));
    }
    sketch.suppose(Change { id: Id::of(&name), version: 0, fact: Fact::Claim(None) });
    surroundings.unbind_claim(&name);
    let own_volume = Id::joined(&["again-", &name]);
    question.claims.push(NewClaim {
        claim: Claim { own_volume, bound_to: None, selected_node: None, source: None, ..claim },
        details: None,
        wants_default: false,
        in_manifests: true,
        json: None,
    });
}
