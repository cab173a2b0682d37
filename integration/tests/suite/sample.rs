//! A small cluster for the tests that run on a snapshot.

use headroom_integration::{GI, With, objects};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "shop";
pub const CLASS: &str = "local";

/// Nodes `n0`, `n1`, ..., each with an empty group of its own name, and a class over them all.
pub fn cluster(sizes_gi: &[i64]) -> Vec<Value> {
    let names = node_names(sizes_gi.len());
    let mut all = vec![objects::local_class(CLASS, &names)];
    for (name, size) in names.iter().zip(sizes_gi) {
        all.extend([objects::node(name), objects::group(name, name, size * GI, size * GI)]);
    }
    all
}

pub fn node_names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("n{index}")).collect()
}

pub fn claim(name: &str, bytes: i64) -> Value {
    objects::claim(NAMESPACE, name, CLASS, bytes).with(json!({"metadata": {"uid": format!("uid-{name}")}}))
}

pub fn pod(claims: &[&str]) -> Value {
    let name = format!("with-{}", claims.join("-"));
    objects::pod(NAMESPACE, &name, claims).with(json!({"metadata": {"uid": format!("uid-{name}")}}))
}

/// The cluster, with claims given by name and size in Gi.
pub fn with_claims(sizes_gi: &[i64], claims: &[(&str, i64)]) -> Vec<Value> {
    cluster(sizes_gi).into_iter().chain(claims.iter().map(|(name, size)| claim(name, size * GI))).collect()
}
