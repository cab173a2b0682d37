//! Which pins are reported, and how long things are said to wait.

use super::*;

const MINUTE: u64 = 60_000;

impl Replica {
    /// The findings since the last call, in words.
    fn findings(&mut self) -> Vec<String> {
        let words = |finding| match finding {
            Finding::Unasked(pin) => format!("{} unasked on {}", pin.claim, pin.node),
            Finding::Misplaced(pin, reason) => {
                format!("{} on {}: {}", pin.claim, pin.node, reason.cause.code())
            }
        };
        std::mem::take(&mut self.findings).into_iter().map(words).collect()
    }

    fn observing(mut self) -> Self {
        self.update(Event::Mode(Mode::Observe));
        self
    }

    /// Lets minutes pass without the view's going stale.
    fn wait_minutes(&mut self, minutes: u64) {
        self.wait(minutes * MINUTE);
        self.all_watches(&WatchEvent::Listed { began: self.now });
        self.all_watches(&WatchEvent::Opened { asked: self.now });
    }

    fn longest_pin(&self) -> u64 {
        self.core.audit().longest_pin(self.core.ledger(), self.now).as_secs()
    }
}

#[test]
fn only_a_pin_that_no_filter_came_before_is_unasked() {
    let mut replica = Replica::sole();
    replica.see_claim("asked", "");
    replica.filter(1, "asked");
    replica.wait(12_000);
    replica.see_claim("asked", "n1");
    replica.see_claim("skipped", "");
    replica.see_claim("skipped", "n2");
    replica.see_claim("skipped", "n2");
    assert_eq!(replica.findings(), ["shop/skipped unasked on n2"]);
    let tally = replica.core.audit().tally();
    assert_eq!((tally.unasked_pins, tally.slowest_pin.unwrap().0.as_secs()), (1, 12));
}

#[test]
fn a_filter_that_refused_the_pod_does_not_excuse_its_pin() {
    let mut replica = Replica::sole();
    [("a", "n1"), ("b", "n2"), ("c", "")].iter().for_each(|(claim, node)| replica.see_claim(claim, node));
    replica.findings();
    replica.filter(1, "c");
    replica.see_claim("c", "n1");
    assert_eq!(replica.answers(), ["1: 0 pass"]);
    assert_eq!(replica.findings(), ["shop/c unasked on n1"]);
}

#[test]
fn a_replica_that_is_sent_no_filters_blames_no_pin() {
    let mut follower = Replica::candidate();
    follower.read_lease("1", RIVAL);
    let mut listing = Replica::unlisted(None);
    for replica in [&mut follower, &mut listing] {
        replica.see_claim("data", "n1");
        assert!(replica.findings().is_empty());
    }
}

#[test]
fn a_predecessors_offer_counts_as_a_filter() {
    let mut first = Replica::sole();
    first.see_claim("data", "");
    first.filter(1, "data");
    first.wait(2000);

    let mut second = Replica::candidate();
    second.stored_offers = first.stored_offers;
    second.see_claim("data", "");
    second.take_lease();
    second.load(Vec::new());
    second.relist();
    second.wait(0);
    second.see_claim("data", "n1");
    second.see_claim("other", "n2");
    assert_eq!(second.findings(), ["shop/other unasked on n2"]);
}

#[test]
fn observing_lists_each_misplaced_claim_once_on_leader_and_follower() {
    let mut follower = Replica::candidate();
    follower.read_lease("1", RIVAL);
    for mut replica in [Replica::sole().observing(), follower.observing()] {
        for (claim, node) in [("a", "n1"), ("b", "n1"), ("b", ""), ("b", "n1"), ("b", ""), ("b", "n2")] {
            replica.see_claim(claim, node);
        }
        assert_eq!(replica.findings(), ["shop/b on n1: no-space"]);
        let (tally, times) =
            (replica.core.audit().tally(), replica.core.audit().misplaced().map(|it| it.times));
        assert_eq!((tally.observed_pins, tally.misplaced_claims, Vec::from_iter(times)), (4, 1, vec![2]));
    }
}

#[test]
fn a_misplaced_claim_takes_no_space_from_the_next() {
    let mut replica = Replica::sole().observing();
    replica.see_claim("a", "n1");
    replica.see_claim("b", "n1");
    replica.see_claim("a", "");
    replica.see_claim("c", "n1");
    assert_eq!(replica.findings(), ["shop/b on n1: no-space"]);
}

#[test]
fn a_pin_waits_from_when_it_is_seen_until_it_goes() {
    let mut replica = Replica::unlisted(None);
    replica.see_claim("listed", "n1");
    replica.list_all();
    replica.wait(0);
    replica.wait_minutes(2);
    replica.see_claim("new", "n2");
    replica.wait_minutes(1);
    assert_eq!(replica.longest_pin(), 180);
    replica.see_claim("listed", "");
    assert_eq!(replica.longest_pin(), 60);
    replica.see_claim("new", "");
    assert_eq!(replica.longest_pin(), 0);
}

#[test]
fn a_refusal_lasts_as_long_as_the_scheduler_goes_on_asking() {
    let mut replica = Replica::sole();
    [("a", "n1"), ("b", "n2"), ("c", "")].iter().for_each(|(claim, node)| replica.see_claim(claim, node));
    for id in 0..4 {
        replica.filter(id, "c");
        replica.wait_minutes(5);
    }
    assert_eq!(replica.core.ledger().longest_refusal().as_secs(), 900);
    replica.wait_minutes(2);
    replica.wait(0);
    assert_eq!(replica.core.ledger().longest_refusal(), Duration::ZERO);
}
