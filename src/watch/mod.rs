//! `headroom watch`: changes to objects as diffs, interleaved with the logs of pods.
//!
//! Each watch and each container's log is a task that sends whole blocks to one printer.

mod conditions;
mod diff;
mod log_line;
mod logs;
mod object_files;
mod objects;
mod outline;
mod output;
mod retry;
mod scheduling;
mod service_state;
mod targets;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};
use kube::Client;
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use self::log_line::Interest;
use self::logs::{LoggedPods, Logs};
use self::object_files::ObjectFiles;
use self::objects::Selection;
use self::output::{Block, Line, Output, Screen};
use self::targets::{Catalogue, Target};
use crate::terminal::one_line;
use crate::{connect, remote};

/// Blocks that may wait for a slow terminal before the watches do.
const QUEUE_LENGTH: usize = 64;

/// Follow resources as diffs, interleaved with the logs of pods
///
/// Watching a pod, claim, volume, class or LVM resource brings in everything else that placement depends
/// on: the other kinds, the logs of Headroom and kube-scheduler, and the holds at the start.
#[derive(clap::Args)]
pub struct Args {
    /// What to follow, by any name that kubectl takes: pvc, lvg/vg-1, pods,nodes
    #[arg(value_name = "KIND[/NAME]", value_delimiter = ',', required_unless_present_any = ["logs", "url"])]
    targets: Vec<Target>,
    /// Follow only the objects with these labels
    #[arg(long, short = 'l', value_name = "SELECTOR", requires = "targets")]
    selector: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Follow the log of a pod, or of the pods with a label such as app=db; repeat for more
    #[arg(long, value_name = "[NAMESPACE:]PODS")]
    logs: Vec<LoggedPods>,
    /// Bring in nothing that was not asked for
    #[arg(long)]
    only: bool,
    /// Append a copy of the output, without colour, to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Save the whole object at each event in this folder
    #[arg(long, value_name = "DIR")]
    snapshots: Option<PathBuf>,
    #[command(flatten)]
    cluster: connect::Args,
    #[command(flatten)]
    remote: remote::Args,
}

/// What will be followed. The cluster has agreed to list each part.
#[derive(Default)]
struct Subjects {
    selections: Vec<Selection>,
    logged_pods: Vec<LoggedPods>,
    is_about_scheduling: bool,
    notices: Block,
}

pub async fn run(args: Args) -> Result<()> {
    let started = Instant::now();
    let mut output = Output::new(args.log.as_deref());
    if let Some(service) = args.remote.open()? {
        output.print(&service_state::read(async |path| service.get(path).await).await?)?;
    }
    if args.targets.is_empty() && args.logs.is_empty() {
        return Ok(());
    }

    let connect::Cluster { client, namespace } = args.cluster.connect().await?;
    let subjects = Subjects::new(&args, &client, (!args.all_namespaces).then_some(&namespace)).await?;
    output.print(&subjects.notices)?;

    let (sender, mut blocks) = mpsc::channel(QUEUE_LENGTH);
    let screen = Screen(sender);
    let object_files = Rc::new(args.snapshots.as_deref().and_then(ObjectFiles::open));
    for selection in &subjects.selections {
        spawn_local(selection.clone().follow(client.clone(), object_files.clone(), screen.clone()));
    }
    if subjects.is_about_scheduling && args.remote.url.is_none() {
        spawn_local(service_state::show_installed(client.clone(), screen.clone()));
    }
    let logs = Logs::new(client, screen, Interest(subjects.selections), started);
    for pods in subjects.logged_pods {
        spawn_local(logs.clone().follow(pods));
    }
    // Nothing is buffered, so a signal may end the process at any point.
    while let Some(block) = blocks.recv().await {
        output.print(&block)?;
    }
    Ok(())
}

impl Subjects {
    async fn new(args: &Args, client: &Client, namespace: Option<&str>) -> Result<Self> {
        let mut subjects = Self::default();
        for pods in &args.logs {
            let namespace = pods.namespace.as_deref().or(namespace).map(String::from);
            let pods = LoggedPods { namespace, ..pods.clone() };
            if !pods.probe(client).await.with_context(|| format!("cannot follow {pods}"))? {
                subjects.notices.push(Line::notice(format!("waiting for {pods}")));
            }
            subjects.logged_pods.push(pods);
        }
        if !args.targets.is_empty() {
            let catalogue = Catalogue::discover(client).await?;
            for selection in chosen(args, &catalogue, namespace)? {
                if !selection.probe(client).await.with_context(|| format!("cannot watch {selection}"))? {
                    subjects.notices.push(Line::notice(format!("waiting for {selection}")));
                }
                subjects.selections.push(selection);
            }
            if !args.only && scheduling::applies_to(&subjects.selections, &catalogue) {
                subjects.add_scheduling(client, &catalogue, namespace).await;
            }
        }
        Ok(subjects)
    }

    /// The user did not ask for these, so one that is forbidden is left out rather than fatal.
    async fn add_scheduling(&mut self, client: &Client, catalogue: &Catalogue, namespace: Option<&str>) {
        self.is_about_scheduling = true;
        let mut refused = Vec::new();
        for selection in scheduling::selections(&self.selections, catalogue, namespace) {
            match selection.probe(client).await {
                Ok(_) => self.selections.push(selection),
                Err(error) => refused.push((selection.to_string(), error)),
            }
        }
        for pods in scheduling::logged_pods() {
            match pods.probe(client).await {
                Ok(_) => self.logged_pods.push(pods),
                Err(error) => refused.push((pods.to_string(), error)),
            }
        }
        let (names, errors): (Vec<_>, Vec<_>) = refused.into_iter().unzip();
        if let Some(first) = errors.into_iter().next() {
            let (names, cause) = (names.join("; "), one_line(&first.into()));
            self.notices.push(Line::notice(format!("left out: {names} ({cause})")));
        }
    }
}

/// The user's targets, without those that another covers.
fn chosen(args: &Args, catalogue: &Catalogue, namespace: Option<&str>) -> Result<Vec<Selection>> {
    let mut selections = Vec::<Selection>::new();
    for Target { kind: word, name } in &args.targets {
        let kind = catalogue.find(word).with_context(|| {
            format!("the cluster has no kind {word:?}; `kubectl api-resources` lists them, and one object is KIND/NAME")
        })?;
        if selections.iter().any(|it| it.kind.is_same(kind) && (it.name.is_none() || it.name == *name)) {
            continue;
        }
        selections.retain(|it| name.is_some() || !it.kind.is_same(kind));
        selections.push(Selection {
            label: word.clone(),
            kind: kind.clone(),
            namespace: namespace.map(String::from),
            name: name.clone(),
            labels: args.selector.clone(),
            is_implied: false,
        });
    }
    Ok(selections)
}
