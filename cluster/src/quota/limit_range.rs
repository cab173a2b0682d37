//! LimitRanges: the requests and limits that a container gets if it states none, and the bounds on a claim's size.

use super::amounts::Amounts;
use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Necessity, Resource};
use crate::shape::object_fields;

pub(crate) static LIMIT_RANGES: Kind = Kind {
    namespaced: true,
    necessity: Necessity::Optional,
    ..Kind::of::<LimitRange>(CORE, "LimitRange", "limitranges")
};

object_fields! {
    pub(super) struct LimitRange { spec = "spec": Spec }
    pub(super) struct Spec { limits = "limits": Vec<Limit> }
    pub(super) struct Limit {
        subject = "type": String,
        min = "min": Amounts,
        max = "max": Amounts,
        default_limits = "default": Amounts,
        default_requests = "defaultRequest": Amounts,
    }

    pub(crate) struct Resources { requests = "requests": Amounts, limits = "limits": Amounts }
}

/// It tells the ledger nothing.
impl Resource for LimitRange {
    fn facts(self, _: &Context<'_>) -> Result<Facts, ObjectError> {
        Ok(Facts::new())
    }

    fn removal(_: &Context<'_>) -> Facts {
        Facts::new()
    }
}

impl LimitRange {
    /// Adds its defaults to those that earlier ranges gave.
    pub fn add_defaults(&self, defaults: &mut Resources) {
        for limit in self.spec.limits.iter().filter(|limit| limit.subject == "Container") {
            // The API server completes a range in this way as it stores it, which a manifest has yet to undergo.
            let mut limits = limit.default_limits.clone();
            limits.fill_from(&limit.max);
            let mut requests = limit.default_requests.clone();
            requests.fill_from(&limits);
            requests.fill_from(&limit.min);

            defaults.limits.fill_from(&limits);
            defaults.requests.fill_from(&requests);
        }
    }

    /// The bound that a claim of this size breaks.
    pub fn broken_bound(&self, size: i64) -> Option<Bound> {
        for limit in self.spec.limits.iter().filter(|limit| limit.subject == "PersistentVolumeClaim") {
            if let Some(min) = limit.min.get("storage").filter(|&min| size < min) {
                return Some(Bound::AtLeast(min));
            }
            if let Some(max) = limit.max.get("storage").filter(|&max| size > max) {
                return Some(Bound::AtMost(max));
            }
        }
        None
    }
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum Bound {
    #[error("at least {}", crate::quantity::format(*.0))]
    AtLeast(i64),
    #[error("at most {}", crate::quantity::format(*.0))]
    AtMost(i64),
}

impl Resources {
    /// A container's resources as the API server stores them: its own limit comes before a default request.
    pub fn completed(&self, defaults: &Self) -> Self {
        let (mut requests, mut limits) = (self.requests.clone(), self.limits.clone());
        requests.fill_from(&self.limits);
        requests.fill_from(&defaults.requests);
        limits.fill_from(&defaults.limits);
        Self { requests, limits }
    }
}
