//! `headroom plan`: whether some manifests can be applied, or some nodes lost.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::WholePlan;

use super::manifests::Subfolders;
use super::output::Output;
use super::selector::Selector;
use super::source::{self, Objects, Pods, Respondent, RunningService};
use super::{manifests, plan_text, progress};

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
    /// Also read the folders within a folder
    #[arg(long, short = 'R', requires = "filename")]
    recursive: bool,
    /// Only the manifests with these labels, as for `kubectl apply`
    #[arg(long, short = 'l', value_name = "SELECTOR", requires = "filename")]
    selector: Option<Selector>,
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
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // `kubectl get nodes -o name` writes node/NAME.
        let names = text.split(',').map(str::trim).map(|name| name.strip_prefix("node/").unwrap_or(name));
        let names: Vec<String> = names.map(String::from).collect();
        // No node's name has one of these signs.
        if names.iter().any(|name| name.contains(['=', '!', '(', '/'])) {
            Ok(Self::Selected(text.into()))
        } else if names.iter().any(String::is_empty) {
            Err("expected the names of nodes, or a label selector")
        } else {
            Ok(Self::Named(names))
        }
    }
}

/// Returns the answer that the exit code follows.
pub async fn run(args: Args) -> Result<bool> {
    let (manifests, namespace) = (args.manifests()?, args.source.namespace().await?);
    let ask = async || match args.source.open(Pods::All, &manifests).await? {
        Respondent::Service(service) => args.ask_service(&service, &manifests, &namespace).await,
        Respondent::Objects(objects) => args.work_out(&objects, &manifests, &namespace),
    };
    let plan = args.output.show(ask, plan_text::draw).await?;
    Ok(if args.strict { plan.passes_strictly() } else { plan.fits })
}

impl Args {
    fn manifests(&self) -> Result<Dump> {
        let subfolders = if self.recursive { Subfolders::Read } else { Subfolders::LeftOut };
        let mut manifests = manifests::read_with(&self.filename, subfolders)?;
        if let Some(selector) = &self.selector {
            manifests.objects.retain(|object| selector.matches_object(object));
            ensure!(!manifests.objects.is_empty(), "no manifest has labels that match {selector}");
        }
        Ok(manifests)
    }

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
            progress::step("placing the pods");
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
                    names.extend(text.parse::<Selector>().context("--without")?.node_names(cluster)?);
                }
            }
        }
        Ok(names)
    }
}
