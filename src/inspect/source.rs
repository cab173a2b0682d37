//! Where the figures come from: a cluster and the release in it, a running service, or a file.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::{Question, counted, drivers_in_use, kinds_that_name_drivers, pod_not_found};
use headroom_cluster::{Drivers, Identity, Kind, Necessity, PODS, scheduler};
use headroom_ledger::facts::Source;
use headroom_ledger::{Settings, Sketch, Time};
use serde::de::DeserializeOwned;

use super::listing::Listing;
use super::progress;
use super::release::{self, Choice, Findings, NoRelease, Release};
use crate::config::Config;
use crate::remote::Remote;
use crate::{connect, remote};

const HEADING: &str = "Without a running service";

// A doc comment would become the description of each command that has these flags.
#[derive(clap::Args)]
#[group(id = "source")]
pub struct Args {
    #[command(flatten)]
    cluster: connect::Args,
    /// The release whose config and holds count, as NAMESPACE/NAME of its Service, or none [default: the only one]
    #[arg(long, value_name = "RELEASE", conflicts_with_all = ["url", "snapshot", "config"], help_heading = "Cluster")]
    release: Option<Choice>,
    #[command(flatten)]
    remote: remote::Args,
    /// Read this file, from `headroom snapshot` or `kubectl get -o yaml`, instead of a cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "kubeconfig", "context"], help_heading = HEADING)]
    snapshot: Option<PathBuf>,
    /// Judge by this config file's drivers, spare and strategy, and use no release
    #[arg(long, value_name = "FILE", conflicts_with = "url", help_heading = HEADING)]
    config: Option<PathBuf>,
}

pub const EARLY_SNAPSHOT: &str = "The file is a snapshot from Headroom 0.1.0. It has no cordons, taints or requests, no \
    labels, owners or rules of pods, and no states of volumes, so only storage can be judged. Take a new one.";

/// Whom a command asks.
pub enum Respondent {
    Service(RunningService),
    Objects(Box<Objects>),
}

/// Which pods to read of a cluster.
#[derive(Clone, Copy)]
pub enum Pods<'a> {
    None,
    /// Every pod, and all else that the scheduler's own checks read.
    All,
    /// The same, and these pods, as `namespace/name`, even if pods may not be listed.
    AllAnd(&'a [&'a str]),
}

impl Args {
    pub fn asks_service(&self) -> bool {
        self.remote.url.is_some()
    }

    /// For a command that wants the objects of every driver in use, and judges nothing.
    pub fn without_release(self) -> Self {
        Self { release: Some(Choice::None), ..self }
    }

    /// `--namespace`, for a command that otherwise looks at every namespace.
    pub fn chosen_namespace(&self) -> Result<Option<&str>> {
        self.cluster.chosen_namespace()
    }

    /// From `--namespace`, else the kubeconfig. A file has nothing to do with the current context.
    pub async fn namespace(&self) -> Result<String> {
        if let Some(name) = self.cluster.chosen_namespace()? {
            return Ok(name.into());
        }
        if self.snapshot.is_some() {
            return Ok("default".into());
        }
        match self.cluster.config().await {
            Ok(config) => Ok(config.default_namespace),
            Err(_)
                if self.asks_service()
                    && self.cluster.kubeconfig.is_none()
                    && self.cluster.context.is_none() =>
            {
                Ok("default".into())
            }
            Err(error) => Err(error),
        }
    }

    /// The classes among `manifests` count when the drivers in use are found.
    pub async fn open(&self, pods: Pods<'_>, manifests: &Dump) -> Result<Respondent> {
        Ok(match self.remote.open()? {
            Some(remote) => Respondent::Service(RunningService(remote)),
            None => Respondent::Objects(Box::new(self.read(pods, manifests).await?)),
        })
    }

