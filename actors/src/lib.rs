//! Headroom's actors: reservations, watchers and leader election.
