//! The numbers of nodes and pools that are gone are given to new ones, which must inherit nothing.

use crate::objects::*;
use crate::world::World;

/// Has enough nodes and pools come and go for all that is unused to be forgotten, and leaves `new0` to `new9`.
fn churn(world: &mut World) {
    for index in 0..100 {
        let name = format!("passing{index}");
        for object in [node(&name), group(&name, &name, 50, 50)] {
            world.apply(object.clone());
            world.delete(object);
        }
    }
    world.ledger.sweep(world.now);
    assert!(world.ledger.pool_positions() < 10, "{} are left", world.ledger.pool_positions());
    for index in 0..10 {
        let name = format!("new{index}");
        world.apply(node(&name));
        world.apply(group(&name, &name, 50, 50));
    }
}

const NEW: &str = "new0 new1 new2 new3 new4 new5 new6 new7 new8 new9";

#[test]
fn a_reservation_in_a_pool_that_is_away_stays_in_that_pool() {
    let away = group("away", "n1", 100, 100);
    let mut world = World::new(two_nodes([away.clone()]));
    assert_eq!(world.reserve("r", 30, "away", 600), "away");
    world.delete(away.clone());
    churn(&mut world);
    world.apply(away);
    assert_eq!(world.held("away"), [30]);
    assert_eq!(world.held(NEW), [0; 10]);
}

#[test]
fn a_volume_a_class_and_a_pin_still_mean_the_pool_and_the_node_that_come_later() {
    let class = class("c", LOCAL).parameter(LVM_TYPE, "Thick").parameter(GROUPS, "- name: listed");
    let mut world =
        World::new(two_nodes([class, claim("a", "c", 10).pinned("later"), created("v", "charged", 20)]));
    churn(&mut world);
    for object in [node("later"), group("listed", "later", 100, 100), group("charged", "n1", 100, 80)] {
        world.apply(object);
    }
    assert_eq!(world.held("listed"), [10]);
    assert_eq!(world.ledger.pool("charged").unwrap().volumes, 20 * GI);
    assert!(NEW.split(' ').all(|pool| world.available(pool) == 50));
    assert_eq!(world.ask("a", "later new0"), "ok pinned-elsewhere");
}
