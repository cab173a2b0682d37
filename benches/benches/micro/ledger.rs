//! The ledger, on a cluster with four volumes on each node and a hold for each ten.

use std::sync::Arc;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use headroom_ledger::facts::{
    Change, Claim, Class, Fact, Listed, Location, Node, Phase, Placement, PoolReport, Provider, Reach, Size,
    Sizing, Volume,
};
use headroom_ledger::{
    Access, Driver, DriverId, Id, Ledger, NodeNames, Outcome, Pod, PodClaim, Settings, Time,
};

use crate::nodes::{SIZES, node_name, offered};

const GI: i64 = 1 << 30;
const NOW: Time = Time(0);
const PROVIDER: Provider = Provider::Managed(DriverId(0));
const PENDING: &str = "bench/pending";

pub fn decisions(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ledger");
    let claims = vec![PodClaim { name: PENDING.into(), hint: false }];
    let pod = Pod { name: "bench/pod".into(), claims, looked_up: Vec::new() };
    for nodes in SIZES {
        let (mut ledger, names) = (cluster(nodes), NodeNames::from_iter(offered(nodes)));
        let outcome = ledger.filter(&pod, &names, Access::NOW, NOW);
        assert!(matches!(&outcome, Outcome::Decided(verdicts) if verdicts.passed() == nodes), "{outcome:?}");

        group.throughput(Throughput::Elements(nodes as u64));
        // Each filter drops the offer of the one before, so both making and dropping are timed.
        group.bench_function(BenchmarkId::new("filter", nodes), |bencher| {
            bencher.iter(|| ledger.filter(&pod, &names, Access::NOW, NOW));
        });
        group.bench_function(BenchmarkId::new("prioritize", nodes), |bencher| {
            bencher.iter(|| ledger.prioritize(&pod, &names, Access::NOW, NOW));
        });
    }
}

pub fn events(criterion: &mut Criterion) {
    let (mut group, mut ledger) = (criterion.benchmark_group("ledger"), cluster(5000));
    let (id, ttl): (Arc<str>, _) = ("bench/reserved".into(), Duration::from_secs(60));
    let pools: Vec<_> = (0..10).map(pool_name).collect();
    group.bench_function("reserve and narrow", |bencher| {
        bencher.iter(|| {
            let grants = ledger.reserve(&id, GI, &pools, ttl, NOW).expect("there is only one reservation");
            assert!(ledger.narrow(&id, &pools[grants[0].index], ttl, NOW));
        });
    });
    let life = [
        claim("bench/brief", Some(0)),
        volume("bench/brief", 0),
        report(0, 950 * GI),
        change("bench/brief", Fact::Claim(None)),
        change("bench/brief", Fact::Volume(None)),
        report(0, 960 * GI),
    ];
    let mut version = 1;
    group.bench_function("a volume comes and goes", |bencher| {
        bencher.iter(|| {
            for change in life.clone() {
                version += 1;
                ledger.apply(Change { version, ..change }, NOW);
            }
        });
    });
}

fn cluster(nodes: usize) -> Ledger {
    let driver = Driver { label: "local".into(), pool_noun: "LVMVolumeGroup", replicated: false };
    let mut ledger = Ledger::new(Settings { drivers: vec![driver], ..Settings::default() });
    let listed = |index| Listed { group: pool_name(index), pool: pool_name(index) };
    let class = Class {
        default_since: None,
        name: "bench".into(),
        provider: PROVIDER,
        placement: Placement::FirstReady((0..nodes).map(listed).collect()),
        allowed_topologies: None,
        strategy: None,
        sizing: Sizing::default(),
    };
    let node = |index| {
        let node = Node { name: node_name(index), labels: Default::default(), zone: None };
        change(&node_name(index), Fact::Node(Some(node)))
    };
    [change("bench", Fact::Class(Some(class.into()))), claim(PENDING, None)]
        .into_iter()
        .chain((0..nodes).flat_map(|index| [node(index), report(index, 960 * GI)]))
        .chain((0..4 * nodes).map(|index| volume(&format!("data-{index}"), index % nodes)))
        .chain((0..nodes).step_by(10).map(|index| claim(&format!("bench/pinned-{index}"), Some(index))))
        .for_each(|change| ledger.apply(change, NOW));
    ledger.finish_listing(NOW);
    ledger
}

fn pool_name(index: usize) -> String {
    format!("vg-{index:05}")
}

fn change(name: &str, fact: Fact) -> Change {
    Change { id: Id::of(name), version: 1, fact }
}

fn report(node: usize, free: i64) -> Change {
    let pool = PoolReport {
        name: pool_name(node).into(),
        reach: Reach::Nodes(vec![node_name(node)]),
        tags: Vec::new(),
        ready: true,
        fault: None,
        total: Some(1000 * GI),
        free,
        extent: Some(4 << 20),
        largest_volume: None,
        thin_usage: None,
        lag: Duration::from_secs(60),
    };
    change(&pool_name(node), Fact::Report(vec![pool]))
}

fn volume(name: &str, node: usize) -> Change {
    let volume = Volume {
        owner: Id::of(name),
        location: Location::Pool(pool_name(node)),
        size: Size::Bytes(10 * GI),
        phase: Phase::Created,
        actual_size: Some(10 * GI),
        recent: false,
    };
    change(name, Fact::Volume(Some(volume)))
}

fn claim(name: &str, pinned_to: Option<usize>) -> Change {
    let claim = Claim {
        name: name.into(),
        own_volume: Id::of(name),
        bound_to: None,
        class: Some("bench".into()),
        provider: PROVIDER,
        request: 10 * GI,
        block_mode: false,
        selected_node: pinned_to.map(|node| node_name(node).into()),
        deleting: false,
        source: None,
    };
    change(name, Fact::Claim(Some(claim)))
}
