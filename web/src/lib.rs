//! Headroom's HTTP routes, TLS and status page.
