//! Waiting on conditions, so that a slow machine makes a test slower and not red.

use std::time::Duration;

use anyhow::{Result, anyhow};
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout_at};

/// Retries `check` until it succeeds, for a minute. The failure carries the check's last error.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(Duration::from_secs(60), what, check).await
}

/// As [`eventually`], with a limit of the caller's.
pub async fn within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + limit;
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_millis(200))
        .without_max_times();
    let mut last_error = anyhow!("the check never returned");
    for pause in pauses.build().take_while(|_| Instant::now() < deadline) {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last_error = error,
            Err(_) => break,
        }
        sleep(pause).await;
    }
    Err(last_error.context(format!("not within {limit:?}: {what}")))
}

/// Runs `check` again and again for `span`, and fails as soon as it does.
pub async fn throughout(
    span: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let end = Instant::now() + span;
    loop {
        check().await.map_err(|error| error.context(format!("not throughout {span:?}: {what}")))?;
        if Instant::now() >= end {
            return Ok(());
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// A turn for a test that keeps a core busy. Only two such tests run at once.
pub async fn heavy_turn() -> SemaphorePermit<'static> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    TURNS.acquire().await.expect("the semaphore is never closed")
}
