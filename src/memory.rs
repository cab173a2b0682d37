//! Keeping glibc's allocator from holding on to freed memory.

use std::time::Duration;

use headroom_actors::Service;

const TRIM_EVERY: Duration = Duration::from_secs(30);
const LOOK_FOR_LISTING: Duration = Duration::from_millis(200);

/// With a heap for each thread, what one has freed is of no use to the others. Call it before any starts.
#[allow(unsafe_code)]
pub fn share_one_heap() {
    // SAFETY: it takes no pointer, and no other thread is allocating yet.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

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
