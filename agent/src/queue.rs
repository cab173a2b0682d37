//! The order of passes: first come, first served, each job at most once, failures later.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

/// The wait after a failure doubles this many times, and then stays.
const MAX_DOUBLINGS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Scan,
    Group(String),
    Set(String),
    Volume(String),
    Snapshot(String),
}

impl Job {
    pub fn kind_and_name(&self) -> (&'static str, &str) {
        match self {
            Self::Scan => ("scan", ""),
            Self::Group(name) => ("lvmvolumegroups", name),
            Self::Set(name) => ("lvmvolumegroupsets", name),
            Self::Volume(name) => ("lvmlogicalvolumes", name),
            Self::Snapshot(name) => ("lvmlogicalvolumesnapshots", name),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    ready: VecDeque<Job>,
    queued: HashSet<Job>,
    delayed: HashMap<Job, Instant>,
    failures: HashMap<Job, u32>,
}

impl Queue {
    /// The job's own resource changed, which may have cured it: any back-off ends.
    pub fn wake(&mut self, job: Job) {
        self.delayed.remove(&job);
        self.nudge(job);
    }

    /// Something near the job changed. A job that is backing off keeps waiting.
    pub fn nudge(&mut self, job: Job) {
        if !self.delayed.contains_key(&job) && self.queued.insert(job.clone()) {
            self.ready.push_back(job);
        }
    }

    pub fn delay(&mut self, job: Job, until: Instant) {
        if self.queued.remove(&job) {
            self.ready.retain(|waiting| *waiting != job);
        }
        self.delayed.insert(job, until);
    }

    /// Returns the wait before the next attempt.
    pub fn failed(&mut self, job: Job, first_wait: Duration, now: Instant) -> Duration {
        let failures = self.failures.entry(job.clone()).or_default();
        // Not backon, which doubles in `f32`: the log would say that it waits 200.000003ms.
        let wait = first_wait * (1 << *failures);
        *failures = MAX_DOUBLINGS.min(*failures + 1);
        self.delay(job, now + wait);
        wait
    }

    pub fn succeeded(&mut self, job: &Job) {
        self.failures.remove(job);
    }

    pub fn pop(&mut self, now: Instant) -> Option<Job> {
        let due: Vec<_> = self.delayed.extract_if(|_, until| *until <= now).collect();
        due.into_iter().for_each(|(job, _)| self.nudge(job));
        let job = self.ready.pop_front()?;
        self.queued.remove(&job);
        Some(job)
    }

    pub fn is_waiting(&self, job: &Job) -> bool {
        self.queued.contains(job)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.values().min().copied()
    }

    pub fn depth(&self) -> usize {
        self.ready.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_job_waits_once_and_in_order() {
        let (mut queue, volume) = (Queue::default(), Job::Volume("a".into()));
        [volume.clone(), Job::Scan, volume.clone()].into_iter().for_each(|job| queue.wake(job));
        assert_eq!(std::iter::from_fn(|| queue.pop(Instant::now())).collect::<Vec<_>>(), [volume, Job::Scan]);
    }

    #[test]
    fn the_wait_doubles_up_to_a_limit_until_a_success() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let waits: Vec<_> = (0..9).map(|_| queue.failed(Job::Scan, SECOND, now).as_secs()).collect();
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 64, 64]);
        queue.succeeded(&Job::Scan);
        assert_eq!(queue.failed(Job::Scan, SECOND, now), SECOND);
    }

    #[test]
    fn a_fraction_of_a_second_doubles_exactly() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let waits = [(); 3].map(|()| queue.failed(Job::Scan, Duration::from_millis(100), now));
        assert_eq!(waits, [100, 200, 400].map(Duration::from_millis));
    }

    #[test]
    fn only_time_or_its_own_change_ends_a_back_off() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.nudge(Job::Scan);
        queue.failed(Job::Scan, SECOND, now);
        queue.nudge(Job::Scan);
        assert_eq!((queue.pop(now), queue.next_due()), (None, Some(now + SECOND)));
        assert_eq!(queue.pop(now + SECOND), Some(Job::Scan));
        queue.failed(Job::Scan, SECOND, now);
        queue.wake(Job::Scan);
        assert_eq!(queue.pop(now), Some(Job::Scan));
    }
}
