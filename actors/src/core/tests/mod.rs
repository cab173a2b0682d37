//! Orders of events that the core must get right, each as a list of messages.

mod audit;

use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::admission::claim_write;
use headroom_cluster::snapshot::Snapshot;
use headroom_cluster::{Drivers, Identity};
use headroom_ledger::facts::Change;
use headroom_ledger::scheduling::StoredOffer;
use headroom_ledger::{Lookup, Pod, PodClaim, Reservation, Settings, Time};

use super::pending::MAX_PARKED;
use super::*;

const GIB: i64 = 1 << 30;
const ME: &str = "me:1_0000000000000007";
const RIVAL: &str = "rival:1_0000000000000008";

/// Two nodes with 100Gi each, of which 10Gi on `n1` are taken by hand.
const CLUSTER: &str = r#"
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: thick}
provisioner: local.csi.storage.deckhouse.io
volumeBindingMode: WaitForFirstConsumer
parameters:
  local.csi.storage.deckhouse.io/lvm-type: Thick
  local.csi.storage.deckhouse.io/lvm-volume-groups: "[{name: vg1}, {name: vg2}]"
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMVolumeGroup
metadata: {name: vg1}
status: {phase: Ready, vgSize: 100Gi, vgFree: 90Gi, nodes: [{name: n1}]}
---
apiVersion: storage.deckhouse.io/v1alpha1
kind: LVMVolumeGroup
metadata: {name: vg2}
status: {phase: Ready, vgSize: 100Gi, vgFree: 100Gi, nodes: [{name: n2}]}
"#;

/// A core, its clock, and what it has put out.
struct Replica {
    core: Core,
    drivers: Drivers,
    now: Time,
    version: u64,
    answers: Vec<(RequestId, Result<Answer, Denial>)>,
    errands: Vec<Errand>,
    findings: Vec<Finding>,
    has_resigned: bool,
    /// Writes of offers succeed at once.
    stored_offers: Vec<StoredOffer>,
}

impl Replica {
    fn unlisted(candidate: Option<Candidate>) -> Self {
        let drivers = Drivers::new(["local.csi.storage.deckhouse.io"]).unwrap();
        let core = Core::new(CoreOptions {
            settings: Settings { drivers: drivers.for_ledger(), ..Settings::default() },
            kinds: drivers.kinds(),
            candidate,
            max_staleness: Some(Duration::from_secs(45)),
        });
        Self {
            core,
            drivers,
            now: Time(0),
            version: 0,
            answers: Vec::new(),
            errands: Vec::new(),
            findings: Vec::new(),
            has_resigned: false,
            stored_offers: Vec::new(),
        }
    }

    /// The only replica, past its pause.
    fn sole() -> Self {
        let mut replica = Self::unlisted(None);
        replica.list_all();
        replica.load(Vec::new());
        replica.wait(3000);
        replica.errands.clear();
        replica
    }

    /// One of several, past its pause, whose first read of the Lease is under way.
    fn candidate() -> Self {
        let mut replica = Self::unlisted(Some(Candidate { address: "me:1".into(), nonce: 7 }));
        replica.list_all();
        replica.wait(3000);
        replica.errands.clear();
        replica
    }

    fn leader() -> Self {
        let mut replica = Self::candidate();
        replica.take_lease();
        replica.load(Vec::new());
        replica.relist();
        replica.wait(0);
        replica.errands.clear();
        replica
    }

    fn handle(&mut self, message: Message) {
        for effect in self.core.handle(message, self.now) {
            match effect {
                Effect::Answer { to, answer, .. } => self.answers.push((to, answer)),
                Effect::Errand(Errand::SaveOffers(offers)) => {
                    self.stored_offers = offers;
                    self.update(Event::OffersSaved { has_succeeded: true });
                }
                Effect::Errand(errand) => self.errands.push(errand),
                Effect::Report(finding) => self.findings.push(finding),
                Effect::Resigned => self.has_resigned = true,
                Effect::StandingChanged => {}
            }
        }
    }

    fn update(&mut self, event: Event) {
        self.handle(Message::Update(event));
    }

    fn wait(&mut self, millis: u64) {
        self.now = self.now + Duration::from_millis(millis);
        self.handle(Message::Tick);
    }

    fn gate(&self) -> Gate {
        self.core.standing().gate(self.now)
    }