    /// Reads the file or the cluster.
    pub async fn read(&self, pods: Pods<'_>, manifests: &Dump) -> Result<Objects> {
        let config = self.config.as_deref().map(Config::from_file).transpose()?;
        if let Some(path) = &self.snapshot {
            let dump = read_dump(path)?;
            let drivers = choose_drivers(config.as_ref(), &dump, manifests)?;
            let absent = drivers.kinds().into_iter().filter(|kind| is_missed(kind, &dump));
            let mut notes: Vec<_> =
                absent.map(|kind| format!("The file has no {}.", kind.resource())).collect();
            notes.extend(dump.is_early_snapshot().then(|| EARLY_SNAPSHOT.into()));
            let settings = config.map(|config| config.settings).unwrap_or_default();
            let release = NoRelease::NotWanted.into();
            return Ok(Objects {
                dump,
                drivers,
                settings,
                notes,
                release,
                named_pods: Vec::new(),
                is_file: true,
            });
        }

        let client = self.cluster.connect().await?.client;
        let release = self.find_release(&client).await?;
        let config = config.or_else(|| release.as_ref().ok()?.config().cloned());
        let mut listing = Listing::new(client);
        let mut named_pods = Vec::new();
        for full_name in if let Pods::AllAnd(names) = pods { names } else { &[] } {
            let (namespace, name) = full_name.split_once('/').unwrap_or_default();
            named_pods
                .push(listing.pod(namespace, name).await?.ok_or_else(|| anyhow!(pod_not_found(full_name)))?);
        }
        for kind in kinds_that_name_drivers() {
            listing.list(kind, "").await?;
        }
        let drivers = choose_drivers(config.as_ref(), &listing.dump, manifests)?;
        list_the_rest(&mut listing, &drivers, pods).await?;
        // Last, since holds change faster than anything that was listed.
        let release = match release {
            Ok(release) => release.ask().await,
            Err(why) => why.into(),
        };
        let settings = config.map(|config| config.settings).unwrap_or_default();
        Ok(Objects {
            dump: listing.dump,
            drivers,
            settings,
            notes: listing.notes,
            release,
            named_pods,
            is_file: false,
        })
    }

    /// The inner error is only a note.
    async fn find_release(&self, client: &kube::Client) -> Result<Result<Release, NoRelease>> {
        let name = match &self.release {
            Some(Choice::Named(name)) => name.clone(),
            None if self.config.is_none() => match release::find(client).await {
                Ok(name) => name,
                Err(why) => return Ok(Err(why)),
            },
            _ => return Ok(Err(NoRelease::NotWanted)),
        };
        let mut config = self.cluster.config().await?;
        // A Service with no ready pod gives a 503, which kube would retry for minutes.
        config.default_retry = false;
        Release::open(config.try_into()?, name, self.release.is_some()).await.map(Ok)
    }
}

/// Those of the config, or else those that the classes of the cluster and of the manifests use.
fn choose_drivers(config: Option<&Config>, dump: &Dump, manifests: &Dump) -> Result<Drivers> {
    match config {
        Some(config) => Ok(config.drivers.clone()),
        None => Drivers::new(drivers_in_use(dump.objects.iter().chain(&manifests.objects)))
            .map_err(|why| anyhow!("{why}; choose some with --config")),
    }
}

fn read_dump(path: &Path) -> Result<Dump> {
    progress::step(format!("reading {}", path.display()));
    let dump = Dump::read(path).map_err(|why| anyhow!(why))?;
    let listed = dump.listed.iter().map(|(_, kind)| kind);
    let mut kinds = dump.objects.iter().map(|object| &object.kind).chain(listed);
    ensure!(
        kinds.any(|kind| kind == "Node" || kind == "LVMVolumeGroup"),
        "{} is no snapshot of a cluster, as it has no Node; make one with `headroom snapshot FILE`",
        path.display()
    );
    Ok(dump)
}

/// Whether a driver that a class uses lacks the kind that reports its pools.
fn is_missed(kind: &Kind, dump: &Dump) -> bool {
    kind.stage == headroom_cluster::Stage::Reports
        && !dump.has(kind)
        && !drivers_in_use(&dump.objects).is_empty()
}

async fn list_the_rest(listing: &mut Listing, drivers: &Drivers, pods: Pods<'_>) -> Result<()> {
    let mut kinds = drivers.kinds();
    kinds.retain(|&kind| !std::ptr::eq(kind, &PODS) && !listing.dump.has(kind));
    kinds.sort_by_key(|kind| kind.stage);
    for kind in kinds {
        let exists = listing.list(kind, kind.field_selector).await?;
        if !exists
            && kind.necessity == Necessity::Required
            && !drivers_in_use(&listing.dump.objects).is_empty()
        {
            listing.notes.push(format!("The cluster has no {}; is the driver installed?", kind.resource()));
        }
    }
    match pods {
        Pods::All | Pods::AllAnd(_) => list_for_scheduler(listing, drivers).await,
        Pods::None => Ok(()),
    }
}

