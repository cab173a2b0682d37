//! `headroom explain`: whether a pod can be scheduled, why not, and what would help.

mod storage;
mod target;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::{Detail, Diagnosis, KnownPod, Survey, stuck_resize_notes};
use headroom_ledger::Id;
use headroom_ledger::facts::DataSource;
use serde::Serialize;

use self::target::{Choice, Target};
pub use self::text::draw_reasons;
use super::manifests;
use super::output::Output;
use super::page::Page;
use super::selector::Selector;
use super::source::{self, Objects, Pods, Respondent, RunningService};

/// Say whether a pod can be scheduled, why each node refuses it, and what would help
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  headroom explain -n shop db-0     one pod in full
  headroom explain -A               every stuck pod, on a line each
  headroom explain sts/db           the stuck pods of a StatefulSet

Exits with 0 if each pod's storage fits on some node, 1 if not, and 2 on an error. With --strict, 0 means that each \
pod can be scheduled.")]
pub struct Args {
    /// NAME or NAMESPACE/NAME of a pod, sts/NAME or pvc/NAME [default: the stuck pods of the namespace]
    #[arg(value_name = "POD")]
    targets: Vec<String>,
    /// Explain the pod in these manifests, with any new claims and classes there; - is standard input
    #[arg(long, short, value_name = "FILE", conflicts_with_all = ["targets", "all_namespaces", "selector"])]
    filename: Vec<PathBuf>,
    /// List the stuck pods of every namespace
    #[arg(long, short = 'A', conflicts_with = "targets")]
    all_namespaces: bool,
    /// List the stuck pods that have these labels, such as app=db
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with = "targets")]
    selector: Option<Selector>,
    /// Show every node, and not just the nearest five for each cause
    #[arg(long)]
    all: bool,
    /// Make the exit code follow the whole answer, and not storage alone
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: source::Args,
}

/// Its form follows from the question, so that a script knows which to expect.
#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    One(Box<Diagnosis>),
    Many(Listing),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    verdict: String,
    /// The pods that the question covers.
    pod_count: usize,
    stuck_count: usize,
    /// Those that are stuck, or were asked for by name.
    pods: Vec<Diagnosis>,
    notes: Vec<String>,
}

impl Listing {
    fn new(pods: Vec<Diagnosis>, pod_count: usize, notes: Vec<String>) -> Self {
        let stuck_count = pods.iter().filter(|pod| pod.placed_on.is_none()).count();
        let verdict = match (stuck_count, pod_count) {
            (_, 0) => "No pod was found.".into(),
            (0, 1) => "The one pod is not stuck.".into(),
            (0, _) => format!("None of {pod_count} pods is stuck."),
            (1, 1) => "The one pod is stuck.".into(),
            (1, _) => format!("1 of {pod_count} pods is stuck."),
            _ => format!("{stuck_count} of {pod_count} pods are stuck."),
        };
        Self { verdict, pod_count, stuck_count, pods, notes }
    }
}

/// Returns whether every pod fits, or with `--strict` can be scheduled.
pub async fn run(args: Args) -> Result<bool> {
    let (manifests, namespace) = (manifests::read(&args.filename)?, args.source.namespace().await?);
    let targets = Target::parse_all(&args.targets, &namespace)?;
    let inquiry = Inquiry { args: &args, manifests, namespace, targets };
    let answer = args.output.show(async || inquiry.answer().await, draw).await?;
    let passes = |pod: &Diagnosis| if args.strict { pod.schedulable == Some(true) } else { pod.storage.fits };
    Ok(match &answer {
        Answer::One(pod) => passes(pod),
        Answer::Many(listing) => listing.pods.iter().all(passes),
    })
}

fn draw(page: &mut Page, answer: &Answer) {
    match answer {
        Answer::One(diagnosis) => text::draw_diagnosis(page, diagnosis),
        Answer::Many(listing) => text::draw_listing(page, &listing.verdict, &listing.pods, &listing.notes),
    }
}

struct Inquiry<'a> {
    args: &'a Args,
    manifests: Dump,
    namespace: String,
    targets: Vec<Target>,
}

