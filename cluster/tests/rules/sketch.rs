//! What-if questions.

use headroom_ledger::facts::Source;
use headroom_ledger::{Id, Outcome, Sketch};

use crate::objects::*;
use crate::world::{DRY_RUN, World, names};

fn sketch(world: &mut World, claims: &str) -> Sketch {
    let sources: Vec<_> = pod(claims).claims.iter().map(|claim| Source::Claim(Id::of(&claim.name))).collect();
    world.ledger.sketch(&sources, world.now)
}

fn busy_objects() -> Vec<serde_json::Value> {
    two_nodes([
        claim("pinned", "thick", 30).pinned("n1"),
        claim("landed", "thick", 20).pinned("n1"),
        pending(&volume_of("landed"), "vg1", 20),
        claim("offered", "thick", 45),
        claim("a", "thick", 40),
        claim("b", "thick", 20),
        claim("clone", "thick", 1)
            .spec(json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "old"}})),
        bound("old", "thick", 1),
        persistent_volume("old", LOCAL, 1, "n2"),
        attach_limit("n1", LOCAL, Some(3)),
    ])
}

fn busy() -> World {
    let mut world = World::new(busy_objects());
    world.filter("offered", "n2");
    world
}

#[test]
fn explain_agrees_with_filter_and_changes_nothing() {
    let (mut world, nodes) = (busy(), "n1 n2 unknown");
    let state = |world: &World| {
        (world.ledger.pool_views(0..99), world.ledger.hold_views(9).len(), world.ledger.revision())
    };
    for claims in ["a", "a b", "b clone", "offered", "pinned", "landed", "old", "absent"] {
        let before = state(&world);
        let mut sketch = sketch(&mut world, claims);
        let explanation = sketch.explain(&pod(claims), &names(nodes));
        assert_eq!(sketch.explain(&pod(claims), &names(nodes)), explanation);
        let outcome = world.outcome(&pod(claims), nodes, DRY_RUN);
        for (index, node) in explanation.nodes.iter().enumerate() {
            let reason = match &outcome {
                Outcome::Decided(verdicts) => verdicts.reason(index),
                Outcome::Failed(reason) => Some(reason),
                other => panic!("{other:?}"),
            };
            assert_eq!(node.reason.as_ref(), reason, "{claims} on {}", node.node);
            assert_eq!(node.score.is_some(), reason.is_none());
        }
        sketch.place(&pod(claims), &names(nodes));
        assert_eq!(state(&world), before);
    }
}

#[test]
fn explain_gives_the_figures_and_the_holders() {
    let explanation = sketch(&mut busy(), "a b").explain(&pod("a b"), &names("n1"));
    let need = &explanation.nodes[0].needs[0];
    assert_eq!([need.needed, need.pool.available, need.short_by], [60 * GI, 50 * GI, 10 * GI]);
    assert_eq!(need.claims, ["a", "b"]);
    assert_eq!(
        need.held_by.iter().map(|it| (&*it.id, it.size)).collect::<Vec<_>>(),
        [("shop/pinned", 30 * GI)]
    );
}

#[test]
fn a_supposed_class_charges_nothing_twice() {
    let mut world = busy();
    let mut sketch = sketch(&mut world, "");
    world.read(local_class("new", "vg1")).into_iter().for_each(|change| sketch.suppose(change));
    assert_eq!(sketch.ledger().pool("vg1").unwrap().available, 50 * GI);
}

#[test]
fn placed_pods_take_their_space_from_the_next() {
    let mut world = World::new(two_nodes([]));
    let mut sketch = sketch(&mut world, "");
    let nodes = sketch.node_names().into_iter().collect();
    let placed = ["a", "b", "c", "b"].map(|name| {
        if !sketch.has_claim(&format!("shop/{name}")) {
            world.read(claim(name, "thick", 60)).into_iter().for_each(|change| sketch.suppose(change));
        }
        sketch.place(&pod(name), &nodes)
    });
    assert_eq!(placed, [Some(0), Some(1), None, Some(1)]);
    assert_eq!(world.held("vg1 vg2"), [0, 0]);
}

#[test]
fn each_class_shows_the_largest_claim_that_fits() {
    let mut world = busy();
    world.apply(class("broken", LOCAL));
    world.apply(class("nfs", "nfs.example.com"));
    let [broken, thick] = &sketch(&mut world, "").classes()[..] else { panic!("two classes are managed") };
    assert!(broken.largest_claim.is_none() && broken.problem.as_ref().unwrap().contains("lvm-type"));
    assert_eq!((thick.largest_claim, thick.node.as_deref()), (Some(55 * GI), Some("n2")));
}

/// What a command finds by listing the objects of [`busy`], after it has adopted these accounts.
fn adopting(accounts: serde_json::Value, claims: &str) -> Sketch {
    let mut listed = sketch(&mut World::new(busy_objects()), claims);
    listed.adopt(&serde_json::from_value(accounts).unwrap());
    listed
}

#[test]
fn a_sketch_that_adopts_another_ledger_s_accounts_answers_as_that_does() {
    let (mut service, nodes) = (busy(), names("n1 n2"));
    service.reserve("wide", 3, "vg1 vg2", 60);
    service.reserve("replica", 4, "vg1 vg2", 60);
    service.narrow("replica", "vg2", 60);
    service.apply(pending("unlisted", "vg1", 7));
    let accounts = json!(sketch(&mut service, "a").accounts());
    for claims in ["a", "a b", "offered", "pinned", "landed", "old"] {
        let (mut theirs, mut ours) = (sketch(&mut service, claims), adopting(accounts.clone(), claims));
        assert_eq!(ours.explain(&pod(claims), &nodes), theirs.explain(&pod(claims), &nodes), "{claims}");
        assert_eq!(ours.place(&pod(claims), &nodes), theirs.place(&pod(claims), &nodes), "{claims}");
        assert_eq!(ours.ledger().pool_views(0..99), theirs.ledger().pool_views(0..99), "{claims}");
    }

    let sums_only = adopting(json!({"pools": accounts["pools"]}), "a");
    assert_eq!(sums_only.ledger().pool_views(0..99), service.ledger.pool_views(0..99));
}
