//! Orders of events that the simulation found hard, each cut down to its right value, and what moves the revision.

use std::sync::Arc;
use std::time::Duration;

use crate::facts::*;
use crate::id::Id;
use crate::ledger::Ledger;
use crate::request::{Access, Lookup, Outcome, Pod, PodClaim};
use crate::settings::{Driver, DriverId, OFFER_TTL, Settings};
use crate::time::Time;

const GIB: i64 = 1 << 30;
const MANAGED: Provider = Provider::Managed(DriverId(0));

/// One node with one pool of 100Gi, whose reports lag by 20 s at most. Sizes are in GiB.
struct Cluster {
    ledger: Ledger,
    now: Time,
    version: u64,
    /// The driver has no volume resources, and publishes only its free space.
    published: bool,
}

fn claim(name: &str, size: i64) -> Claim {
    Claim {
        name: name.into(),
        own_volume: Id::joined(&["pvc-", name]),
        bound_to: None,
        class: Some("class".into()),
        provider: MANAGED,
        request: size * GIB,
        block_mode: false,
        selected_node: None,
        deleting: false,
        source: None,
    }
}

fn pinned(name: &str, size: i64) -> Claim {
    Claim { selected_node: Some("node".into()), ..claim(name, size) }
}

fn bound(name: &str, size: i64) -> Claim {
    Claim { bound_to: Some(format!("pvc-{name}").as_str().into()), ..pinned(name, size) }
}

fn pod(claims: &[&str]) -> Pod {
    let name = format!("pod-{}", claims.concat()).into();
    let claims = claims.iter().map(|&name| PodClaim { name: name.into(), hint: false }).collect();
    Pod { name, claims, looked_up: Vec::new() }
}

impl Cluster {
    fn unlisted(published: bool) -> Self {
        let drivers = vec![Driver { label: "test".into(), pool_noun: "pool", replicated: false }];
        let ledger = Ledger::new(Settings { drivers, ..Settings::default() });
        let mut cluster = Self { ledger, now: Time(0), version: 0, published };
        let tag = Arc::from("tag");
        let class = Class {
            default_since: None,
            name: "class".into(),
            provider: MANAGED,
            placement: if published {
                Placement::Published { tag, shared: None }
            } else {
                Placement::Tagged(tag)
            },
            allowed_topologies: None,
            strategy: None,
            sizing: Sizing::default(),
        };
        cluster.apply("class", Fact::Class(Some(Box::new(class))));
        cluster.apply("driver", Fact::Publishes(DriverId(0), true));
        cluster
    }

    fn listed(mut self, free: i64) -> Self {
        self.report(free);
        self.ledger.finish_listing(self.now);
        self
    }

    /// With the bound claim `a` and its volume.
    fn with_volume(size: i64) -> Self {
        let mut cluster = Self::unlisted(false);
        cluster.claim(bound("a", size));
        cluster.persistent_volume("a", size);
        cluster.volume("a", size, Phase::Created);
        cluster.listed(100 - size)
    }

    fn change(&mut self, name: &str, fact: Fact) -> Change {
        self.version += 1;
        Change { id: Id::of(name), version: self.version, fact }
    }

    fn apply(&mut self, name: &str, fact: Fact) {
        let change = self.change(name, fact);
        self.ledger.apply(change, self.now);
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.ledger.sweep(self.now);
    }

    fn report(&mut self, free: i64) {
        self.report_on("pool", free);
    }

    fn report_on(&mut self, pool: &str, free: i64) {
        self.apply(pool, Fact::Report(vec![self.pool_report(pool, free)]));
    }

    fn pool_report(&self, pool: &str, free: i64) -> PoolReport {
        PoolReport {
            name: pool.into(),
            reach: Reach::Nodes(vec!["node".into()]),
            tags: vec!["tag".into()],
            ready: true,
            fault: None,
            total: (!self.published).then_some(100 * GIB),
            free: free * GIB,
            extent: (!self.published).then_some(4 << 20),
            largest_volume: None,
            thin_usage: None,
            lag: Duration::from_secs(20),
        }
    }

