//! `headroom usage`: who has the space, and what can be reclaimed.

use anyhow::{Result, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::{Holding, Holdings, Share, Usage, VolumeState};

use super::output::Output;
use super::page::{BOLD, Column, DIM, PLAIN, Page, Text, WARY, some_of};
use super::selector::Selector;
use super::source::{self, Pods};

/// Keeps the answer for a large cluster on a screen or two.
const ROWS_SHOWN: usize = 20;
const NODES_SHOWN: usize = 3;

/// Show who has the space, by namespace, workload and claim, and what can be reclaimed; deletes nothing
#[derive(clap::Args)]
#[command(mut_arg("url", |flag| flag.help("Not possible here: the service keeps no pods")))]
#[command(mut_arg("namespace", |flag| flag.help("Only the volumes of this namespace [default: all]")))]
#[command(mut_arg("release", |flag| flag.hide(true)))]
pub struct Args {
    /// Only the volumes on the nodes with these labels, such as topology.kubernetes.io/zone=a
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Every namespace, even if -n names one. That is also the default
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: source::Args,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(
        !args.source.asks_service(),
        "the service keeps no pods, so it cannot tell who uses a volume; leave out --url to read the cluster"
    );
    let args = Args { source: args.source.without_release(), ..args };
    args.output.show(async || answer(&args).await, draw).await.map(drop)
}

async fn answer(args: &Args) -> Result<Usage> {
    let namespace = args.source.chosen_namespace()?.filter(|_| !args.all_namespaces);
    let objects = args.source.read(Pods::All, &Dump::default()).await?;
    let nodes = args.selector.as_ref().map(|selector| selector.node_names(&objects.dump)).transpose()?;
    let is_wanted = |volume: &Holding| {
        namespace.is_none_or(|namespace| volume.namespace() == Some(namespace))
            && nodes.as_ref().is_none_or(|nodes| volume.nodes.iter().any(|node| nodes.contains(&**node)))
    };
    let holdings = Holdings::find(&objects.dump, &objects.drivers);
    let (sketch, notes) = objects.sketch_of_objects(&holdings.sources());
    let mut usage = Usage::new(&holdings, &sketch, is_wanted);
    if let Some(namespace) = namespace.filter(|_| usage.volumes.is_empty()) {
        usage.notes.push(format!("Only namespace {namespace} was looked at; -A looks at all."));
    }
    usage.notes.extend(notes);
    Ok(usage)
}

fn draw(page: &mut Page, usage: &Usage) {
    page.line(Text::new(BOLD, &usage.summary));
    let (idle, others): (Vec<&Holding>, Vec<&Holding>) =
        usage.volumes.iter().partition(|volume| volume.state.is_reclaimable());
    draw_rows(page, &usage.namespaces, draw_namespaces);
    draw_rows(page, &usage.workloads, draw_workloads);
    draw_rows(page, &others, draw_claims);
    if !idle.is_empty() {
        page.gap();
        page.line(Text::new(BOLD, "Can be reclaimed, if nobody wants the data:"));
        draw_first_rows(page, &idle, draw_reclaimable);
    }
    page.notes(&usage.notes);
}

fn draw_rows<T>(page: &mut Page, rows: &[T], table: fn(&mut Page, &[T])) {
    if !rows.is_empty() {
        page.gap();
        draw_first_rows(page, rows, table);
    }
}

fn draw_first_rows<T>(page: &mut Page, rows: &[T], table: fn(&mut Page, &[T])) {
    let shown = if page.is_wide() { rows.len() } else { rows.len().min(ROWS_SHOWN) };
    table(page, &rows[..shown]);
    if shown < rows.len() {
        page.line(
            Text::plain(format!("and {} more", rows.len() - shown)).and(DIM, " (`-o wide` lists them)"),
        );
    }
}

fn draw_namespaces(page: &mut Page, shares: &[Share]) {
    page.table(
        "",
        [
            Column::of_text("NAMESPACE", shares, |share| or_dash(share.name.as_deref())),
            Column::of_figures("VOLUMES", shares, |share| Text::plain(share.volume_count.to_string())),
            Column::of_figures("SIZE", shares, |share| Text::size(share.size)),
            Column::of_figures("RECLAIMABLE", shares, |share| Text::size(share.reclaimable)),
        ],
    );
}

fn draw_workloads(page: &mut Page, shares: &[Share]) {
    page.table(
        "",
        [
            Column::of_text("WORKLOAD", shares, |share| or_dash(share.name.as_deref())),
            Column::of_text("KIND", shares, |share| or_dash(share.kind.as_deref())),
            Column::of_figures("VOLUMES", shares, |share| Text::plain(share.volume_count.to_string())),
            Column::of_figures("SIZE", shares, |share| Text::size(share.size)),
        ],
    );
}

fn draw_claims(page: &mut Page, volumes: &[&Holding]) {
    let remark = |volume: &&Holding| match volume.state {
        VolumeState::InUse => Text::default(),
        state => Text::new(DIM, words_for(state)),
    };
    let has_no_claim = volumes.iter().any(|volume| volume.claim.is_none());
    page.table(
        "",
        [
            Column::of_text("CLAIM", volumes, |volume| or_dash(volume.claim.as_deref())),
            Column::of_text("CLASS", volumes, |volume| or_dash(volume.class.as_deref())),
            Column::of_text("NODE", volumes, |volume| nodes(volume)),
            Column::of_figures("SIZE", volumes, |volume| Text::size(volume.size)),
            Column::of_text("WORKLOAD", volumes, |volume| or_dash(volume.workload.as_deref())).wide_only(),
            Column::of_text("POOL", volumes, |volume| Text::plain(volume.pools.join(", "))).wide_only(),
            Column::of_text("VOLUME", volumes, |volume| Text::plain(&volume.volume))
                .only_if(page.is_wide() || has_no_claim),
            Column::of_text("REMARK", volumes, remark),
        ],
    );
}

fn draw_reclaimable(page: &mut Page, volumes: &[&Holding]) {
    page.table(
        "",
        [
            Column::of_text("NODE", volumes, |volume| nodes(volume)),
            Column::of_figures("SIZE", volumes, |volume| Text::size(volume.size)),
            Column::of_text("WHY", volumes, |volume| Text::new(WARY, words_for(volume.state))),
            Column::of_text("CLAIM", volumes, |volume| or_dash(volume.claim.as_deref())),
            Column::of_text("VOLUME", volumes, |volume| Text::plain(&volume.volume)),
            Column::of_text("CLASS", volumes, |volume| or_dash(volume.class.as_deref())).wide_only(),
            Column::of_text("POOL", volumes, |volume| Text::plain(volume.pools.join(", "))).wide_only(),
        ],
    );
}

fn words_for(state: VolumeState) -> &'static str {
    match state {
        VolumeState::InUse => "in use",
        VolumeState::UnusedClaim => "no pod uses the claim",
        VolumeState::Released => "Released volume",
        VolumeState::Available => "Available volume",
        VolumeState::NoPersistentVolume => "no PersistentVolume",
        VolumeState::Snapshot => "snapshot",
        VolumeState::Leaving => "being deleted",
        VolumeState::Unknown => "use unknown",
    }
}

fn nodes(volume: &Holding) -> Text {
    let names = some_of(volume.nodes.iter().take(NODES_SHOWN).map(|node| &**node), volume.nodes.len());
    or_dash(Some(&*names).filter(|names| !names.is_empty()))
}

fn or_dash(text: Option<&str>) -> Text {
    Text::new(if text.is_some() { PLAIN } else { DIM }, text.unwrap_or("-"))
}
