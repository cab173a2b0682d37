//! Kubernetes conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Keeps the time of the last transition unless the status changes, so that a repeat is no change.
pub fn set(
    conditions: &mut Vec<Condition>,
    type_: &str,
    holds: bool,
    reason: &str,
    message: &str,
    generation: Option<i64>,
) {
    /// Messages may quote a resource, and the schema refuses one above 32,768 characters.
    const MAX_MESSAGE_BYTES: usize = 4096;
    let status = if holds { "True" } else { "False" };
    let unchanged = find(conditions, type_).filter(|condition| condition.status == status);
    let since =
        unchanged.map_or_else(|| Time(jiff::Timestamp::now()), |old| old.last_transition_time.clone());
    let condition = Condition {
        type_: type_.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
        observed_generation: generation,
        last_transition_time: since,
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}