    fn claim(&mut self, claim: Claim) {
        self.apply(&claim.name.clone(), Fact::Claim(Some(claim)));
    }

    fn persistent_volume(&mut self, claim: &str, size: i64) {
        let volume =
            PersistentVolume { provider: MANAGED, capacity: size * GIB, affinity: None, recent: false };
        self.apply(&format!("pvc-{claim}"), Fact::Binding(Some(volume)));
    }

    fn volume(&mut self, claim: &str, size: i64, phase: Phase) {
        let (name, size) = (format!("pvc-{claim}"), size * GIB);
        let actual_size = matches!(phase, Phase::Created | Phase::Leaving).then_some(size);
        let (owner, location) = (Id::of(&name), Location::Pool("pool".into()));
        let volume = LogicalVolume {
            owner,
            location,
            size: VolumeSize::Bytes(size),
            phase,
            actual_size,
            recent: false,
        };
        self.apply(&name, Fact::Volume(Some(volume)));
    }

    fn filter(&mut self, claims: &[&str]) -> Outcome<usize> {
        self.filter_with(claims, Access::NOW)
    }

    fn filter_with(&mut self, claims: &[&str], access: Access) -> Outcome<usize> {
        let nodes = ["node", "other"].into_iter().collect();
        self.ledger.filter(&pod(claims), &nodes, access, self.now).map(|verdicts| verdicts.passed())
    }

    /// Gives the node `other` a pool like the first, so that an offer has two nodes to choose from.
    fn add_other_node(&mut self) {
        let report =
            PoolReport { reach: Reach::Nodes(vec!["other".into()]), ..self.pool_report("other", 100) };
        self.apply("other", Fact::Report(vec![report]));
    }

    fn available(&self) -> i64 {
        self.ledger.pool("pool").expect("the pool is reported").available / GIB
    }
}

#[test]
fn growth_stays_held_when_the_persistent_volume_is_seen_to_grow_before_the_volume() {
    let mut cluster = Cluster::with_volume(10);
    cluster.claim(bound("a", 40));
    cluster.wait(600);
    cluster.persistent_volume("a", 40);
    assert_eq!(cluster.available(), 60);

    let mut cluster = Cluster::with_volume(10);
    cluster.persistent_volume("a", 40);
    cluster.wait(50);
    cluster.claim(bound("a", 40));
    cluster.wait(50);
    assert_eq!(cluster.available(), 60);
    cluster.wait(10);
    assert_eq!(cluster.available(), 90, "a volume may stay smaller than its PersistentVolume says");
}

#[test]
fn growth_is_held_again_when_its_pool_comes_back() {
    let mut cluster = Cluster::with_volume(10);
    cluster.claim(bound("a", 40));
    cluster.apply("pool", Fact::Report(Vec::new()));
    cluster.report(90);
    assert_eq!(cluster.available(), 60);
}

#[test]
fn a_claim_first_seen_bound_is_held_until_its_volume_is_seen() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.claim(bound("a", 30));
    assert_eq!(cluster.available(), 70);
}

#[test]
fn the_volume_of_a_failed_attempt_does_not_end_the_hold_of_the_next() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.claim(pinned("a", 30));
    cluster.volume("a", 30, Phase::Failed);
    cluster.claim(bound("a", 30));
    cluster.apply("pvc-a", Fact::Volume(None));
    assert_eq!(cluster.available(), 70);
}

#[test]
fn a_volume_that_failed_for_lack_of_space_does_not_let_its_claim_pass() {
    let mut cluster = Cluster::unlisted(false).listed(20);
    cluster.claim(claim("a", 30));
    cluster.volume("a", 30, Phase::Failed);
    assert_eq!(cluster.filter(&["a"]), Outcome::Decided(0));
    cluster.report(30);
    assert_eq!(cluster.filter(&["a"]), Outcome::Decided(1));
}

#[test]
fn a_deletion_that_a_foreign_volume_hid_is_not_given_out() {
    let mut cluster = Cluster::with_volume(10);
    cluster.wait(600);
    // 10Gi have gone, and 25Gi were made by hand.
    cluster.report(75);
    cluster.wait(50);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.volume("b", 30, Phase::Pending);
    assert_eq!(cluster.available(), 45);
}

