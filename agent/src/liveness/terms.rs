//! Which Leases are still in their term. Pure.
//!
//! A term is counted on this machine's clock from when a renewal was seen, so a node's clock may be wrong.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// One Lease, as a list showed it.
pub struct Sighting {
    /// `namespace/name`.
    pub lease: String,
    pub version: String,
    pub term: Duration,
    /// Whether the time of renewal that it bears is more than a term ago.
    pub looks_lapsed: bool,
}

struct Term {
    version: String,
    ends: Instant,
    length: Duration,
    /// It was not seen to be renewed, and bears an old time. That lapse came before this process began to look.
    is_doubted: bool,
}

#[derive(Default)]
pub struct Terms {
    terms: HashMap<String, Term>,
    listed: Option<Instant>,
    is_interrupted: bool,
}

impl Terms {
    /// Takes in a whole list. Tells whether it is the first, or shows that a term has ended or a Lease is gone.
    pub fn observe(&mut self, sightings: Vec<Sighting>, now: Instant) -> bool {
        let (mut before, last_list) = (std::mem::take(&mut self.terms), self.listed.replace(now));
        let was_running = |term: &Term| last_list.is_some_and(|then| then < term.ends);
        let is_resumed = std::mem::take(&mut self.is_interrupted);
        let mut has_ended = last_list.is_none();
        for Sighting { lease, version, term: length, looks_lapsed } in sightings {
            let term = match before.remove(&lease).filter(|known| known.version == version) {
                Some(known) if is_resumed && was_running(&known) => Term { ends: now + length, ..known },
                Some(known) => {
                    has_ended |= was_running(&known) && known.ends <= now;
                    known
                }
                None => Term {
                    version,
                    ends: now + length,
                    length,
                    is_doubted: looks_lapsed && last_list.is_none(),
                },
            };
            self.terms.insert(lease, term);
        }
        has_ended || before.values().any(was_running)
    }

    /// The API server could not be reached. Perhaps the agents could not reach it either, so each gets a new term.
    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
    }

    /// As of the last list.
    pub fn is_held(&self, lease: &str) -> bool {
        self.terms.get(lease).is_some_and(|term| !term.is_doubted && self.listed < Some(term.ends))
    }

    pub fn shortest_running(&self) -> Option<Duration> {
        self.terms.values().filter(|term| self.listed < Some(term.ends)).map(|term| term.length).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists one Lease of 60 s at each `(second, version)`, and gives `(has_ended, is_held)` for each list.
    /// Version 0 stands for no Lease, and `None` for a list that fails.
    fn history(looks_lapsed: bool, lists: &[(u64, Option<u32>)]) -> Vec<(bool, bool)> {
        let (mut terms, start, mut outcomes) = (Terms::default(), Instant::now(), Vec::new());
        for &(second, version) in lists {
            let Some(version) = version else {
                terms.interrupt();
                continue;
            };
            let (lease, term) = ("ns/a".to_owned(), Duration::from_secs(60));
            let sighting =
                (version > 0).then(|| Sighting { lease, version: version.to_string(), term, looks_lapsed });
            let has_ended =
                terms.observe(sighting.into_iter().collect(), start + Duration::from_secs(second));
            outcomes.push((has_ended, terms.is_held("ns/a")));
        }
        outcomes
    }

    const FIRST: (bool, bool) = (true, true);
    const HELD: (bool, bool) = (false, true);
    const ENDS: (bool, bool) = (true, false);
    const OVER: (bool, bool) = (false, false);

    #[test]
    fn a_term_ends_once_when_renewals_stop_or_the_lease_goes() {
        let lists = [(0, 1), (50, 2), (109, 2), (110, 2), (120, 2), (130, 3), (140, 0), (150, 0)];
        let outcomes = history(false, &lists.map(|(second, version)| (second, Some(version))));
        assert_eq!(outcomes, [FIRST, HELD, HELD, ENDS, OVER, HELD, ENDS, OVER]);
    }

    #[test]
    fn a_leases_own_time_counts_only_until_it_is_seen_renewed() {
        assert_eq!(history(true, &[(0, Some(1)), (20, Some(2))]), [ENDS, HELD]);
        assert_eq!(history(true, &[(0, Some(1)), (20, Some(1)), (60, Some(1))]), [ENDS, OVER, ENDS]);
    }

    #[test]
    fn an_outage_ends_no_term_and_revives_none() {
        let lists = [(0, Some(1)), (10, None), (300, Some(1)), (360, Some(1)), (370, None), (380, Some(1))];
        assert_eq!(history(false, &lists), [FIRST, HELD, ENDS, OVER]);
    }
}
