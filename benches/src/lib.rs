//! Headroom's load-test harness and micro-benchmarks.