    fn available(&self, pool: &str) -> i64 {
        self.core.ledger().pool(pool).unwrap().available / GIB
    }

    /// Whether the core has sent this errand since it was last looked for.
    fn sent(&mut self, wanted: &Errand) -> bool {
        self.errands.extract_if(.., |errand| errand == wanted).count() > 0
    }

    fn all_watches(&mut self, event: &WatchEvent) {
        for position in 0..self.drivers.kinds().len() {
            self.update(Event::Watch(position, event.clone()));
        }
    }

    fn list_all(&mut self) {
        let mut changes = Vec::new();
        Snapshot::parse(CLUSTER.as_bytes()).unwrap().translate(&self.drivers, |change| changes.push(change));
        self.handle(Message::Calibrate(Facts::Watched(changes)));
        self.all_watches(&WatchEvent::Listed { began: self.now });
        self.all_watches(&WatchEvent::Opened { asked: self.now });
    }

    /// Lists the kinds that the core has asked for.
    fn relist(&mut self) {
        for errand in std::mem::take(&mut self.errands) {
            match errand {
                Errand::Relist(position) => {
                    self.update(Event::Watch(position, WatchEvent::Listed { began: self.now }))
                }
                other => self.errands.push(other),
            }
        }
    }

    fn load(&mut self, reservations: Vec<Reservation>) {
        let asked = self.now;
        assert!(self.sent(&Errand::Load { asked }));
        self.update(Event::Loaded { asked, stored: Ok(Stored { reservations, is_complete: true }) });
        if self.sent(&Errand::LoadOffers { asked }) {
            self.update(Event::OffersLoaded { asked, offers: Ok(self.stored_offers.clone()) });
        }
    }

    fn read_lease(&mut self, version: &str, holder: &str) {
        self.update(Event::Lease(LeaseReply::Read(Some(Lease {
            version: version.into(),
            holder: holder.into(),
        }))));
    }

    fn take_lease(&mut self) {
        self.read_lease("released", "");
        assert!(self.sent(&Errand::Lease(LeaseCall::Hold(ME.into()))));
        self.update(Event::Lease(LeaseReply::Written));
    }

    fn facts(&mut self, plural: &str, mut object: serde_json::Value) -> Vec<Change> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let (kind, json) =
            (self.drivers.kinds().into_iter().find(|kind| kind.plural == plural), object.to_string());
        kind.unwrap().changes(&self.drivers, &Identity::of(&json).unwrap(), &json, None).unwrap()
    }

    /// A claim of 70Gi, pinned to `node` unless that is empty.
    fn claim(&mut self, name: &str, node: &str) -> Vec<Change> {
        let annotations = serde_json::json!({"volume.kubernetes.io/selected-node": node});
        let claim = serde_json::json!({
            "metadata": {"namespace": "shop", "name": name, "uid": name, "annotations": annotations},
            "spec": {"storageClassName": "thick", "resources": {"requests": {"storage": "70Gi"}}},
        });
        self.facts("persistentvolumeclaims", claim)
    }

    fn see_claim(&mut self, name: &str, node: &str) {
        let changes = self.claim(name, node);
        self.handle(Message::Calibrate(Facts::Watched(changes)));
    }

    fn ask(&mut self, id: u64, request: Request) {
        self.handle(Message::Request {
            id: RequestId(id),
            request,
            wait_until: self.now + Duration::from_millis(3500),
        });
    }

    fn filter(&mut self, id: u64, claim: &str) {
        let name: Arc<str> = format!("shop/{claim}").into();
        let pod =
            Pod { name: name.clone(), claims: vec![PodClaim { name, hint: false }], looked_up: Vec::new() };
        let nodes = Arc::new(["n1", "n2"].into_iter().collect());
        self.ask(
            id,
            Request::Filter(PodRequest { pod, state: Default::default(), nodes, intent: Intent::Hold }),
        );
    }

    fn reserve_and_narrow(&mut self, id: u64) {
        let (name, ttl): (Arc<str>, _) = (id.to_string().into(), Duration::from_secs(60));
        self.ask(id, Request::Reserve { id: name.clone(), size: GIB, pools: ["vg2".into()].into(), ttl });
        self.answers.pop();
        self.ask(id, Request::Narrow { id: name, pool: "vg2".into(), ttl });
    }

    /// The sizes of the writes that the core has asked for.
    fn saves(&mut self) -> Vec<usize> {
        let size =
            |errand| if let Errand::Save(reservations) = errand { Some(reservations.len()) } else { None };
        std::mem::take(&mut self.errands).into_iter().filter_map(size).collect()
    }

    /// The answers since the last call, in words.
    fn answers(&mut self) -> Vec<String> {
        let words = |(RequestId(id), answer)| match answer {
            Ok(Answer::Verdicts(verdicts)) => format!("{id}: {} pass", verdicts.passed()),
            Ok(other) => format!("{id}: {other:?}"),
            Err(denial) => format!("{id}: {denial}"),
        };
        std::mem::take(&mut self.answers).into_iter().map(words).collect()
    }
}