#[test]
fn a_volume_that_is_long_being_wiped_is_charged_once() {
    let mut cluster = Cluster::unlisted(false);
    cluster.volume("a", 30, Phase::Leaving);
    let mut cluster = cluster.listed(50);
    assert_eq!(cluster.available(), 50);
    cluster.report(80);
    cluster.wait(600);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.volume("b", 5, Phase::Pending);
    assert_eq!(cluster.available(), 75);
}

#[test]
fn unknown_rounding_does_not_forgive_a_foreign_volume() {
    let mut cluster = Cluster::unlisted(true).listed(100);
    cluster.claim(pinned("a", 30));
    cluster.report(60);
    cluster.claim(bound("a", 30));
    assert_eq!(cluster.available(), 30);
}

#[test]
fn the_attempts_at_one_volume_do_not_add_up_to_explain_away_a_foreign_one() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.claim(pinned("a", 10));
    for _ in 0..2 {
        cluster.volume("a", 10, Phase::Failed);
        cluster.apply("pvc-a", Fact::Volume(None));
    }
    cluster.report(80);
    cluster.volume("a", 10, Phase::Pending);
    assert_eq!(cluster.available(), 70);
}

#[test]
fn a_reservation_and_its_unrecognised_volume_do_not_add_up_to_explain_away_a_foreign_one() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    let ttl = Duration::from_secs(60);
    cluster.ledger.reserve(&"shop/a".into(), 10 * GIB, &["pool"], ttl, cluster.now).unwrap();
    assert!(cluster.ledger.narrow("shop/a", "pool", ttl, cluster.now));
    cluster.volume("a", 10, Phase::Pending);
    cluster.report(80);
    assert_eq!(cluster.ledger.pool("pool").map(|pool| pool.unaccounted), Some(20 * GIB));
}

#[test]
fn a_deleted_claim_is_no_sign_that_its_volume_has_gone() {
    let mut cluster = Cluster::unlisted(true).listed(100);
    cluster.claim(bound("a", 10));
    cluster.report(90);
    cluster.apply("a", Fact::Claim(None));
    cluster.claim(bound("b", 30));
    assert_eq!(cluster.available(), 60);
}

#[test]
fn a_claim_that_the_watcher_never_had_is_read_again() {
    let mut cluster = Cluster::unlisted(false);
    let read = cluster.change("a", Fact::Claim(Some(claim("a", 1))));
    cluster.ledger.assume(read, cluster.now);
    assert_eq!(cluster.listed(100).filter(&["a"]), Outcome::Lookup(vec![Lookup::Claim("a".into())]));
}

#[test]
fn a_remade_claim_that_the_watcher_never_had_does_not_stay_for_ever() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.claim(Claim { deleting: true, ..claim("a", 1) });
    let removal = cluster.change("a", Fact::Claim(None));
    let read = cluster.change("a", Fact::Claim(Some(Claim { own_volume: Id::of("new"), ..pinned("a", 30) })));
    cluster.ledger.assume(read, cluster.now);
    cluster.ledger.apply(removal, cluster.now);
    assert_eq!(cluster.available(), 70);
    cluster.wait(120);
    assert_eq!(cluster.available(), 100);
}

#[test]
fn a_refusal_keeps_the_offer_of_a_claim_whose_pin_may_be_on_its_way() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.claim(claim("a", 30));
    cluster.claim(claim("b", 30));
    assert_eq!(cluster.filter(&["a", "b"]), Outcome::Decided(1));
    cluster.report(50);
    assert_eq!(cluster.filter(&["a", "b"]), Outcome::Decided(0));
    assert_eq!(cluster.available(), -10);
}

#[test]
fn a_late_report_of_an_earlier_volume_is_not_taken_for_a_new_one() {
    let mut cluster = Cluster::unlisted(true).listed(100);
    cluster.claim(bound("a", 30));
    cluster.persistent_volume("a", 30);
    // Both reports are older than the volume. They show another of 30Gi come and go.
    cluster.report(70);
    cluster.report(100);
    assert_eq!(cluster.available(), 70);
}

