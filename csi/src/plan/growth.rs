//! What to write into a volume's spec so that it grows.

use headroom_cluster::quantity;
use headroom_cluster::resources::LVMLogicalVolume;
use serde_json::{Value, json};
use tonic::Code;

use super::marks;
use super::progress::Reported;
use super::request::Sizes;
use crate::failure::Outcome;

/// The patch that asks for these `sizes`, unless the volume has them or has been asked.
pub fn request(volume: &LVMLogicalVolume, sizes: Sizes, extent: i64) -> Outcome<Option<Value>> {
    let made = volume.made_bytes().filter(|_| !marks::is_deleted(volume));
    let bytes =
        made.ok_or_else(|| volume.failure(Code::FailedPrecondition, "it is being made or deleted"))?;
    sizes.check_rounded(sizes.least.max(bytes), extent)?;
    let is_asked = quantity::parse(&volume.spec.size.to_string()).is_ok_and(|asked| asked == sizes.least);
    // This may lower a request that failed, but never below what the volume has.
    Ok((bytes < sizes.least && !is_asked).then(|| resize(sizes.least)))
}

pub fn resize(bytes: i64) -> Value {
    json!({"spec": {"size": quantity::format(bytes)}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{GI, MI, assert_has, llv};

    #[test]
    fn a_volume_is_asked_once_and_never_to_shrink() {
        for (asked, actual, least, most, expected) in [
            ("1Gi", "1Gi", 2 * GI, i64::MAX, "\"2Gi\""),
            ("2Gi", "1Gi", 2 * GI, i64::MAX, "None"),
            ("9Gi", "1Gi", 2 * GI, i64::MAX, "\"2Gi\""),
            ("2Gi", "2Gi", GI, i64::MAX, "None"),
            ("2Gi", "2Gi", GI, GI, "OutOfRange"),
            ("1Gi", "", 2 * GI, i64::MAX, "FailedPrecondition"),
        ] {
            let volume = llv(json!({"spec": {"size": asked}, "status": {"actualSize": actual}}));
            assert_has(request(&volume, Sizes { least, most }, 4 * MI), expected);
        }
    }
}
