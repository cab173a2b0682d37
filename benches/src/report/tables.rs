//! A report as tables of text.

use super::findings::{Figure, Limit, Report, Run};

pub struct Table {
    /// A heading that starts with `>` is of a column of numbers.
    headings: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

/// The targets come last, where a terminal leaves them in view.
pub fn of(report: &Report) -> Vec<Table> {
    let tables = [latencies(report), usage(report), bursts(report), agent(report), targets(report)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn latencies(report: &Report) -> Table {
    let mut rows = Vec::new();
    for run in &report.runs {
        for (call, latency) in &run.latencies {
            let mut row = vec![run.name.clone(), call.name().into(), latency.count.to_string()];
            row.extend([latency.p50_seconds, latency.p99_seconds, latency.max_seconds].map(seconds));
            rows.push(row);
        }
    }
    Table { headings: &["Run", "Call", ">Count", ">p50", ">p99", ">Max"], rows }
}

fn usage(report: &Report) -> Table {
    let row = |run: &Run| {
        let (process, mailbox) = (run.usage.process, run.usage.mailbox);
        let per_second = |rate| Figure::PerSecond(rate).to_string();
        let cells = [
            Some(run.name.clone()),
            run.rounds_per_second.map(per_second),
            run.pods_placed.map(|pods| pods.to_string()),
            run.watch_events_per_second.map(per_second),
            process.map(|it| format!("{:.0}%", 100.0 * it.cpu_seconds / run.usage.seconds)),
            process.map(|it| Figure::Bytes(it.resident_bytes).to_string()),
            process.map(|it| Figure::Bytes(it.peak_resident_bytes).to_string()),
            mailbox.map(|it| it.depth.to_string()),
            mailbox.map(|it| seconds(it.mean_wait_seconds)),
            mailbox.map(|it| format!("≤ {}", seconds(it.p99_wait_seconds))),
        ];
        cells.map(Option::unwrap_or_default).into()
    };
    Table {
        headings: &[
            "Run",
            ">Rounds",
            ">Placed",
            ">Events",
            ">CPU",
            ">Resident",
            ">Peak",
            ">Mailbox",
            ">Mean wait",
            ">p99 wait",
        ],
        rows: report.runs.iter().filter(|run| run.usage.seconds > 0.0).map(row).collect(),
    }
}

fn bursts(report: &Report) -> Table {
    let rows = report.bursts.iter().map(|burst| {
        let placed = format!("{} of {}", burst.placed, burst.pods);
        vec![
            burst.guard.into(),
            placed,
            burst.failed_provisionings.to_string(),
            format!("{:.1} s", burst.seconds),
        ]
    });
    Table {
        headings: &["Guard", ">Placed", ">Failed provisionings", ">Last placed after"],
        rows: rows.collect(),
    }
}

fn agent(report: &Report) -> Table {
    let rows = report.agent.iter().map(|case| {
        vec![
            case.name.clone(),
            seconds(case.agent_seconds),
            seconds(case.bare_seconds),
            format!("{:.2}", case.ratio),
            format!("{:.2}", case.ratio_to_lvcreate),
        ]
    });
    Table {
        headings: &["Case", ">Agent", ">Bare lvcreate and lvs", ">Ratio", ">Ratio to lvcreate alone"],
        rows: rows.collect(),
    }
}

fn targets(report: &Report) -> Table {
    let rows = report.targets.iter().map(|target| {
        let limit = match target.limit {
            Limit::AtMost(most) => format!("≤ {most}"),
            Limit::AtLeast(least) => format!("≥ {least}"),
        };
        vec![
            target.name.clone(),
            target.measured.to_string(),
            target.against.clone(),
            target.base.to_string(),
            format!("{:.2}", target.ratio),
            limit,
            if target.is_met { "met" } else { "MISSED" }.into(),
        ]
    });
    Table {
        headings: &["Figure", ">Measured", "Against", ">Base", ">Ratio", ">Target", "Result"],
        rows: rows.collect(),
    }
}

fn seconds(seconds: f64) -> String {
    Figure::Seconds(seconds).to_string()
}

impl Table {
    pub fn markdown(&self) -> String {
        let rule = self.headings.iter().map(|it| if it.starts_with('>') { "---:" } else { "---" }.to_owned());
        let lines = [self.titles(), rule.collect()].into_iter().chain(self.rows.iter().cloned());
        lines.map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
    }

    pub fn aligned(&self) -> String {
        let titles = self.titles();
        let lines = || std::iter::once(&titles).chain(&self.rows);
        let pad = |(column, cell): (usize, &String)| {
            let width = lines().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
            if self.headings[column].starts_with('>') {
                format!("{cell:>width$}")
            } else {
                format!("{cell:<width$}")
            }
        };
        let line = |cells: &Vec<String>| cells.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ");
        lines().map(|cells| line(cells).trim_end().to_owned() + "\n").collect()
    }

    fn titles(&self) -> Vec<String> {
        self.headings.iter().map(|heading| heading.trim_start_matches('>').into()).collect()
    }
}
