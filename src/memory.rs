//! Keeping glibc's allocator from holding on to freed memory.

use std::time::Duration;

use headroom_actors::Service;

const TRIM_EVERY: Duration = Duration::from_secs(30);
const LOOK_FOR_LISTING: Duration = Duration::from_millis(200);

/// Above what a request of 5,000 names needs, so that those cost no system call.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
const LARGE_BLOCK: libc::c_int = 1 << 20;

/// Has large blocks go back to the system when they are freed.
///
/// Left alone, glibc raises the size from which it does so up to 32 MiB, and keeps the rest for the thread that
/// freed it. Each thread could then hold as much as the budget for requests allows all of them.
#[allow(unsafe_code)]
pub fn return_large_blocks() {
    // SAFETY: it takes no pointer, and only sets thresholds, under the allocator's own lock.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 * LARGE_BLOCK);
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