#[test]
fn a_retained_volume_is_charged_what_it_has_and_not_what_its_claim_asked_for() {
    let mut cluster = Cluster::unlisted(true).listed(100);
    cluster.claim(bound("a", 30));
    cluster.persistent_volume("a", 10);
    cluster.report(90);
    cluster.apply("a", Fact::Claim(None));
    cluster.wait(600);
    assert_eq!(cluster.available(), 90);
}

#[test]
fn a_deleted_volume_frees_nothing_in_a_pool_that_it_may_never_have_been_in() {
    let mut cluster = Cluster::unlisted(true);
    cluster.report_on("twin", 50);
    let location = Location::Tagged { node: "node".into(), tag: "tag".into() };
    let (owner, size, phase) = (Id::of("pvc-a"), VolumeSize::Bytes(20 * GIB), Phase::Created);
    let volume = LogicalVolume { owner, location, size, phase, actual_size: None, recent: false };
    cluster.apply("pvc-a", Fact::Volume(Some(volume)));
    let mut cluster = cluster.listed(50);
    cluster.wait(600);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.volume("b", 20, Phase::Pending);
    assert_eq!(cluster.available(), 30);
}

#[test]
fn a_volume_that_its_report_only_just_overtook_is_charged_once() {
    for (delay, available) in [(1, 70), (2, 40)] {
        let mut cluster = Cluster::unlisted(false).listed(100);
        cluster.report(70);
        cluster.wait(delay);
        cluster.volume("a", 30, Phase::Created);
        assert_eq!(cluster.available(), available);
    }
}

#[test]
fn a_volume_deleted_just_after_a_foreign_one_came_does_not_explain_it_away() {
    let mut cluster = Cluster::with_volume(10);
    cluster.report(70);
    cluster.volume("a", 10, Phase::Leaving);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.report(80);
    cluster.wait(3);
    cluster.volume("b", 20, Phase::Pending);
    assert_eq!(cluster.available(), 60);
}

#[test]
fn a_fall_is_not_undone_by_a_deleted_volume_of_the_same_size() {
    let mut cluster = Cluster::with_volume(10);
    // 10Gi are made by hand, and then the known volume goes.
    cluster.report(80);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.report(90);
    cluster.volume("b", 20, Phase::Pending);
    assert_eq!(cluster.available(), 70);
}

#[test]
fn a_fall_is_not_undone_by_a_deletion_that_is_reported_first() {
    let mut cluster = Cluster::with_volume(10);
    cluster.report(80);
    cluster.report(90);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.volume("b", 20, Phase::Pending);
    assert_eq!(cluster.available(), 70);
}

#[test]
fn a_capacity_that_has_just_been_found_comes_back_after_a_report_that_overtook_its_volume() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    // 5Gi are taken by hand while `a` is unsure, which starts a doubt. It ends when both are gone.
    cluster.volume("a", 10, Phase::Created);
    cluster.report(85);
    cluster.wait(3);
    cluster.apply("pvc-a", Fact::Volume(None));
    cluster.report(100);
    cluster.report(70);
    cluster.volume("b", 30, Phase::Created);
    assert_eq!(cluster.available(), 70);
}

#[test]
fn another_claims_growth_does_not_explain_away_a_deleted_claims_volume() {
    let mut cluster = Cluster::unlisted(true).listed(100);
    cluster.claim(pinned("a", 20));
    cluster.claim(pinned("b", 10));
    cluster.report(70);
    cluster.claim(bound("a", 20));
    cluster.claim(bound("b", 10));
    cluster.claim(bound("a", 30));
    cluster.apply("b", Fact::Claim(None));
    assert!(cluster.available() <= 60);
    cluster.persistent_volume("a", 20);
    cluster.wait(100);
    assert_eq!(cluster.available(), 60);
}

