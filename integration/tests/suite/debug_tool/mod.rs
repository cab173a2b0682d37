//! `headroom watch`: diffs on the real API server, and logs on a mock, since no kubelet runs here.

mod diffs;
mod logs;
mod watch;