#[test]
fn the_pause_begins_when_the_listing_ends_and_a_request_waits_for_it() {
    let mut replica = Replica::unlisted(None);
    replica.wait(10_000);
    replica.list_all();
    replica.load(Vec::new());
    replica.see_claim("a", "");
    replica.filter(1, "a");
    replica.wait(2999);
    assert_eq!((replica.gate(), replica.answers()), (Gate::Closed(Closed::Pausing), vec![]));
    replica.wait(1);
    assert_eq!(replica.answers(), ["1: 2 pass"]);
}

#[test]
fn a_request_is_parked_until_the_offer_in_its_way_has_settled() {
    let mut replica = Replica::sole();
    for (id, claim) in [(1, "a"), (2, "b")] {
        replica.see_claim(claim, "");
        replica.filter(id, claim);
    }
    assert_eq!(replica.answers(), ["1: 2 pass"]);
    replica.see_claim("a", "n1");
    assert_eq!(replica.answers(), ["2: 1 pass"]);
}

#[test]
fn an_abandoned_request_gets_no_answer_and_holds_nothing() {
    let mut replica = Replica::sole();
    for (id, claim) in [(1, "a"), (2, "b")] {
        replica.see_claim(claim, "");
        replica.filter(id, claim);
    }
    replica.handle(Message::Abandon(RequestId(2)));
    replica.see_claim("a", "n1");
    assert_eq!((replica.answers(), replica.available("vg2")), (vec!["1: 2 pass".into()], 100));
}

#[test]
fn requests_past_the_limit_on_parking_are_answered_at_once() {
    let mut replica = Replica::sole();
    replica.see_claim("a", "");
    replica.see_claim("b", "");
    replica.filter(0, "a");
    (1..=MAX_PARKED as u64 + 1).for_each(|id| replica.filter(id, "b"));
    assert_eq!(replica.answers(), ["0: 2 pass", "129: 0 pass"]);
    replica.wait(3500);
    assert_eq!(replica.answers().len(), MAX_PARKED);
}

#[test]
fn a_claim_that_the_watcher_lacks_is_read_once() {
    let read = |id, name: &str| Errand::Read(RequestId(id), vec![Lookup::Claim(name.into())]);
    let mut replica = Replica::sole();
    for (id, claim) in [(1, "a"), (2, "b"), (3, "c"), (4, "d")] {
        replica.filter(id, claim);
        assert!(replica.sent(&read(id, &format!("shop/{claim}"))));
    }
    replica.handle(Message::Abandon(RequestId(4)));
    let results = [Ok(replica.claim("a", "")), Ok(Vec::new()), Err("forbidden".into()), Ok(Vec::new())];
    for (id, found) in (1..).zip(results) {
        replica.handle(Message::Calibrate(Facts::Read { request: RequestId(id), found }));
    }
    let answers =
        ["1: 2 pass", "2: persistentvolumeclaim \"b\" not found", "3: Headroom is unavailable: forbidden"];
    assert_eq!(replica.answers(), answers);
    assert_eq!(replica.errands, [Errand::CancelRead(RequestId(4))]);
}

#[test]
fn a_narrow_is_answered_once_it_is_stored_and_those_behind_it_share_a_write() {
    let mut replica = Replica::sole();
    replica.update(Event::Saved(Ok(())));
    replica.errands.clear();
    (1..=3).for_each(|id| replica.reserve_and_narrow(id));
    assert_eq!((replica.saves(), replica.answers()), (vec![1], vec![]));
    replica.update(Event::Saved(Ok(())));
    assert_eq!((replica.saves(), replica.answers()), (vec![3], vec!["1: Narrowed { is_held: true }".into()]));
    replica.update(Event::Saved(Err("no room".into())));
    let failed = |id| format!("{id}: Headroom is unavailable: cannot store the reservation: no room");
    assert_eq!(replica.answers(), [failed(2), failed(3)]);
    replica.wait(2000);
    assert_eq!(replica.saves(), [3], "a write that failed is made again");
}

