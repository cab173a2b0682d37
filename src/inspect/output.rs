//! Printing an answer as a table, JSON or YAML, once or whenever it changes.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use headroom_cluster::escape;
use serde::Serialize;

use super::page::{DIM, Page, Text};
use super::progress;
use crate::terminal;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Each round of `--watch` lists the cluster again, so it rests this many times as long as it took.
const PAUSE_PER_ROUND: u32 = 10;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    Table,
    Wide,
    Json,
    Yaml,
}

// A doc comment would become the description of each command that has these flags.
#[derive(clap::Args)]
pub struct Output {
    /// A table for people, a wide one with every column, or JSON or YAML with sizes in bytes
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Keep asking, and print the answer again whenever it changes
    #[arg(long, short)]
    watch: bool,
}

impl Output {
    /// Prints what `ask` answers, and returns it. With `--watch` it goes on until nobody reads the output.
    pub async fn show<T: Serialize>(
        &self,
        ask: impl AsyncFn() -> Result<T>,
        draw: impl Fn(&mut Page, &T),
    ) -> Result<T> {
        let mut asked = Instant::now();
        let mut answer = progress::during(ask()).await?;
        let mut shown = self.render(&answer, &draw)?;
        let mut reader = self.write(&shown)?;
        while self.watch && reader == Reader::Present {
            tokio::time::sleep(SHORTEST_PAUSE.max(asked.elapsed() * PAUSE_PER_ROUND)).await;
            asked = Instant::now();
            match ask().await {
                Ok(newer) => {
                    answer = newer;
                    let text = self.render(&answer, &draw)?;
                    if text != shown {
                        reader = self.write(&(self.separator() + &text))?;
                        shown = text;
                    }
                }
                // The pod may come back, and so may the cluster.
                Err(error) => {
                    let text = terminal::one_line(&error);
                    if text != shown {
                        tell(&text);
                        shown = text;
                    }
                }
            }
        }
        Ok(answer)
    }

    fn render<T: Serialize>(&self, answer: &T, draw: impl Fn(&mut Page, &T)) -> Result<String> {
        Ok(match self.output {
            Format::Json => escape::json(&serde_json::to_string_pretty(answer)?).into_owned() + "\n",
            Format::Yaml => inert_yaml(answer)?,
            Format::Table | Format::Wide => {
                let mut page = if self.output == Format::Wide { Page::wide() } else { Page::default() };
                draw(&mut page, answer);
                page.styled().into()
            }
        })
    }

    /// What stands between two answers.
    fn separator(&self) -> String {
        match self.output {
            Format::Json => String::new(),
            Format::Yaml => "---\n".into(),
            Format::Table | Format::Wide => {
                let mut page = Page::default();
                page.line(Text::new(DIM, format!("--- {}", jiff::Zoned::now().strftime("%H:%M:%S"))));
                format!("\n{}", page.styled())
            }
        }
    }

    fn write(&self, text: &str) -> Result<Reader> {
        match self.output {
            Format::Json | Format::Yaml => write(io::stdout(), text),
            Format::Table | Format::Wide => write(anstream::stdout(), text),
        }
    }
}

/// Prints `text` as it is.
pub fn print(text: &str) -> Result<()> {
    write(io::stdout(), text).map(drop)
}

#[derive(PartialEq, Eq)]
enum Reader {
    Present,
    Gone,
}

/// A reader that leaves early, as `head` does, is no error and must not change the exit code.
fn write(mut out: impl Write, text: &str) -> Result<Reader> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
        written => written.map(|()| Reader::Present).context("cannot write the output"),
    }
}

/// Says something beside the output.
pub fn tell(text: &str) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "headroom: {}", terminal::printable(text));
}

/// The encoder leaves direction characters as they are. An answer that has one is given as JSON, which is YAML too.
pub fn inert_yaml(value: &impl Serialize) -> Result<String> {
    let yaml = serde_saphyr::to_string(value)?;
    if escape::json(&yaml) == yaml {
        return Ok(yaml);
    }
    Ok(escape::json(&serde_json::to_string_pretty(value)?).into_owned() + "\n")
}
