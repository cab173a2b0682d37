//! A line on the terminal that says what a long command is doing. Anything but a terminal gets nothing.

use std::fmt::Write;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

use crate::terminal::printable;

/// A command that is done by then shows no line.
const SHOWN_AFTER: Duration = Duration::from_millis(500);
const REDRAWN_EVERY: Duration = Duration::from_millis(200);

/// There is one terminal, so code at any depth may name the step.
static STEP: Mutex<String> = Mutex::new(String::new());

/// Shows the line while `work` runs, and clears it.
pub async fn during<T>(work: impl Future<Output = T>) -> T {
    step("");
    let line = |state: &ProgressState, out: &mut dyn Write| {
        let step = STEP.lock().unwrap_or_else(PoisonError::into_inner);
        if state.elapsed() >= SHOWN_AFTER && !step.is_empty() {
            let _ = write!(out, "{}s  {}", state.elapsed().as_secs(), printable(&step));
        }
    };
    let style = ProgressStyle::with_template("{line}").expect("the template is valid").with_key("line", line);
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAWN_EVERY);
    }
    work.await
}

/// Names what is being done from now on.
pub fn step(what: impl Into<String>) {
    *STEP.lock().unwrap_or_else(PoisonError::into_inner) = what.into();
}
