//! `headroom pools`: where the space went, and the largest claim that each class still takes.

use std::collections::HashSet;

use anyhow::Result;
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::{Classes, counted, doubt_note, stuck_resize_notes};
use headroom_ledger::view::{ClassView, PoolFigures, PoolView};
use serde::{Deserialize, Serialize};

use super::bar;
use super::output::Output;
use super::page::{BAD, BOLD, Column, DIM, Page, Text, WARY, some_of};
use super::selector::Selector;
use super::source::{self, Objects, Pods, Respondent};
use super::terms::Terms;

const NODES_SHOWN: usize = 2;

/// Show each pool's space, and the largest claim that each class can still take
#[derive(clap::Args)]
pub struct Args {
    /// Only the pools of the nodes with these labels, such as topology.kubernetes.io/zone=a
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with = "url")]
    selector: Option<Selector>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: source::Args,
}

#[derive(Deserialize)]
struct Pools {
    pools: Vec<PoolFigures>,
}

#[derive(Serialize)]
struct Report {
    pools: Vec<PoolFigures>,
    totals: Terms,
    classes: Vec<ClassView>,
    notes: Vec<String>,
}

pub async fn run(args: Args) -> Result<()> {
    args.output.show(async || ask(&args).await, draw).await.map(drop)
}

async fn ask(args: &Args) -> Result<Report> {
    let (mut pools, Classes { classes, mut notes }) =
        match args.source.open(Pods::None, &Dump::default()).await? {
            Respondent::Service(service) => {
                let classes = service.ask("/v1/classes", &[], None).await?;
                let Pools { pools } = service.ask("/v1/pools", &[], None).await?;
                (pools, classes)
            }
            Respondent::Objects(objects) => figures_of(*objects, args.selector.as_ref())?,
        };
    pools.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    pools.iter_mut().for_each(|figures| figures.pool.nodes.sort_unstable());
    notes.splice(..0, doubt_note(&pools));
    Ok(Report { totals: pools.iter().map(Terms::of).sum(), pools, classes, notes })
}

fn figures_of(objects: Objects, selector: Option<&Selector>) -> Result<(Vec<PoolFigures>, Classes)> {
    let chosen = selector.map(|selector| selector.node_names(&objects.dump)).transpose()?;
    let is_chosen = |node: &str| chosen.as_ref().is_none_or(|chosen| chosen.contains(node));
    let (sketch, caveats) = objects.sketch(&[]);
    let mut notes = stuck_resize_notes(sketch.ledger().stuck_resizes());
    notes.extend(caveats);
    let mut pools = sketch.ledger().pool_figures(0..sketch.ledger().pool_positions());
    pools.retain(|pool| chosen.is_none() || pool.nodes.iter().any(|node| is_chosen(node)));
    Ok((pools, Classes { classes: sketch.classes_on(is_chosen), notes }))
}

fn draw(page: &mut Page, report: &Report) {
    if report.pools.is_empty() {
        page.line(Text::plain("No driver that Headroom manages reports a pool."));
    } else {
        draw_pools(page, report);
    }
    page.gap();
    let classes = &report.classes;
    if classes.is_empty() {
        page.line(Text::plain("No StorageClass belongs to a driver that Headroom manages."));
    }
    let largest = |class: &ClassView| class.largest_claim.map_or(Text::new(DIM, "-"), Text::size);
    let node = |class: &ClassView| Text::plain(class.node.as_deref().unwrap_or_default());
    let remark = |class: &ClassView| match &class.problem {
        Some(problem) => Text::new(BAD, problem),
        None if !class.metered => Text::plain("its space is not metered"),
        None if class.largest_claim.is_none() => Text::new(BAD, "no node has a ready pool for it"),
        None => Text::default(),
    };
    page.table(
        "",
        [
            Column::of_text("CLASS", classes, |class| Text::plain(&class.name)),
            Column::of_figures("LARGEST CLAIM", classes, largest),
            Column::of_text("ON NODE", classes, node),
            Column::of_text("REMARK", classes, remark),
        ],
    );
    page.notes(&report.notes);
}

/// A line of the table: a pool, or the sum of all.
struct Row {
    name: Text,
    nodes: Text,
    terms: Terms,
    maximum_volume: Text,
    written: Text,
    remark: Text,
}

impl Row {
    fn of_pool(pool: &PoolFigures, nodes_shown: usize) -> Self {
        Self {
            name: Text::plain(&pool.name),
            nodes: match &pool.nodes[..] {
                [] => Text::new(DIM, "-"),
                nodes => {
                    Text::plain(some_of(nodes.iter().take(nodes_shown).map(|node| &**node), nodes.len()))
                }
            },
            terms: Terms::of(pool),
            maximum_volume: pool.maximum_volume_size.map(Text::size).unwrap_or_default(),
            written: written(pool),
            remark: match &pool.problem {
                Some(problem) => Text::new(BAD, problem),
                None if !pool.ready => Text::new(BAD, "not ready"),
                None if pool.past_usage_limit => Text::new(BAD, format!("past {}", usage_limit(pool))),
                None if pool.is_near_usage_limit() => Text::new(WARY, format!("near {}", usage_limit(pool))),
                None => Text::default(),
            },
        }
    }

    fn of_totals(report: &Report) -> Self {
        let nodes: HashSet<_> = report.pools.iter().flat_map(|pool| &pool.nodes).collect();
        let unready = report.pools.iter().filter(|pool| !pool.ready).count();
        Self {
            name: Text::new(BOLD, counted(report.pools.len(), "pool")),
            nodes: Text::new(BOLD, counted(nodes.len(), "node")),
            terms: report.totals,
            maximum_volume: Text::default(),
            written: Text::default(),
            remark: if unready > 0 {
                Text::new(BAD, format!("{unready} not ready"))
            } else {
                Text::default()
            },
        }
    }
}

fn usage_limit(pool: &PoolFigures) -> String {
    match pool.thin_usage_limit {
        Some(limit) => format!("its usage limit of {limit}%"),
        None => "the end of its real space".into(),
    }
}

fn draw_pools(page: &mut Page, report: &Report) {
    let nodes_shown = if page.is_wide() { usize::MAX } else { NODES_SHOWN };
    let mut rows: Vec<Row> = report.pools.iter().map(|pool| Row::of_pool(pool, nodes_shown)).collect();
    if rows.len() > 1 {
        rows.push(Row::of_totals(report));
    }
    let names = [
        Column::of_text("POOL", &rows, |row| row.name.clone()),
        Column::of_text("NODE", &rows, |row| row.nodes.clone()),
    ];
    let terms: Vec<Terms> = rows.iter().map(|row| row.terms).collect();
    let usage = [
        Column::of_figures("MAX VOLUME", &rows, |row| row.maximum_volume.clone()).wide_only(),
        Column::of_text("USAGE", &terms, bar::draw),
        Column::of_figures("WRITTEN", &rows, |row| row.written.clone()),
        Column::of_text("REMARK", &rows, |row| row.remark.clone()),
    ];
    page.table("", names.into_iter().chain(Terms::columns(&terms)).chain(usage));
    page.gap();
    page.line(bar::legend(&report.totals));
}

/// How much of a thin pool is really written.
pub fn written(pool: &PoolView) -> Text {
    pool.thin_usage.map(|percent| Text::plain(format!("{percent}%"))).unwrap_or_default()
}
