//! Logs on stderr: text for a terminal, JSON lines for anything else. Either way, the characters that a terminal
//! would obey are spelled out here, so that no caller has to think of them.

use std::io::{self, BufWriter, IsTerminal, Write, stderr};

use anstream::{AutoStream, ColorChoice};
use headroom_cluster::escape;
use slog::{Drain, Level, Logger, OwnedKVList, Record, o};
use slog_async::{Async, AsyncGuard, OverflowStrategy};
use slog_term::{Decorator, RecordDecorator};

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
        queue(Box::new(slog_term::FullFormat::new(InertText(decorator.build())).build().ignore_res()))
    } else {
        let json = slog_json::Json::new(InertJson(BufWriter::new(stderr()))).set_flush(true);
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

/// The encoder writes whole characters at a time.
struct InertJson<W>(W);

impl<W: Write> Write for InertJson<W> {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        self.0.write_all(escape::json(&String::from_utf8_lossy(part)).as_bytes())?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct InertText<D>(D);

impl<D: Decorator> Decorator for InertText<D> {
    fn with_record<F>(&self, record: &Record<'_>, values: &OwnedKVList, write: F) -> io::Result<()>
    where
        F: FnOnce(&mut dyn RecordDecorator) -> io::Result<()>,
    {
        self.0.with_record(record, values, |line| write(&mut InertLine { line, is_in_whitespace: false }))
    }
}

struct InertLine<'a> {
    line: &'a mut dyn RecordDecorator,
    /// The newline that ends a record is written as whitespace, and must stay one.
    is_in_whitespace: bool,
}

impl Write for InertLine<'_> {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        if self.is_in_whitespace {
            return self.line.write(part);
        }
        self.line.write_all(escape::printable(&String::from_utf8_lossy(part)).as_bytes())?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.line.flush()
    }
}

/// Passes each of these calls on, since they choose the colours.
macro_rules! pass_on {
    ($($method:ident),*) => {$(
        fn $method(&mut self) -> io::Result<()> {
            self.is_in_whitespace = false;
            self.line.$method()
        }
    )*};
}

impl RecordDecorator for InertLine<'_> {
    fn start_whitespace(&mut self) -> io::Result<()> {
        self.is_in_whitespace = true;
        self.line.start_whitespace()
    }

    pass_on!(
        reset,
        start_msg,
        start_timestamp,
        start_level,
        start_comma,
        start_key,
        start_value,
        start_separator
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_for_a_terminal_is_one_inert_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let decorator = InertText(slog_term::PlainSyncDecorator::new(file.reopen().unwrap()));
        let log = Logger::root(slog_term::FullFormat::new(decorator).build().fuse(), o!());
        slog::info!(log, "a\x1b[2J"; "why" => "b\n\u{202e}");
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.ends_with(" a\\u{1b}[2J, why: b\\n\\u{202e}\n"), "{text:?}");
    }
}
