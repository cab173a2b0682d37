//! Fixed-size stand-ins for names, so that a large cluster costs few allocations.

use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

/// A 128-bit fingerprint of a name. Equal names give equal IDs within one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64, u64);

impl Id {
    pub(crate) const MIN: Self = Self(0, 0);
    pub(crate) const MAX: Self = Self(u64::MAX, u64::MAX);

    pub fn of(name: &str) -> Self {
        Self::joined(&[name])
    }

    /// The ID of `namespace/name`.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::joined(&[namespace, "/", name])
    }

    /// The ID of the parts written one after the other.
    pub fn joined(parts: &[&str]) -> Self {
        let mut hasher = SipHasher13::new();
        parts.iter().for_each(|part| hasher.write(part.as_bytes()));
        let hash = hasher.finish128();
        Self(hash.h1, hash.h2)
    }

    /// A different ID for each scope, so that objects of two kinds may have one name.
    pub fn within(self, scope: &str) -> Self {
        let scope = Self::of(scope);
        Self(self.0 ^ scope.0, self.1 ^ scope.1)
    }

    /// Half of the ID, where 64 bits are enough.
    pub(crate) fn short(self) -> u64 {
        self.0
    }
}
