//! Logs on stderr: text for a terminal, JSON lines for anything else.

use std::io::{IsTerminal, stderr};

use anstream::{AutoStream, ColorChoice};
use slog::{Drain, Level, Logger, o};
use slog_async::{Async, AsyncGuard, OverflowStrategy};

/// Records that may wait for a slow stderr. Past it they are dropped and counted, so no request ever waits.
const QUEUE_LENGTH: usize = 1024;

/// Starts logging at `level`, from 0 (errors) to 4 (trace). Dropping the guard writes out what is queued.
pub fn start(level: u8) -> (Logger, AsyncGuard) {
    let queue = |drain: Box<dyn Drain<Ok = (), Err = slog::Never> + Send>| {
        Async::new(drain)
            .chan_size(QUEUE_LENGTH)
            .overflow_strategy(OverflowStrategy::DropAndReport)
            .thread_name("log".into())
            .build_with_guard()
    };
    let (drain, guard) = if stderr().is_terminal() {
        let decorator = slog_term::TermDecorator::new().stderr();
        let plain = AutoStream::choice(&stderr()) == ColorChoice::Never;
        let decorator = if plain { decorator.force_plain() } else { decorator };
        queue(Box::new(slog_term::FullFormat::new(decorator.build()).build().ignore_res()))
    } else {
        let json = slog_json::Json::new(std::io::BufWriter::new(stderr())).set_flush(true);
        queue(Box::new(json.add_default_keys().build().ignore_res()))
    };
    let level = match level {
        0 => Level::Error,
        1 => Level::Warning,
        2 => Level::Info,
        3 => Level::Debug,
        _ => Level::Trace,
    };
    (Logger::root(drain.filter_level(level).ignore_res(), o!()), guard)
}
