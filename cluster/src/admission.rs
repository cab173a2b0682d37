//! A write to a claim, as the API server puts it to the guard.

use headroom_ledger::details::{ClaimDetails, Details};
use headroom_ledger::facts::{Claim, Fact};
pub use headroom_ledger::scheduling::ClaimWrite;

use crate::builtin::claim::CLAIMS;
use crate::census::Census;
use crate::metadata::Identity;
use crate::provisioners::Drivers;

/// Bounds the memory that reading a claim takes. Real ones have about a hundred.
const MAX_VALUES: usize = 200_000;

/// What there is to check in a write that turns `old_object` into `object`; `None` if it can take no space.
pub fn claim_write(
    drivers: &Drivers,
    object: &str,
    old_object: Option<&str>,
) -> Result<Option<ClaimWrite>, String> {
    let (claim, details, _) = read(drivers, object)?;
    let old = old_object.map(|json| read(drivers, json)).transpose()?;
    let (old_claim, version) = old.map_or((None, 0), |(claim, _, version)| (Some(claim), version));
    let takes_space = if claim.bound_to.is_some() {
        // A claim that is made with its volume's name is being restored, and has its space.
        !details.only_names_volume
            && old_claim.is_some_and(|old| old.bound_to.is_some() && old.request < claim.request)
    } else {
        claim.selected_node.is_some() && old_claim.is_none_or(|old| old.selected_node != claim.selected_node)
    };
    Ok((takes_space && !claim.deleting).then(|| ClaimWrite {
        claim,
        details,
        version,
        looked_up: Vec::new(),
    }))
}

/// The claim, its details and its version.
fn read(drivers: &Drivers, json: &str) -> Result<(Claim, ClaimDetails, u64), String> {
    if Census::of(json).values > MAX_VALUES {
        return Err(format!("it has too many values: the limit is {MAX_VALUES}"));
    }
    let identity = Identity::of(json)?;
    let facts = CLAIMS.changes(drivers, &identity, json, None)?.into_iter().map(|change| change.fact);
    match <[Fact; 2]>::try_from(Vec::from_iter(facts)) {
        Ok([Fact::Details(Details::Claim(details)), Fact::Claim(Some(claim))]) => {
            Ok((claim, details.map(|details| *details).unwrap_or_default(), identity.version()))
        }
        _ => Err("it is not a claim".into()),
    }
}
