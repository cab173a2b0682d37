//! One workload on one service.

use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use headroom_integration::Client;
use indicatif::ProgressBar;

use crate::cluster::shape::Shape;
use crate::connection::Connection;
use crate::flags::{at_least, rate};
use crate::progress::progress;
use crate::report::{Report, Run};
use crate::runtime::joined;
use crate::service::{Service, Source};
use crate::usage::Observer;
use crate::workload::reservations::{Contest, release};
use crate::workload::scheduler::{SchedulerLoop, Style};
use crate::workload::timing::{Pace, Timings};

/// Placed pods that may wait for the writer. It keeps their holds far from running out.
const MOST_UNPROVISIONED: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    load: Load,

    /// Where the service finds the cluster
    #[arg(long, value_enum, default_value = "snapshot", help_heading = "Cluster")]
    source: Source,
    /// Nodes, each with one volume group
    #[arg(long, default_value_t = 5000, value_parser = at_least(1), help_heading = "Cluster")]
    nodes: usize,
    /// Bound claims in all, each with its volume [default: 4 for each node]
    #[arg(long, value_parser = at_least(0), help_heading = "Cluster")]
    volumes: Option<usize>,
    /// Claims that are pinned and have no volume yet [default: 1 for each 10 nodes]
    #[arg(long, value_parser = at_least(0), help_heading = "Cluster")]
    holds: Option<usize>,

    /// Load this running service, such as https://localhost:8099. It takes holds there
    #[arg(long, conflicts_with_all = ["source", "nodes", "volumes", "holds", "storm"], help_heading = "Your service")]
    url: Option<String>,
    /// The authority of its certificate
    #[arg(long, value_name = "FILE", requires = "url", help_heading = "Your service")]
    ca_file: Option<PathBuf>,
    /// Its probe port, such as http://localhost:8081, for the mailbox's figures
    #[arg(long, value_name = "URL", requires = "url", help_heading = "Your service")]
    probe_url: Option<String>,
    /// A pending claim for the scheduler's loop to ask about. May be repeated
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = claim, requires = "url", help_heading = "Your service")]
    claim: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    /// The scheduler's loop, by node names
    Names,
    /// The scheduler's loop, by whole Nodes
    WholeNodes,
    /// Concurrent callers of filter-and-score and narrow-reservation
    Reservations,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Load {
    /// What to ask of the service
    #[arg(long, value_enum, default_value = "names")]
    pub workload: Workload,
    /// Pods to schedule, or reservations to make
    #[arg(long, default_value_t = 1000, value_parser = at_least(1))]
    pub rounds: usize,
    /// Start rounds at this rate a second, and time them from when they were due [default: closed loop]
    #[arg(long, value_parser = rate)]
    pub rate: Option<f64>,
    /// Nodes offered for each pod [default: all]
    #[arg(long, value_parser = at_least(1))]
    pub offered: Option<usize>,
    /// Concurrent reservation callers
    #[arg(long, default_value_t = Load::CALLERS, value_parser = clap::builder::RangedU64ValueParser::<usize>::from(1..=256))]
    pub callers: usize,
    /// Watch events a second meanwhile. Needs a --source that is watched
    #[arg(long, value_name = "RATE", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub storm: Option<u32>,
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.into(), name.into())).ok_or("expected NAMESPACE/NAME")
}

pub fn run(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    let mut service = match &args.url {
        Some(url) => attach(url, args)?,
        None => start(args, seed)?,
    };
    report.runs.push(args.load.run(&mut service, seed)?);
    service.check_for_leaks()
}

fn attach(url: &str, args: &Args) -> Result<Service> {
    let api = Client::of_url(url, args.ca_file.as_deref())?;
    let probe = args.probe_url.as_deref().map(|url| Client::of_url(url, None)).transpose()?;
    eprintln!(
        "This will take holds on {url}, and real pods may wait for them or be refused. \
         They are released at the end, or run out within a minute."
    );
    Service::attach(api, probe, args.claim.clone())
}

