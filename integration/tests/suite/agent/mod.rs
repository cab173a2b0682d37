//! `headroom agent` on real LVM: each test has a guest of its own, and runs under the chart's RBAC rules.

mod cleanup;
mod crashes;
mod discovery;
mod faults;
mod fleet;
mod groups;
mod node;
mod safety;
mod volumes;
mod whole_way;
mod zeroing;
