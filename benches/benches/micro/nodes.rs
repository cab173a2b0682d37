//! The nodes that the benchmarks ask about.

pub const SIZES: [usize; 3] = [100, 1000, 5000];

pub fn node_name(index: usize) -> String {
    format!("worker-{index:05}")
}

/// Every node's name, in no order, as kube-scheduler offers them.
pub fn offered(nodes: usize) -> Vec<String> {
    let mut names: Vec<_> = (0..nodes).map(node_name).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut names);
    names
}
