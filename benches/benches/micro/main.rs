//! Micro-benchmarks of the steps of a request, without TLS, HTTP or the actor.

mod ledger;
mod wire;

use criterion::{criterion_group, criterion_main};

const SIZES: [usize; 3] = [100, 1000, 5000];

fn node_name(index: usize) -> String {
    format!("worker-{index:05}")
}

/// Every node's name, in no order, as kube-scheduler offers them.
fn offered(nodes: usize) -> Vec<String> {
    let mut names: Vec<_> = (0..nodes).map(node_name).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut names);
    names
}

criterion_group!(benches, ledger::decisions, ledger::events, wire::requests, wire::replies);
criterion_main!(benches);
