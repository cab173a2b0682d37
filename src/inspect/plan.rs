//! `headroom plan`: whether a workload's storage would fit, and where.

use std::path::PathBuf;

use anyhow::Result;
use headroom_cluster::inquiry::{Plan, PlannedPod, PlannedWorkload, RoundedSize};
use headroom_cluster::names::short_name;

use super::output::Output;
use super::page::{BAD, BOLD, Column, DIM, GOOD, PLAIN, Page, Text};
use super::source::{self, Pods, Respondent};
use super::{explain, manifests};

const STORAGE_ONLY: &str = "This judges storage only: not CPU, memory, taints, node selectors or affinity.";

/// Say whether a workload's storage would fit, how many replicas, and where; changes nothing
#[derive(clap::Args)]
#[command(after_help = format!("{STORAGE_ONLY}\nExits with 0 if every pod fits, 1 if some do not, and 2 on an error."))]
pub struct Args {
    /// A file or folder of manifests, as for `kubectl apply`; - is standard input. May be repeated
    #[arg(long, short, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// Plan as if this node were gone. May be repeated
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    without: Vec<String>,
    /// Plan this many replicas of each workload, whatever its manifest says
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u32>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: source::Args,
}

/// Returns whether every pod fits.
pub async fn run(args: Args) -> Result<bool> {
    let (manifests, namespace) = (manifests::read(&args.filename)?, args.source.namespace().await?);
    let ask = async || {
        Ok(match args.source.open(Pods::Running, &manifests).await? {
            Respondent::Service(service) => {
                let replicas = args.replicas.map(|count| count.to_string());
                let mut query = vec![("namespace", namespace.as_str())];
                query.extend(replicas.as_deref().map(|count| ("replicas", count)));
                query.extend(args.without.iter().map(|node| ("without", node.as_str())));
                service.ask("/v1/plan", &query, Some(&manifests)).await?
            }
            Respondent::Objects(objects) => {
                let question = objects.question(&manifests, &namespace, args.replicas)?;
                let (sketch, notes) = objects.sketch(&question.sources());
                let mut plan = question.plan(sketch, &args.without, || true)?;
                plan.notes.extend(notes);
                plan
            }
        })
    };
    Ok(args.output.show(ask, draw).await?.fits)
}

fn draw(page: &mut Page, plan: &Plan) {
    page.line(Text::new(if plan.fits { GOOD.bold() } else { BAD.bold() }, &plan.summary));
    plan.workloads.iter().for_each(|workload| draw_workload(page, workload));
    page.gap();
    let pools = &plan.pools;
    page.table(
        "  ",
        [
            Column::of_text("POOL", pools, |it| Text::plain(&it.pool.name)),
            Column::of_figures("AVAILABLE", pools, |it| Text::size(it.pool.available)),
            Column::of_figures("PLANNED", pools, |it| Text::plain(RoundedSize::Up(it.planned).to_string())),
            Column::of_figures("LEFT", pools, |it| Text::size(it.pool.available.saturating_sub(it.planned))),
        ],
    );
    for refusal in plan.workloads.iter().filter_map(|workload| workload.refusal.as_ref()) {
        page.gap();
        page.line(Text::new(BAD.bold(), &refusal.summary));
        explain::draw_reasons(page, refusal);
    }
    page.gap();
    page.line(Text::new(DIM, STORAGE_ONLY));
    page.notes(&plan.notes);
}

fn draw_workload(page: &mut Page, workload: &PlannedWorkload) {
    page.gap();
    let count = format!(": room for {} of {}", workload.fit_count, workload.pods.len());
    page.line(Text::new(BOLD, format!("{} {}", workload.kind, workload.name)).and(PLAIN, count));
    // Pods that have no node would fill the screen with one and the same line.
    let alike = |a: &PlannedPod, b: &PlannedPod| {
        a.node.is_none() && b.node.is_none() && (a.fits, a.needed) == (b.fits, b.needed)
    };
    let runs: Vec<&[PlannedPod]> = workload.pods.chunk_by(alike).collect();
    let short = |pod: &PlannedPod| short_name(&pod.name).to_owned();
    let name = |run: &&[PlannedPod]| match run {
        [first, .., last] => Text::plain(format!("{} to {}", short(first), short(last))),
        _ => Text::plain(short(&run[0])),
    };
    let needed = |run: &&[PlannedPod]| match run[0].needed {
        0 => Text::size(0),
        bytes => Text::plain(RoundedSize::Up(bytes).to_string()),
    };
    let node = |run: &&[PlannedPod]| match &run[0].node {
        Some(node) => Text::new(GOOD, node),
        None if run[0].fits => Text::new(DIM, "any (no managed claim)"),
        None => Text::new(BAD, "does not fit"),
    };
    page.table(
        "  ",
        [
            Column::of_text("POD", &runs, name),
            Column::of_figures("NEW SPACE", &runs, needed),
            Column::of_text("NODE", &runs, node),
        ],
    );
}
