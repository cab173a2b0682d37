//! What the API server refuses before any scheduler sees it: ResourceQuotas, LimitRanges and changes to claims.
//!
//! The rules are those of its admission plugins `ResourceQuota`, `LimitRanger` and `PersistentVolumeClaimResize`.
//!
//! | File | Job |
//! |---|---|
//! | `gate` | Admits or refuses each write, and keeps count for the next |
//! | `resource_quota` | One quota's limits, and how much of each is used |
//! | `charge` | What one pod or claim counts for, and in which scopes |
//! | `limit_range` | The requests and limits that a container gets if it states none |
//! | `amounts` | Quantities by the name of their resource |

mod amounts;
mod charge;
mod gate;
mod limit_range;
mod resource_quota;

pub(crate) use charge::pod_shape;
pub use gate::QuotaUse;
pub(crate) use gate::{Forbidden, Gate, check_rule, class_shape};
pub(crate) use limit_range::LIMIT_RANGES;
pub(crate) use resource_quota::QUOTAS;
