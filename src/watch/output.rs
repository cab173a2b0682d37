//! The one place that writes. Text is made inert here, so no other module can forget to.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use crate::terminal::printable;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Lines that are printed together.
pub type Block = Vec<Line>;

#[derive(Default)]
pub struct Line(Vec<Span>);

struct Span {
    style: Style,
    text: String,
    link: Option<PathBuf>,
}

impl Line {
    /// A line that starts `[14:03:07] [source] `.
    pub fn stamped(time: Timestamp, source: &str) -> Self {
        let clock = time.to_zoned(TimeZone::system()).strftime("[%H:%M:%S] ").to_string();
        Self::default().with(DIM, clock).with(CYAN, format!("[{source}] "))
    }

    /// Something that the tool itself has to say.
    pub fn notice(text: impl Into<String>) -> Self {
        Self::stamped(Timestamp::now(), "watch").with(YELLOW, text)
    }

    pub fn with(self, style: Style, text: impl Into<String>) -> Self {
        self.with_link(style, text, None)
    }

    pub fn with_link(mut self, style: Style, text: impl Into<String>, link: Option<PathBuf>) -> Self {
        self.0.push(Span { style, text: text.into(), link });
        self
    }

    pub fn plain(&self) -> String {
        self.0.iter().map(|span| printable(&span.text)).collect()
    }

    fn styled(&self) -> String {
        let mut line = String::new();
        for Span { style, text, link } in &self.0 {
            let text = printable(text);
            let _ = match link {
                None => write!(line, "{style}{text}{style:#}"),
                Some(path) => {
                    write!(line, "\x1b]8;;{}\x1b\\{style}{text}{style:#}\x1b]8;;\x1b\\", file_url(path))
                }
            };
        }
        line
    }
}

fn file_url(path: &Path) -> String {
    let encode = |&byte: &u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'/' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("file://{}", path.as_os_str().as_encoded_bytes().iter().map(encode).collect::<String>())
}

/// A task's way to the printer.
#[derive(Clone)]
pub struct Screen(pub mpsc::Sender<Block>);

impl Screen {
    pub async fn show(&self, block: Block) {
        if !block.is_empty() {
            // The printer only goes when the process does.
            let _ = self.0.send(block).await;
        }
    }
}

/// Standard output, and the copy that `--log` asks for.
pub struct Output {
    /// Leaves out styles and links unless it is a terminal that wants them.
    stdout: anstream::Stdout,
    copy: Option<File>,
}

impl Output {
    pub fn new(log: Option<&Path>) -> Self {
        let copy = log.and_then(|path| {
            let opened = File::options().create(true).append(true).open(path);
            opened.inspect_err(|error| warn(&format!("cannot open {}: {error}", path.display()))).ok()
        });
        Self { stdout: anstream::stdout(), copy }
    }

    pub fn print(&mut self, block: &[Line]) -> io::Result<()> {
        let text =
            |render: fn(&Line) -> String| block.iter().map(|line| render(line) + "\n").collect::<String>();
        if let Some(file) = &mut self.copy
            && let Err(error) = file.write_all(text(Line::plain).as_bytes())
        {
            warn(&format!("the --log file ends here: {error}"));
            self.copy = None;
        }
        self.stdout.write_all(text(Line::styled).as_bytes())
    }
}

/// Reports a fault that does not end the watch.
pub fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "headroom: warning: {}", printable(text));
}

/// The terminal's width, if the output goes to one.
pub fn width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_escapes_reach_the_terminal() {
        let line = Line::default().with_link(RED, "a\x1b[2J", Some("/x y\x1b".into()));
        assert_eq!(line.plain(), "a\\u{1b}[2J");
        assert_eq!(line.styled(), "\x1b]8;;file:///x%20y%1B\x1b\\\x1b[31ma\\u{1b}[2J\x1b[0m\x1b]8;;\x1b\\");
    }
}