#[test]
fn a_write_that_fails_in_part_fails_only_those_callers() {
    let mut replica = Replica::sole();
    (1..=2).for_each(|id| replica.reserve_and_narrow(id));
    replica.update(Event::Saved(Ok(())));
    replica.update(Event::SavedInPart(Unsaved { ids: ["1".into()].into(), why: "no room".into() }));
    let failed = "1: Headroom is unavailable: cannot store the reservation: no room";
    assert_eq!(replica.answers(), ["2: Narrowed { is_held: true }", failed]);
}

#[test]
fn once_versions_went_back_claims_are_followed_by_the_watcher_and_by_direct_reads() {
    let mut replica = Replica::sole();
    replica.version = 100;
    replica.see_claim("a", "n1");
    let deletion =
        headroom_cluster::CLAIMS.removals(&replica.drivers, headroom_ledger::Id::of("shop/gone"), 102);
    replica.handle(Message::Calibrate(Facts::Watched(deletion)));

    replica.version = 0;
    replica.all_watches(&WatchEvent::WentBack);
    replica.see_claim("a", "n2");
    assert_eq!((replica.available("vg1"), replica.available("vg2")), (90, 30));
    replica.filter(1, "b");
    let found = Ok(replica.claim("b", ""));
    replica.handle(Message::Calibrate(Facts::Read { request: RequestId(1), found }));
    assert_eq!(replica.answers(), ["1: 1 pass"]);
}

#[test]
fn a_write_that_ends_after_the_term_is_not_acknowledged() {
    let mut replica = Replica::leader();
    replica.update(Event::Saved(Ok(())));
    replica.reserve_and_narrow(1);
    replica.wait(10_000);
    replica.update(Event::Saved(Ok(())));
    let why = "1: Headroom is unavailable: cannot store the reservation: this replica no longer leads";
    assert_eq!(replica.answers(), [why]);
}

#[test]
fn the_scheduler_is_woken_when_a_refused_pod_fits_and_at_most_once_a_second() {
    let mut replica = Replica::sole();
    replica.see_claim("a", "n1");
    replica.see_claim("b", "n2");
    replica.see_claim("c", "");
    replica.filter(1, "c");
    replica.wait(5000);
    assert!(!replica.sent(&Errand::Wake));
    replica.see_claim("a", "");
    replica.wait(100);
    assert!(replica.sent(&Errand::Wake));
    replica.update(Event::WakeUpOwed);
    replica.wait(999);
    assert!(!replica.sent(&Errand::Wake));
    replica.wait(1);
    assert!(replica.sent(&Errand::Wake));
}

#[test]
fn a_follower_that_has_just_started_wakes_the_scheduler_for_the_process_before_it() {
    let mut replica = Replica::candidate();
    replica.read_lease("1", RIVAL);
    replica.wait(100);
    assert!(replica.sent(&Errand::Wake));
}

#[test]
fn a_watch_that_may_be_dead_does_not_make_a_volume_look_reported() {
    let mut replica = Replica::sole();
    let volume = serde_json::json!({
        "metadata": {"name": "pvc-a"},
        "spec": {"lvmVolumeGroupName": "vg1", "type": "Thick", "size": "30Gi"},
        "status": {"phase": "Created", "actualSize": "30Gi"},
    });
    let changes = replica.facts("lvmlogicalvolumes", volume);
    replica.handle(Message::Calibrate(Facts::Watched(changes)));
    // The report is overdue, and no watch has had to show yet that it is alive. Taken to include the volume,
    // the old report would say that the 10Gi made by hand have gone.
    replica.wait(21_000);
    assert_eq!((replica.gate(), replica.available("vg1")), (Gate::Open, 60));
}

#[test]
fn a_watch_whose_end_is_read_too_late_counts_as_broken_since_it_opened() {
    let mut replica = Replica::sole();
    replica.wait(100_000);
    replica.all_watches(&WatchEvent::Ended);
    assert!(matches!(replica.core.standing().watches[0].state, WatchState::Broken { since: Time(0), .. }));
    assert!(matches!(replica.gate(), Gate::Closed(Closed::Stale { .. })));
}