#[test]
fn each_direct_read_of_a_claim_keeps_it_anew() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    for _ in 0..2 {
        let read = cluster.change("a", Fact::Claim(Some(pinned("a", 30))));
        cluster.ledger.assume(read, cluster.now);
        cluster.wait(100);
    }
    assert_eq!(cluster.available(), 70);
}

#[test]
fn doubts_are_settled_only_as_far_as_the_watches_have_been_heard() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.ledger.set_heard_through(cluster.now);
    // Nothing explains this report, so the volume is charged on top of it until the lag of 20 s has passed.
    cluster.volume("a", 30, Phase::Created);
    cluster.report(60);
    let revision = cluster.ledger.revision();
    cluster.wait(600);
    cluster.ledger.set_heard_through(Time(19_999));
    assert_eq!((cluster.available(), cluster.ledger.revision()), (30, revision));
    cluster.ledger.set_heard_through(Time(20_000));
    assert_eq!(cluster.available(), 60);
    assert!(cluster.ledger.revision() > revision);
}

#[test]
fn a_sketch_lets_time_pass_in_the_copy_only() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.claim(claim("a", 30));
    cluster.filter(&["a"]);
    let sketch = cluster.ledger.sketch(&[], cluster.now + OFFER_TTL);
    assert_eq!(sketch.ledger().pool("pool").map(|pool| pool.available), Some(100 * GIB));
    assert_eq!(cluster.available(), 70);
}

#[test]
fn the_revision_stays_when_nothing_changes() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.add_other_node();
    cluster.claim(claim("a", 60));
    cluster.claim(claim("b", 60));
    assert_eq!(cluster.filter(&["a"]), Outcome::Decided(2));
    let revision = cluster.ledger.revision();

    assert_eq!(cluster.filter_with(&["a"], Access { may_hold: false, ..Access::NOW }), Outcome::Decided(2));
    assert_eq!(cluster.filter_with(&["b"], Access { may_wait: true, ..Access::NOW }), Outcome::Wait);
    assert_eq!(cluster.filter(&["b"]), Outcome::Decided(0));
    assert!(!cluster.ledger.should_wake(cluster.now));
    cluster.ledger.withdraw(&pod(&["b"]));
    cluster.ledger.remove("a", cluster.now);
    cluster.wait(59);
    assert_eq!((cluster.ledger.revision(), cluster.available()), (revision, 40));

    cluster.wait(1);
    assert!(cluster.ledger.revision() > revision, "the offer has expired");
    assert!(cluster.ledger.should_wake(cluster.now));
}

#[test]
fn an_offer_outlasts_a_read_that_finds_its_claim_gone() {
    for (exists, held_on_other) in [(true, 0), (false, 30 * GIB)] {
        let mut cluster = Cluster::unlisted(false).listed(100);
        cluster.add_other_node();
        cluster.claim(claim("a", 30));
        cluster.filter(&["a"]);
        cluster.filter(&["a"]);
        cluster.claim(pinned("a", 30));
        assert_eq!(cluster.ledger.take_claims_to_confirm(), [Arc::from("a")]);
        cluster.ledger.confirm(Id::of("a"), exists, cluster.now, cluster.now);
        assert_eq!(cluster.ledger.pool("other").map(|pool| pool.held), Some(held_on_other));
    }
}

#[test]
fn an_offer_is_shown_in_the_pools_that_have_none_of_its_replicas() {
    let mut cluster = Cluster::unlisted(false).listed(100);
    cluster.add_other_node();
    cluster.claim(claim("a", 10));
    for replica in ["first", "second"] {
        let (owner, location) = (Id::of("pvc-a"), Location::Pool("pool".into()));
        let (size, phase) = (VolumeSize::Bytes(10 * GIB), Phase::Created);
        let volume = LogicalVolume { owner, location, size, phase, actual_size: None, recent: false };
        cluster.apply(replica, Fact::Volume(Some(volume)));
    }
    assert_eq!(cluster.filter(&["a"]), Outcome::Decided(2));
    let shown: Vec<_> =
        cluster.ledger.hold_views(9).into_iter().map(|it| (it.pool_count, it.pools)).collect();
    assert_eq!(shown, [(1, vec![Arc::from("other")])]);
}
