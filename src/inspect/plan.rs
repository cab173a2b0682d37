//! `headroom plan`: whether some manifests can be applied, or some nodes lost.

use std::convert::Infallible;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::WholePlan;

use super::output::Output;
use super::selector::Selector;
use super::source::{self, Objects, Pods, Respondent, RunningService};
use super::{manifests, plan_text};

/// Say whether workloads and claims would fit or grow, or what is lost with a node; changes nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  helm template db ./chart | headroom plan -f -
  headroom plan -f kafka.yaml --replicas 9 --strict
  headroom plan --without topology.kubernetes.io/zone=a

Exits with 0 if storage has room for everything, 1 if not, and 2 on an error. See --strict.")]
pub struct Args {
    /// A file or folder of manifests, as for `kubectl apply`; - is standard input. May be repeated
    #[arg(long, short, value_name = "FILE", required_unless_present = "without")]
    filename: Vec<PathBuf>,
    /// Plan as if these nodes were gone: names, or a label selector. With no -f, say what is lost. May be repeated
    #[arg(long, value_name = "NODES")]
    without: Vec<Nodes>,
    /// Plan this many replicas of each workload, whatever its manifest says
    #[arg(long, value_name = "COUNT", requires = "filename")]
    replicas: Option<u32>,
    /// Exit with 1 unless everything is admitted and can be scheduled, and nothing was skipped
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: source::Args,
}

/// One value of `--without`.
#[derive(Clone)]
enum Nodes {
    Named(Vec<String>),
    Selected(String),
}

impl FromStr for Nodes {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        // No node's name has one of these signs.
        Ok(match text.contains(['=', '!', '(', '/']) {
            true => Self::Selected(text.into()),
            false => Self::Named(text.split(',').map(|name| name.trim().into()).collect()),
        })
    }
}

/// Returns the answer that the exit code follows.
pub async fn run(args: Args) -> Result<bool> {
    let (manifests, namespace) = (manifests::read(&args.filename)?, args.source.namespace().await?);
    let ask = async || match args.source.open(Pods::All, &manifests).await? {
        Respondent::Service(service) => args.ask_service(&service, &manifests, &namespace).await,
        Respondent::Objects(objects) => args.work_out(&objects, &manifests, &namespace),
    };
    let plan = args.output.show(ask, plan_text::draw).await?;
    Ok(if args.strict { plan.passes_strictly() } else { plan.fits })
}

impl Args {
    async fn ask_service(
        &self,
        service: &RunningService,
        manifests: &Dump,
        namespace: &str,
    ) -> Result<WholePlan> {
        ensure!(
            !self.filename.is_empty(),
            "the service keeps no pods, so it cannot tell which lose data; leave out --url to read the cluster"
        );
        let (without, replicas) = (self.node_names(None)?, self.replicas.map(|count| count.to_string()));
        let mut query = vec![("namespace", namespace)];
        query.extend(replicas.as_deref().map(|count| ("replicas", count)));
        query.extend(without.iter().map(|node| ("without", node.as_str())));
        service.ask("/v1/plan", &query, Some(manifests)).await
    }

    fn work_out(&self, objects: &Objects, manifests: &Dump, namespace: &str) -> Result<WholePlan> {
        let (dump, without) = (&objects.dump, self.node_names(Some(&objects.dump))?);
        let (mut plan, notes) = if self.filename.is_empty() {
            let (sketch, notes) = objects.sketch(&WholePlan::loss_sources(dump));
            (WholePlan::of_loss(sketch, dump, &without)?, notes)
        } else {
            let question = objects.question(manifests, namespace, self.replicas)?;
            let (sketch, notes) = objects.sketch(&question.sources());
            (question.whole_plan(sketch, Some(dump), &without, || true)?, notes)
        };
        plan.notes.extend(notes);
        Ok(plan)
    }

    /// The nodes that `--without` stands for.
    fn node_names(&self, cluster: Option<&Dump>) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for nodes in &self.without {
            match (nodes, cluster) {
                (Nodes::Named(named), _) => names.extend_from_slice(named),
                (Nodes::Selected(_), None) => {
                    bail!("the service takes nodes by name; name them, or leave out --url to use a selector")
                }
                (Nodes::Selected(text), Some(cluster)) => {
                    let selected = text.parse::<Selector>().context("--without")?.node_names(cluster);
                    ensure!(
                        !selected.is_empty(),
                        "no node matches {text}; see `kubectl get nodes --show-labels`"
                    );
                    names.extend(selected);
                }
            }
        }
        Ok(names)
    }
}