#[test]
fn a_lease_is_taken_only_once_it_has_been_seen_unchanged_for_its_duration() {
    let hold = Errand::Lease(LeaseCall::Hold(ME.into()));
    let mut replica = Replica::candidate();
    replica.read_lease("1", RIVAL);
    assert_eq!(replica.gate(), Gate::Elsewhere(Some("rival:1".into())));
    for (pause, version, takes) in [(1000, "2", false), (14_699, "2", false), (301, "2", true)] {
        replica.wait(pause);
        replica.read_lease(version, RIVAL);
        assert_eq!(replica.sent(&hold), takes, "after {pause} ms more");
    }
}

#[test]
fn a_lease_that_was_deleted_under_its_holder_has_to_run_out_too() {
    let mut replica = Replica::candidate();
    replica.read_lease("1", RIVAL);
    for (pause, takes) in [(14_000, false), (1000, true)] {
        replica.wait(pause);
        replica.update(Event::Lease(LeaseReply::Read(None)));
        assert_eq!(replica.sent(&Errand::Lease(LeaseCall::Hold(ME.into()))), takes);
    }
}

#[test]
fn a_leader_grants_for_ten_seconds_from_when_its_renewal_began() {
    let mut replica = Replica::leader();
    replica.wait(2000);
    replica.read_lease("2", ME);
    replica.wait(5000);
    replica.update(Event::Lease(LeaseReply::Written));
    replica.wait(4999);
    assert_eq!(replica.gate(), Gate::Open);
    // No message comes, as when the process is stopped.
    replica.now = replica.now + Duration::from_millis(1);
    assert_eq!(replica.gate(), Gate::Elsewhere(None));
}

#[test]
fn a_successor_grants_only_after_a_list_that_began_once_it_had_the_lease() {
    let mut replica = Replica::candidate();
    replica.take_lease();
    let stored = Reservation { id: "r".into(), pool: "vg2".into(), size: 40 * GIB, expires: Time(60_000) };
    replica.load(vec![stored]);
    replica.all_watches(&WatchEvent::Listed { began: Time(replica.now.0 - 1) });
    assert_eq!(replica.gate(), Gate::Closed(Closed::Rebuilding));
    replica.relist();
    assert_eq!((replica.gate(), replica.available("vg2")), (Gate::Open, 60));
    replica.wait(100);
    assert!(replica.sent(&Errand::Wake), "its predecessor took its refused pods with it");
}

#[test]
fn a_takeover_that_cannot_read_the_store_says_so() {
    let mut replica = Replica::candidate();
    replica.read_lease("1", RIVAL);
    replica.wait(300);
    replica.take_lease();
    replica.relist();
    replica.update(Event::Loaded { asked: replica.now, stored: Err("no store".into()) });
    replica.update(Event::OffersLoaded { asked: replica.now, offers: Err("no offers".into()) });
    let standing = replica.core.standing();
    assert_eq!(standing.why_refusing(replica.now).as_deref(), Some("no store"));
    assert_eq!(standing.why_unready(replica.now), None, "a replica that was ready stays so");
    replica.wait(1000);
    replica.load(Vec::new());
    assert_eq!(replica.gate(), Gate::Open);
}

#[test]
fn a_successor_that_cannot_list_gives_the_lease_up() {
    let mut replica = Replica::candidate();
    replica.take_lease();
    replica.update(Event::Watch(0, WatchEvent::Broke { problem: "refused".into(), silent_since: None }));
    replica.read_lease("2", ME);
    assert!(replica.sent(&Errand::Lease(LeaseCall::Release)));
}

#[test]
fn a_watch_whose_opening_is_read_too_late_does_not_count_as_current() {
    let mut replica = Replica::sole();
    let asked = replica.now;
    replica.wait(100_000);
    replica.all_watches(&WatchEvent::Opened { asked });
    assert!(matches!(replica.gate(), Gate::Closed(Closed::Stale { .. })));
}

#[test]
fn a_load_from_an_earlier_term_does_not_count() {
    let mut replica = Replica::candidate();
    replica.take_lease();
    let asked = replica.now;
    replica.wait(10_000);
    replica.take_lease();
    replica.relist();
    replica
        .update(Event::Loaded { asked, stored: Ok(Stored { reservations: Vec::new(), is_complete: true }) });
    assert_eq!(replica.gate(), Gate::Closed(Closed::Rebuilding));
    replica.load(Vec::new());
    assert_eq!(replica.gate(), Gate::Open);
}

