//! Timed work runs on plain threads. Only set-up and writes to the cluster share an async runtime.

use std::sync::LazyLock;
use std::thread::ScopedJoinHandle;

use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("a few threads can be started"));

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Waits for a thread, and passes its panic on.
pub fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
