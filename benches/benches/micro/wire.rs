//! Reading kube-scheduler's requests and writing their replies.

use criterion::{BenchmarkId, Criterion, Throughput};
use headroom_integration::{extender_args, objects};
use headroom_ledger::{Cause, Reason, Verdicts};
use headroom_web::wire::{ExtenderArgs, filter_reply, prioritize_reply};
use serde_json::{Value, json};

use crate::nodes::{SIZES, offered};

pub fn requests(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("wire");
    for nodes in SIZES {
        for (name, body) in [("parse names", by_name(nodes)), ("parse whole Nodes", whole(nodes))] {
            assert_eq!(parse(&body).nodes.len(), nodes);
            group.throughput(Throughput::Bytes(body.len() as u64));
            group.bench_function(BenchmarkId::new(name, nodes), |bencher| bencher.iter(|| parse(&body)));
        }
    }
}

pub fn replies(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("wire");
    for nodes in SIZES {
        let body = by_name(nodes);
        let args = parse(&body);
        group.throughput(Throughput::Elements(nodes as u64));
        let full =
            Reason::new(Cause::NoSpace, "[local] LVMVolumeGroup does not have enough space for PVC data");
        for (name, verdicts) in
            [("write passes", Verdicts::all_pass(nodes)), ("write refusals", Verdicts::all_fail(nodes, full))]
        {
            group.bench_function(BenchmarkId::new(name, nodes), |bencher| {
                bencher.iter(|| filter_reply(&args, &verdicts));
            });
        }
        let scores: Vec<_> = (1..=10).cycle().take(nodes).collect();
        group.bench_function(BenchmarkId::new("write scores", nodes), |bencher| {
            bencher.iter(|| prioritize_reply(&args, &scores));
        });
    }
}

fn parse(body: &str) -> ExtenderArgs<'_> {
    ExtenderArgs::parse(body.as_bytes()).expect("the request is valid")
}

fn pod() -> Value {
    objects::pod("bench", "pod", &["data"])
}

fn by_name(nodes: usize) -> String {
    extender_args(&pod(), &offered(nodes)).to_string()
}

fn whole(nodes: usize) -> String {
    let items: Vec<_> = offered(nodes).iter().map(|name| objects::node(name)).collect();
    json!({"Pod": pod(), "Nodes": {"items": items}, "NodeNames": null}).to_string()
}