#[test]
fn a_leader_that_resigns_keeps_the_lease_until_its_offer_is_pinned() {
    let mut replica = Replica::leader();
    replica.update(Event::Saved(Ok(())));
    replica.see_claim("a", "");
    replica.filter(1, "a");
    replica.update(Event::Resign);
    replica.wait(1900);
    assert_eq!((replica.gate(), replica.saves()), (Gate::Elsewhere(None), vec![]));

    replica.see_claim("a", "n1");
    assert_eq!(replica.saves(), [0]);
    replica.update(Event::Saved(Ok(())));
    replica.read_lease("2", ME);
    assert!(replica.sent(&Errand::Lease(LeaseCall::Release)) && !replica.has_resigned);
    replica.update(Event::Lease(LeaseReply::Written));
    assert!(replica.has_resigned);

    replica.wait(300);
    replica.read_lease("3", "");
    assert!(!replica.sent(&Errand::Lease(LeaseCall::Hold(ME.into()))), "it is about to end");
}

#[test]
fn a_lease_that_is_won_just_as_the_process_ends_is_released() {
    let mut replica = Replica::candidate();
    replica.read_lease("1", "");
    replica.update(Event::Resign);
    replica.update(Event::Lease(LeaseReply::Written));
    replica.read_lease("2", ME);
    assert!(replica.sent(&Errand::Lease(LeaseCall::Release)) && !replica.has_resigned);
}

#[test]
fn an_offer_is_stored_before_it_is_a_second_old_unless_it_has_settled() {
    let mut replica = Replica::sole();
    for (id, name) in [(1, "quick"), (2, "late")] {
        replica.see_claim(name, "");
        replica.filter(id, name);
        replica.see_claim("quick", "n1");
    }
    for stored in [0, 0, 0, 1] {
        replica.wait(if stored == 0 { 100 } else { 400 });
        assert_eq!(replica.stored_offers.len(), stored);
    }

    let mut successor = Replica::unlisted(None);
    successor.stored_offers = replica.stored_offers.clone();
    successor.see_claim("late", "");
    successor.list_all();
    successor.load(Vec::new());
    assert_eq!((successor.available("vg2"), &successor.stored_offers), (30, &replica.stored_offers));

    replica.see_claim("late", "n2");
    for (millis, stored) in [(9000, 1), (1000, 0)] {
        replica.wait(millis);
        assert_eq!(replica.stored_offers.len(), stored, "one that has settled is taken out at leisure");
    }
}

#[test]
fn the_guard_denies_a_pin_that_it_cannot_check_and_only_warns_of_such_a_resize() {
    let mut replica = Replica::sole();
    replica.all_watches(&WatchEvent::Broke { problem: "gone".into(), silent_since: None });
    replica.wait(46_000);
    let claim = |spec: serde_json::Value, size: &str| {
        let mut claim = serde_json::json!({"spec": spec, "metadata": {"name": "a", "annotations": {
            "volume.kubernetes.io/selected-node": "n1",
        }}});
        claim["spec"]["storageClassName"] = "thick".into();
        claim["spec"]["resources"] = serde_json::json!({"requests": {"storage": size}});
        claim.to_string()
    };
    let write = |new: String, old: Option<String>| {
        let mut write = claim_write(&replica.drivers, &new, old.as_deref()).unwrap().unwrap();
        write.looked_up.push(Lookup::Binding("v".into()));
        Request::Admit(Box::new(write), Intent::Hold)
    };
    let bound = |size| claim(serde_json::json!({"volumeName": "v"}), size);
    let (pin, resize) =
        (write(claim(serde_json::json!({}), "1Gi"), None), write(bound("2Gi"), Some(bound("1Gi"))));
    let mut answer_to = |request: &Request, denies_resizes| {
        replica.update(Event::Guard(Guard { is_registered: true, denies_resizes }));
        replica.ask(1, request.clone());
        format!("{:?}", replica.answers.pop().unwrap().1.unwrap())
    };
    for (request, denies_resizes, verdict) in
        [(&pin, false, "Denied"), (&resize, false, "Warned"), (&resize, true, "Denied")]
    {
        let answer = answer_to(request, denies_resizes);
        assert!(answer.contains(verdict) && answer.contains("its view is stale"), "{answer}");
    }
}
