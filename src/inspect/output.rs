//! Printing an answer, as a table or as JSON.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;

use super::page::Page;
use crate::terminal;

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Table,
    Json,
}

// A doc comment would become the description of each command that has the flag.
#[derive(clap::Args)]
pub struct Output {
    /// A table for people, or JSON with sizes in bytes
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl Output {
    pub fn print<T: Serialize>(&self, answer: &T, draw: impl FnOnce(&mut Page, &T)) -> Result<()> {
        match self.output {
            Format::Json => print(&(serde_json::to_string_pretty(answer)? + "\n")),
            Format::Table => {
                let mut page = Page::default();
                draw(&mut page, answer);
                write(anstream::stdout(), page.styled())
            }
        }
    }
}

/// Prints `text` as it is.
pub fn print(text: &str) -> Result<()> {
    write(io::stdout(), text)
}

/// A reader that leaves early, as `head` does, is no error and must not change the exit code.
fn write(mut out: impl Write, text: &str) -> Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

/// Says something beside the output.
pub fn tell(text: &str) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "headroom: {}", terminal::printable(text));
}
