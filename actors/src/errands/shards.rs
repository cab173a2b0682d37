//! Which of the store's ConfigMaps each reservation is kept in. There are several, to stay below the size limit of
//! one and to keep each write small. Readers take them all, so the choice is no part of the format.

use std::collections::HashMap;

use headroom_ledger::Reservation;

pub(super) const SHARDS: usize = 16;

/// A shard takes new reservations until it has this many, so that callers who narrow together share one write.
const SMALL_SHARD: usize = 64;

/// Returns each shard's new content, sorted by ID, given what each has now.
///
/// A reservation stays where it is. Shards are written independently, so one that moved could be lost between
/// the write that takes it out and the write that puts it in.
pub(super) fn distribute<'a>(
    reservations: Vec<Reservation>,
    present: impl Iterator<Item = &'a [Reservation]>,
) -> Vec<Vec<Reservation>> {
    let mut shard_of: HashMap<&str, usize> = HashMap::new();
    for (shard, content) in present.enumerate() {
        shard_of.extend(content.iter().map(|reservation| (&*reservation.id, shard)));
    }
    let (mut contents, mut new) = (vec![Vec::new(); SHARDS], Vec::new());
    for reservation in reservations {
        match shard_of.get(&*reservation.id) {
            Some(&shard) => contents[shard].push(reservation),
            None => new.push(reservation),
        }
    }
    for reservation in new {
        // The shards fill in turn, `SMALL_SHARD` reservations at a time.
        let shard = (0..SHARDS).min_by_key(|&shard| contents[shard].len() / SMALL_SHARD).unwrap_or(0);
        contents[shard].push(reservation);
    }
    for content in &mut contents {
        content.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    }
    contents
}

#[cfg(test)]
mod tests {
    use headroom_ledger::{MAX_RESERVATIONS, Time};

    use super::*;

    fn reservations(ids: std::ops::Range<usize>) -> Vec<Reservation> {
        ids.map(|id| Reservation { id: id.to_string().into(), pool: "vg".into(), size: 1, expires: Time(0) })
            .collect()
    }

    #[test]
    fn a_reservation_stays_in_its_shard_and_new_ones_share_the_first() {
        let mut present = vec![Vec::new(); SHARDS];
        (present[5], present[9]) = (reservations(0..2), reservations(2..3));
        let contents = distribute(reservations(1..6), present.iter().map(Vec::as_slice));
        (present[0], present[5]) = (reservations(3..6), reservations(1..2));
        assert_eq!(contents, present);
    }

    #[test]
    fn many_reservations_are_spread_evenly() {
        let contents = distribute(reservations(0..MAX_RESERVATIONS), std::iter::empty());
        assert_eq!(contents.iter().map(Vec::len).sum::<usize>(), MAX_RESERVATIONS);
        assert!(contents.iter().all(|content| content.len() <= MAX_RESERVATIONS / SHARDS + SMALL_SHARD));
    }
}
