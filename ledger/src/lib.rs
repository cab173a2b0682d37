//! Headroom's accounting of pools, volumes and holds.
