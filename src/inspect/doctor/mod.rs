//! `headroom doctor`: checks an installation from the outside in, and gives each failed check its cure.
//!
//! `installation` reads what all checks share. Each other file is one check, which returns one or more findings.

mod agents;
mod api;
mod certificates;
mod drivers;
mod finding;
mod installation;
mod leader;
mod observed;
mod pace;
mod permissions;
mod probe;
mod scheduler;
mod webhooks;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use headroom_web::observations::Observations;
use serde::Serialize;

use self::api::Api;
use self::finding::{Finding, Status, Unread};
use self::installation::Installation;
use self::probe::Probes;
use super::output::Output;
use super::page::{BAD, BOLD, DIM, GOOD, PLAIN, Page, Text, WARY};
use super::release::{self, Choice, Name, NoRelease};
use super::{ANSWER_IS_NO, ERROR, progress};
use crate::connect;

/// Check that Headroom is installed rightly and is really asked, and say how to cure what is not
///
/// It only reads, unless --probe is given. The exit code is 0 if no check fails, 1 if one does, and 2 if one could not
/// be made.
#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.help("Where --probe makes its pod [default: the release's]")))]
pub struct Args {
    /// Headroom's Service [default: the only one that the chart made]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    release: Option<Choice>,
    /// Also create a pod that never runs, to see whether the scheduler asks, and try the webhooks with dry runs
    #[arg(long, conflicts_with = "watch")]
    probe: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: connect::Args,
}

#[derive(Serialize)]
struct Report {
    /// `NAMESPACE/NAME`, if one was found.
    release: Option<String>,
    /// The worst of the checks.
    status: Status,
    checks: Vec<Check>,
    /// In observe mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    observations: Option<Observations>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

impl Report {
    fn about(release: Option<&Name>) -> Self {
        Self {
            release: release.map(Name::to_string),
            status: Status::Ok,
            checks: Vec::new(),
            observations: None,
        }
    }

    fn add(&mut self, name: &'static str, findings: Result<Vec<Finding>, Unread>) {
        for finding in findings.unwrap_or_else(|unread| vec![unread.into()]) {
            self.status = self.status.max(finding.status);
            self.checks.push(Check { name, finding });
        }
    }

    fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.finding.status == status).count()
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let api = Api::connect(&args.cluster).await?;
    Ok(match args.output.show(async || examine(&api, &args).await, draw).await?.status {
        Status::Ok | Status::Warning => ExitCode::SUCCESS,
        Status::Failed => ANSWER_IS_NO.into(),
        Status::Unchecked => ERROR.into(),
    })
}

async fn examine(api: &Api, args: &Args) -> Result<Report> {
    let (name, twins) = match (&args.release, release::find(api.client()).await) {
        (Some(Choice::None), _) => bail!("--release none leaves nothing to check"),
        (_, Err(NoRelease::Several(names))) => (named(args), Some(names)),
        (Some(_), _) | (None, Err(NoRelease::NotInstalled)) => (named(args), None),
        (None, Ok(name)) => (Some(name), None),
        (None, Err(NoRelease::Unlisted(why))) => {
            return Err(why).context("cannot look for Headroom's release");
        }
        (None, Err(_)) => bail!("you may not list services; name the release with --release NAMESPACE/NAME"),
    };
    let mut report = Report::about(name.as_ref());
    let installation = match name {
        Some(name) => Installation::read(api, name).await?,
        None => None,
    };
    report.add("release", Ok(installation::check(installation.as_ref(), twins)));
    let Some(mut installation) = installation else { return Ok(report) };

    progress::step("checking the release");
    let mut probes = Probes::default();
    if args.probe {
        let namespace = args.cluster.chosen_namespace()?.unwrap_or(&installation.name.namespace);
        probes = Probes::send(api, &installation, namespace).await;
        installation.read_replicas(api).await?;
    }
    let installation = &installation;
    report.add("leader", leader::check(api, installation).await);
    report.add("drivers", drivers::check_drivers(api, installation).await);
    report.add("classes", drivers::check_classes(api, installation).await);
    report.add("permissions", permissions::check(api, installation).await);
    report.add("certificates", certificates::check(api, installation).await);
    report.add("scheduler", scheduler::check(api, installation, probes.scheduler.as_ref()).await);
    report.add("guard", webhooks::check_guard(api, installation, probes.guard).await);
    report.add("adoption", webhooks::check_adoption(api, installation, probes.adoption).await);
    report.add("sampling", pace::check_sampling(api, installation, probes.scheduler.as_ref()).await);
    report.add("rate", pace::check_rate(installation));
    report.add("agents", agents::check(api, installation).await);
    if installation.is_observing() {
        let (finding, observations) = observed::read(api, installation).await;
        report.add("mode", Ok(vec![finding]));
        report.observations = observations;
    }
    Ok(report)
}

fn named(args: &Args) -> Option<Name> {
    match &args.release {
        Some(Choice::Named(name)) => Some(name.clone()),
        _ => None,
    }
}

fn draw(page: &mut Page, report: &Report) {
    const NAME_WIDTH: usize = "certificates".len();
    for Check { name, finding } in &report.checks {
        let (style, word) = match finding.status {
            Status::Ok => (GOOD, "ok"),
            Status::Warning => (WARY, "warning"),
            Status::Unchecked => (WARY, "unchecked"),
            Status::Failed => (BAD, "FAILED"),
        };
        let head = Text::new(style, format!("{word:<11}")).and(BOLD, format!("{name:<NAME_WIDTH$}  "));
        page.line(head.and(PLAIN, &finding.message));
        if let Some(cure) = &finding.cure {
            page.line(Text::new(DIM, format!("{:11}{:>NAME_WIDTH$}  ", "", "cure:")).and(PLAIN, cure));
        }
    }
    if let Some(observations) = &report.observations {
        observed::draw(page, observations);
    }
    let counts =
        [(Status::Failed, "Failed"), (Status::Unchecked, "Unchecked"), (Status::Warning, "Warnings")];
    let counts = counts.into_iter().filter(|(status, _)| report.count(*status) > 0);
    let counts: Vec<String> =
        counts.map(|(status, word)| format!("{word}: {}.", report.count(status))).collect();
    page.gap();
    page.line(Text::new(BOLD, if counts.is_empty() { "All is well.".into() } else { counts.join(" ") }));
}