async fn list_for_scheduler(listing: &mut Listing, drivers: &Drivers) -> Result<()> {
    for kind in scheduler::kinds() {
        if std::ptr::eq(kind, &PODS) {
            listing.list(kind, "").await?;
        } else if !drivers.kinds().iter().any(|listed| listed.resource() == kind.resource()) {
            listing.list(kind, kind.field_selector).await?;
        }
    }
    Ok(())
}

/// A cluster's objects at one moment, and how to judge them.
pub struct Objects {
    pub dump: Dump,
    pub drivers: Drivers,
    settings: Settings,
    pub notes: Vec<String>,
    release: Findings,
    /// The JSON of the pods that were read one by one.
    named_pods: Vec<String>,
    is_file: bool,
}

impl Objects {
    /// The JSON of the pod `namespace/name`.
    pub fn find_pod(&self, full_name: &str) -> Result<&str> {
        let listed = self.dump.objects.iter().filter(|object| object.is(&PODS)).map(|pod| pod.json.get());
        let (namespace, name) = full_name.split_once('/').unwrap_or_default();
        let mut namesake = None;
        for json in self.named_pods.iter().map(String::as_str).chain(listed) {
            let Some(identity) = Identity::of(json).ok().filter(|it| *it.name == *name) else { continue };
            let found_in = if identity.namespace.is_empty() { "default" } else { &identity.namespace };
            if found_in == namespace {
                return Ok(json);
            }
            namesake = Some(found_in.to_owned());
        }
        match namesake {
            _ if !self.is_file => bail!(pod_not_found(full_name)),
            Some(other) => {
                bail!("pod {full_name} is not in the snapshot; for {other}/{name}, pass -n {other}")
            }
            None => bail!("pod {full_name} is not in the snapshot; check its name, or take a new snapshot"),
        }
    }

    pub fn question(&self, manifests: &Dump, namespace: &str, replicas: Option<u32>) -> Result<Question> {
        Question::about_manifests(manifests, &self.drivers, namespace, replicas).map_err(|why| anyhow!(why))
    }

    /// A sketch with the release's holds, and notes on what it rests on and lacks.
    pub fn sketch(&self, sources: &[Source]) -> (Sketch, Vec<String>) {
        let (mut sketch, mut notes) = self.sketch_of_objects(sources);
        notes.extend(self.release.notes.iter().cloned());
        if let Some(accounts) = &self.release.accounts {
            sketch.adopt(accounts);
        }
        (sketch, notes)
    }

    /// A sketch of the objects alone, and notes on those that are missing.
    pub fn sketch_of_objects(&self, sources: &[Source]) -> (Sketch, Vec<String>) {
        progress::step(format!("judging {}", counted(self.dump.objects.len(), "object")));
        let (ledger, unreadable) = self.dump.ledger(&self.drivers, self.settings.clone(), Time::default());
        let mut notes = self.notes.clone();
        if let Some(first) = unreadable.first() {
            let count = counted(unreadable.len(), "unreadable object");
            notes.push(format!("Left out {count}, such as {} {}: {}.", first.kind, first.name, first.why));
        }
        (ledger.sketch(sources, Time::default()), notes)
    }
}

pub struct RunningService(Remote);

impl RunningService {
    /// GETs the route, or POSTs it the manifests.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        manifests: Option<&Dump>,
    ) -> Result<T> {
        progress::step("asking the service");
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let target = format!("{path}?{query}");
        let answer = match manifests {
            None => self.0.get(&target).await?,
            Some(manifests) => {
                let body = super::manifests::to_send(manifests)?.into_bytes();
                self.0.send(http::Request::post(target).body(body.into())?).await?
            }
        };
        serde_json::from_str(&answer).map_err(|why| {
            anyhow!(
                "the answer to {path} cannot be read ({why}); check that --url is Headroom's, of this version"
            )
        })
    }
}
