//! Shows what the harness is doing.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on a terminal, and a line anywhere else. With no `steps`, it shows only the time so far.
pub fn progress(what: &str, steps: usize) -> ProgressBar {
    let template = if steps == 0 { "{elapsed:>4} {msg}" } else { "{elapsed:>4} {bar:30} {pos}/{len} {msg}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        eprintln!("{what}");
    }
    bar.enable_steady_tick(Duration::from_millis(500));
    bar.with_message(what.to_owned())
}
