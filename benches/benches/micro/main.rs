//! Micro-benchmarks of the steps of a request, without TLS, HTTP or the actor.

mod ledger;
mod nodes;
mod wire;

use criterion::{criterion_group, criterion_main};

criterion_group!(benches, ledger::decisions, ledger::events, wire::requests, wire::replies);
criterion_main!(benches);