fn start(args: &Args, seed: u64) -> Result<Service> {
    let is_watched = args.source != Source::Snapshot;
    ensure!(is_watched || args.load.storm.is_none(), "--storm needs --source replay or api-server");
    let usual = Shape::usual(seed, args.nodes);
    let shape = Shape {
        volumes: args.volumes.unwrap_or(usual.volumes),
        holds: args.holds.unwrap_or(usual.holds),
        pending: if is_watched && args.load.workload != Workload::Reservations {
            args.load.rounds
        } else {
            usual.pending
        },
        ..usual
    };
    let _bar = progress(&format!("starting Headroom on {} nodes", shape.nodes), 0);
    Service::start(shape, args.source)
}

impl Load {
    const CALLERS: usize = 8;

    pub fn closed(workload: Workload, rounds: usize) -> Self {
        Self { workload, rounds, rate: None, offered: None, callers: Self::CALLERS, storm: None }
    }

    /// On a watched cluster, the scheduler's loop needs a pending claim for each round.
    pub fn run(&self, service: &mut Service, seed: u64) -> Result<Run> {
        let nodes = service.truth.nodes.len();
        let name = match self.workload {
            Workload::Names => format!("{nodes} nodes by name"),
            Workload::WholeNodes => format!("{nodes} whole Nodes"),
            Workload::Reservations => format!("{} reservation callers", self.callers),
        };
        let (bar, observer) = (progress(&name, self.rounds), Observer::start(service)?);
        let work = || match self.workload {
            Workload::Reservations => {
                let contest = Contest::new(&service.truth, self.callers);
                Ok((contest.run(service, self.rounds, self.rate, seed, &bar)?, None))
            }
            _ => self.schedule(service, seed, &bar).map(|(timings, nodes)| (timings, Some(nodes))),
        };
        let ((timings, placements), storm) = match self.storm.zip(service.writer.as_ref()) {
            Some((rate, writer)) => writer.during_storm(rate, work).map(|(done, rate)| (done, Some(rate)))?,
            None => (work()?, None),
        };
        let usage = observer.finish()?;
        if service.writer.is_some() {
            placements.iter().flatten().for_each(|&node| service.truth.place(node));
        }
        Ok(Run {
            rounds_per_second: Some(self.rounds as f64 / usage.seconds),
            pods_placed: placements.map(|nodes| nodes.len()),
            watch_events_per_second: storm,
            ..Run::new(name, &timings, usage)
        })
    }

    /// Also gives the node of each pod that was placed.
    fn schedule(&self, service: &Service, seed: u64, bar: &ProgressBar) -> Result<(Timings, Vec<usize>)> {
        let style = Style {
            offered: self.offered,
            has_whole_nodes: self.workload == Workload::WholeNodes,
            fills: service.writer.is_some(),
            ..Style::default()
        };
        let mut scheduler = SchedulerLoop::new(service, style, seed)?;
        let (mut timings, mut nodes, mut pace) =
            (Timings::default(), Vec::new(), Pace::per_second(self.rate));
        let (to_writer, placements) = mpsc::sync_channel(MOST_UNPROVISIONED);
        let outcome = thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let place =
                    |(claim, node)| service.writer.as_ref().map_or(Ok(()), |it| it.place(claim, node));
                placements.into_iter().try_for_each(place)
            });
            let outcome = (0..self.rounds).try_for_each(|_| {
                let round = scheduler.round(&mut pace)?;
                timings.extend(round.calls);
                if let Some((claim, node)) = round.placement {
                    nodes.push(node);
                    to_writer.send((claim, node)).context("the writer has stopped")?;
                }
                bar.inc(1);
                anyhow::Ok(())
            });
            drop(to_writer);
            joined(writer).and(outcome)
        });
        let released = if style.fills { Ok(()) } else { release_claims(service) };
        outcome.and(released).map(|()| (timings, nodes))
    }
}

fn release_claims(service: &Service) -> Result<()> {
    let mut connection = Connection::open(&service.api)?;
    service
        .pending
        .iter()
        .try_for_each(|(namespace, name)| release(&mut connection, &format!("{namespace}/{name}")))
}
