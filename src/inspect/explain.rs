//! `headroom explain`: why a pod fits where it does, and not elsewhere.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use headroom_cluster::inquiry::{Detail, Group, NodeReport, PodReport, Question, RoundedSize, counted};
use headroom_cluster::names::{is_dns_label, is_object_name};
use headroom_ledger::view::Need;

use super::output::Output;
use super::page::{BAD, BOLD, Column, DIM, GOOD, PLAIN, Page, Text, WARY, some_of};
use super::source::{self, Objects, Pods, Respondent};
use super::{manifests, pools};

const HOLDERS_SHOWN: usize = 3;

/// Say on which nodes a pod's storage fits, why not on the others, and what would help
#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if the pod fits on some node, 1 if on none, and 2 on an error.")]
pub struct Args {
    /// The pod, as NAME or NAMESPACE/NAME
    #[arg(required_unless_present = "filename")]
    pod: Option<String>,
    /// Explain the pod in these manifests, with any new claims and classes there; - is standard input
    #[arg(long, short, value_name = "FILE", conflicts_with = "pod")]
    filename: Vec<PathBuf>,
    /// Show every node, and not just the nearest five for each cause
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: source::Args,
}

/// Returns whether the pod fits.
pub async fn run(args: Args) -> Result<bool> {
    let (manifests, namespace) = (manifests::read(&args.filename)?, args.source.namespace().await?);
    let pod = args.pod.as_deref().map(|pod| full_name(pod, &namespace)).transpose()?;
    let pods = pod.as_deref().map_or(Pods::Running, Pods::RunningAnd);
    let ask = async || {
        Ok(match args.source.open(pods, &manifests).await? {
            Respondent::Service(service) => {
                let all = ("all", if args.all { "true" } else { "false" });
                match &pod {
                    Some(pod) => service.ask("/v1/explain", &[("pod", pod), all], None).await?,
                    None => {
                        service
                            .ask("/v1/explain", &[("namespace", &namespace), all], Some(&manifests))
                            .await?
                    }
                }
            }
            Respondent::Objects(objects) => {
                let (question, node) = match &pod {
                    Some(pod) => objects.find_pod(pod).map(|(pod, node)| (Question::about_pod(pod), node))?,
                    None => (objects.question(&manifests, &namespace, Some(1))?, None),
                };
                let mut report = explain(*objects, &question, args.all)?;
                report
                    .notes
                    .splice(..0, node.map(|node| format!("The pod has been placed already, on {node}.")));
                report
            }
        })
    };
    Ok(args.output.show(ask, draw).await?.fits)
}

fn explain(objects: Objects, question: &Question, all: bool) -> Result<PodReport> {
    let (sketch, notes) = objects.sketch(&question.sources());
    let detail = if all { Detail::AllNodes } else { Detail::NearestNodes };
    let mut report = question.explain(sketch, detail).map_err(|why| anyhow!(why))?;
    report.notes.extend(notes);
    Ok(report)
}

/// Also takes `pod/NAME`, which is what `kubectl get -o name` prints.
fn full_name(pod: &str, namespace: &str) -> Result<String> {
    let (namespace, name) = match pod.split_once('/') {
        Some(("pod" | "pods", name)) => (namespace, name),
        Some(both) => both,
        None => (namespace, pod),
    };
    ensure!(
        is_object_name(name) && is_dns_label(namespace),
        "{pod:?} is not a pod's name; give NAME or NAMESPACE/NAME, or a file with -f"
    );
    Ok(format!("{namespace}/{name}"))
}

fn draw(page: &mut Page, report: &PodReport) {
    page.line(Text::new(if report.fits { GOOD.bold() } else { BAD.bold() }, &report.summary));
    if !report.fits || !report.claims.is_empty() {
        draw_reasons(page, report);
    }
    if report.fits {
        page.gap();
        page.line(Text::new(
            DIM,
            "This judges storage only. If the pod stays Pending, its events name the other cause.",
        ));
    }
    page.notes(&report.notes);
}

pub fn draw_reasons(page: &mut Page, report: &PodReport) {
    page.gap();
    let claims = &report.claims;
    page.table(
        "  ",
        [
            Column::of_text("CLAIM", claims, |claim| Text::plain(&claim.name)),
            Column::of_text("CLASS", claims, |claim| Text::plain(claim.class.as_deref().unwrap_or("-"))),
            Column::of_text("DRIVER", claims, |claim| Text::plain(&claim.driver)),
            Column::of_text("STATE", claims, |claim| {
                Text::plain(if claim.bound { "bound" } else { "unbound" })
            }),
            Column::of_figures("NEEDS", claims, |claim| {
                Text::plain(RoundedSize::Up(claim.needed).to_string())
            }),
        ],
    );
    report.groups.iter().for_each(|group| draw_group(page, group));
    if let Some(miss) = &report.nearest_miss {
        page.gap();
        let miss = format!("{}, short by {}.", miss.node, RoundedSize::Up(miss.short_by));
        page.line(Text::new(BOLD, "Nearest miss: ").and(PLAIN, miss));
    }
    if !report.remedies.is_empty() {
        page.gap();
        page.line(Text::new(BOLD, "What would make it fit:"));
        report.remedies.iter().for_each(|remedy| page.line(Text::plain(format!("  - {remedy}"))));
    }
}