impl Inquiry<'_> {
    fn detail(&self) -> Detail {
        if self.args.all { Detail::AllNodes } else { Detail::NearestNodes }
    }

    fn named_pods(&self) -> Vec<&str> {
        let names = self.targets.iter().map(|target| match target {
            Target::Pod(name) => Some(&**name),
            Target::Set { .. } | Target::Claim { .. } => None,
        });
        names.flatten().collect()
    }

    async fn answer(&self) -> Result<Answer> {
        match self.args.source.open(Pods::AllAnd(&self.named_pods()), &self.manifests).await? {
            Respondent::Service(service) => self.ask_service(&service).await,
            Respondent::Objects(objects) if self.args.filename.is_empty() => self.judge_pods(&objects),
            Respondent::Objects(objects) => self.judge_manifests(&objects),
        }
    }

    async fn ask_service(&self, service: &RunningService) -> Result<Answer> {
        const KEEPS_NO_PODS: &str = "the service keeps no list of pods, so name each one, or leave out --url";
        let all = ("all", if self.args.all { "true" } else { "false" });
        let ask = async |subject, manifests| {
            let diagnosis: Diagnosis = service.ask("/v1/explain", &[subject, all], manifests).await?;
            // A service of 0.1.0 judges storage alone.
            anyhow::Ok(if diagnosis.verdict.is_empty() { diagnosis.storage.into() } else { diagnosis })
        };
        if !self.args.filename.is_empty() {
            return Ok(Answer::One(ask(("namespace", &self.namespace), Some(&self.manifests)).await?.into()));
        }
        ensure!(!self.targets.is_empty(), KEEPS_NO_PODS);
        let mut pods = Vec::new();
        for target in &self.targets {
            pods.push(match target {
                Target::Pod(name) => ask(("pod", name), None).await?,
                Target::Set { written, .. } | Target::Claim { written, .. } => {
                    ask(("pod", written), None).await.context(KEEPS_NO_PODS)?
                }
            });
        }
        let count = pods.len();
        Ok(match <[Diagnosis; 1]>::try_from(pods) {
            Ok([pod]) => Answer::One(pod.into()),
            Err(pods) => Answer::Many(Listing::new(pods, count, Vec::new())),
        })
    }

    fn judge_manifests(&self, objects: &Objects) -> Result<Answer> {
        let question = objects.question(&self.manifests, &self.namespace, Some(1))?;
        let (sketch, notes) = objects.sketch(&question.sources());
        let diagnosis = question.diagnose(sketch, Survey::new(&objects.dump), self.detail());
        let mut diagnosis = diagnosis.map_err(|why| anyhow!(why))?;
        diagnosis.storage.notes.extend(notes);
        Ok(Answer::One(diagnosis.into()))
    }

    fn judge_pods(&self, objects: &Objects) -> Result<Answer> {
        let mut survey = Survey::new(&objects.dump);
        let mut choice = Choice::default();
        if self.targets.is_empty() {
            let namespace = (!self.args.all_namespaces).then_some(&*self.namespace);
            choice.add_selected(objects, namespace, self.args.selector.as_ref())?;
        }
        for target in &self.targets {
            choice.add(target, objects, &survey)?;
        }
        let covered = choice.claims();
        let Choice { named, mut selected, unused_claims, mut notes } = choice;
        let is_one = self.targets.len() == 1 && named.len() == 1;
        let pod_count = named.len() + selected.len();
        selected.retain(|_, pod| survey.is_stuck(pod));

        let pods: Vec<KnownPod> = named.into_iter().chain(selected.into_values()).collect();
        let claims = pods.iter().flat_map(|pod| &pod.storage.claims);
        let sources: Vec<DataSource> = claims.map(|claim| DataSource::Claim(Id::of(&claim.name))).collect();
        let (mut sketch, on_sources) = objects.sketch(&sources);
        notes.extend(on_sources);
        let mut pods: Vec<Diagnosis> =
            pods.iter().map(|pod| survey.diagnose(&mut sketch, pod, self.detail())).collect();
        if let Some(mut pod) = pods.pop_if(|_| is_one) {
            pod.storage.notes.extend(notes);
            return Ok(Answer::One(pod.into()));
        }
        // The pod of a claim that cannot grow runs on, so it has no line.
        let resizes = sketch.ledger().stuck_resizes().filter(|resize| covered.contains(&resize.claim));
        notes.splice(..0, stuck_resize_notes(resizes));
        let mut listing = Listing::new(pods, pod_count, notes);
        if pod_count == 0 && !unused_claims.is_empty() {
            listing.verdict = format!("No pod uses claim {}.", unused_claims.join(" or "));
        }
        Ok(Answer::Many(listing))
    }
}
