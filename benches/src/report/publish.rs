//! Gives a report out.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::findings::Report;
use super::{plot, tables};

/// Prints the tables, and writes `NAME.json`, `NAME.md` and, if there is a curve, `latency.svg`.
pub fn publish(report: &mut Report, folder: &Path, name: &str) -> Result<()> {
    let tables = tables::of(report);
    if tables.is_empty() {
        return Ok(());
    }
    let heading = format!("{}. Seed {}.\n", report.machine, report.seed);
    let text = |render: fn(&tables::Table) -> String| {
        tables.iter().fold(heading.clone(), |text, table| text + "\n" + &render(table))
    };
    report.curve.sort_by_key(|point| point.nodes);
    let mut files = vec![
        (format!("{name}.json"), serde_json::to_string_pretty(report)? + "\n"),
        (format!("{name}.md"), text(tables::Table::markdown)),
    ];
    if report.curve.len() > 1 {
        files.push(("latency.svg".into(), plot::svg(&report.curve)));
    }
    let mut printed = text(tables::Table::aligned) + "\n";
    for (name, content) in files {
        let path = folder.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        printed += &format!("Wrote {}\n", path.display());
    }
    Ok(io::stdout().write_all(printed.as_bytes())?)
}
