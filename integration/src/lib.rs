//! A real control plane on loopback, and the tests that run on it.