struct Row<'a> {
    node: &'a NodeReport,
    need: &'a Need,
    is_first_of_node: bool,
}

fn draw_group(page: &mut Page, group: &Group) {
    page.gap();
    let count = counted(group.count, "node");
    page.line(match group.cause.zip(group.message.as_ref()) {
        None => Text::new(GOOD.bold(), "fits").and(BOLD, format!(", {count}")),
        Some((cause, message)) => {
            Text::new(BAD.bold(), cause.code()).and(BOLD, format!(", {count}: ")).and(PLAIN, message)
        }
    });
    let (with_figures, mut bare): (Vec<_>, Vec<_>) =
        group.nodes.iter().partition(|node| !node.needs.is_empty());
    let rows = with_figures.iter().flat_map(|&node| {
        node.needs.iter().enumerate().map(move |(index, need)| Row {
            node,
            need,
            is_first_of_node: index == 0,
        })
    });
    let mut rest = group.count.saturating_sub(with_figures.len());
    // Where others need space, a node that has the data already is the better one.
    if group.cause.is_none() && !with_figures.is_empty() && !bare.is_empty() {
        let names = some_of(bare.iter().map(|it| &*it.node), bare.len());
        page.line(Text::plain(format!("  With no new space: {names}")));
        rest = rest.saturating_sub(bare.len());
        bare.clear();
    }
    draw_figures(page, &rows.collect::<Vec<_>>());
    let hint = if group.count > group.nodes.len() { " (`explain --all` lists them)" } else { "" };
    if !bare.is_empty() {
        page.line(
            Text::plain(format!("  {}", some_of(bare.iter().map(|it| &*it.node), rest))).and(DIM, hint),
        );
    } else if rest > 0 {
        page.line(Text::plain(format!("  and {rest} more")).and(DIM, hint));
    }
}

fn draw_figures(page: &mut Page, rows: &[Row<'_>]) {
    let once = |row: &Row<'_>, text: String| Text::plain(if row.is_first_of_node { &text } else { "" });
    let names = [
        Column::of_text("NODE", rows, |row| once(row, row.node.node.to_string())),
        Column::of_text("POOL", rows, |row| Text::plain(&row.need.pool.name)),
    ];
    let short_by = |row: &Row<'_>| match row.need.short_by {
        0 => Text::default(),
        bytes => Text::new(BAD, RoundedSize::Up(bytes).to_string()),
    };
    let verdict = [
        Column::of_figures("NEEDED", rows, |row| Text::plain(RoundedSize::Up(row.need.needed).to_string())),
        Column::of_figures("MAX VOLUME", rows, |row| {
            let maximum = row.need.pool.maximum_volume_size;
            maximum.map(|size| Text::plain(RoundedSize::Down(size).to_string())).unwrap_or_default()
        }),
        Column::of_figures("SHORT BY", rows, short_by),
        Column::of_figures("SCORE", rows, |row| {
            once(row, row.node.score.map(|it| it.to_string()).unwrap_or_default())
        }),
        Column::of_figures("WRITTEN", rows, |row| pools::written(&row.need.pool)),
    ];
    let pools: Vec<_> = rows.iter().map(|row| &row.need.pool).collect();
    page.table("  ", names.into_iter().chain(pools::figures(&pools)).chain(verdict));

    let mut named = std::collections::HashSet::new();
    for Need { pool, held_by, .. } in rows.iter().map(|row| row.need) {
        if held_by.is_empty() || !named.insert(&pool.name) {
            continue;
        }
        let shown = &held_by[..held_by.len().min(HOLDERS_SHOWN)];
        let mut holders: Vec<String> = shown
            .iter()
            .map(|it| format!("{} {} ({})", it.id, RoundedSize::Down(it.size), it.state.name()))
            .collect();
        let rest = shown.iter().fold(pool.held, |rest, holder| rest.saturating_sub(holder.size));
        holders.extend((rest > 0).then(|| format!("others {}", RoundedSize::Down(rest))));
        page.line(Text::new(WARY, format!("  held in {}: ", pool.name)).and(PLAIN, holders.join(", ")));
    }
}
