//! Keeping glibc's allocator from holding on to freed memory.

use std::time::Duration;

use headroom_actors::Service;

const TRIM_EVERY: Duration = Duration::from_secs(30);
const LOOK_FOR_LISTING: Duration = Duration::from_millis(200);

/// A listing frees its pages between facts that stay, and glibc returns such gaps only when asked.
pub async fn keep_trimmed(service: Service) {
    while !service.standing().listed {
        tokio::time::sleep(LOOK_FOR_LISTING).await;
    }
    loop {
        trim();
        tokio::time::sleep(TRIM_EVERY).await;
    }
}

#[allow(unsafe_code)]
fn trim() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}
