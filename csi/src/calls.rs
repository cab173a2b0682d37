//! What every call goes through: one at a time for each volume, and a line in the log.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use slog::{Logger, info, trace, warn};
use tonic::{Code, Response, Status};

use crate::failure::{Failure, Outcome};

pub type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Calls {
    busy: Arc<Mutex<HashSet<String>>>,
    log: Logger,
}

/// The right to change one volume or snapshot, until it is dropped.
pub struct Turn {
    calls: Calls,
    subject: String,
}

impl Calls {
    pub fn new(log: &Logger) -> Self {
        Self { busy: Arc::default(), log: log.clone() }
    }

    pub fn turn(&self, subject: &str) -> Outcome<Turn> {
        if self.busy.lock().unwrap_or_else(PoisonError::into_inner).insert(subject.into()) {
            Ok(Turn { calls: self.clone(), subject: subject.into() })
        } else {
            Err(Failure::new(Code::Aborted, format!("another call for {subject} is in progress")))
        }
    }

    /// Runs a call that changes `subject`.
    pub async fn change<T>(
        &self,
        name: &str,
        subject: &str,
        call: impl Future<Output = Outcome<T>>,
    ) -> Answer<T> {
        let began = Instant::now();
        let outcome = match self.turn(subject) {
            Ok(_turn) => call.await,
            Err(busy) => Err(busy),
        };
        if outcome.is_ok() {
            info!(self.log, "done"; "call" => name, "for" => subject, "seconds" => began.elapsed().as_secs_f64());
        }
        self.answer(name, subject, outcome)
    }

    /// Answers a call that only reads.
    pub fn answer<T>(&self, name: &str, subject: &str, outcome: Outcome<T>) -> Answer<T> {
        match &outcome {
            Ok(_) => trace!(self.log, "answered"; "call" => name, "for" => subject),
            Err(failure) => warn!(self.log, "failed"; "call" => name, "for" => subject, "error" => %failure),
        }
        Ok(Response::new(outcome?))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.calls.busy.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.subject);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_has_one_call_at_a_time() {
        let calls = Calls::new(&Logger::root(slog::Discard, slog::o!()));
        let first = calls.turn("a").unwrap();
        assert_eq!(calls.turn("a").err().map(|busy| busy.code), Some(Code::Aborted));
        assert!(calls.turn("a").is_err() && calls.turn("b").is_ok());
        drop(first);
        assert!(calls.turn("a").is_ok());
    }
}
