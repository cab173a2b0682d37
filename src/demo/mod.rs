//! `headroom demo`: the real service on a built-in cluster, with this module in kube-scheduler's place.

mod browser;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, anyhow};
use headroom_actors::{Options, Service};
use headroom_cluster::dump::{Dump, Object};
use headroom_cluster::{CLAIMS, Drivers, Identity, PODS, PodObject};
use headroom_ledger::{Bytes, Settings};
use headroom_web::Running;
use serde_json::{Value, json};
use slog::Logger;

use crate::remote::{self, Remote};
use crate::{logging, serve};

const CLUSTER: &str = include_str!("cluster.yaml");
const PREFERRED_ADDRESS: &str = "127.0.0.1:8099";
const ANY_PORT: &str = "127.0.0.1:0";
const WARNINGS: u8 = 1;

/// Try Headroom on a built-in sample cluster; needs no Kubernetes
#[derive(clap::Args)]
pub struct Args {
    /// Exit after placing the sample pods, instead of staying up
    #[arg(long)]
    once: bool,
    /// Do not open the status page in a browser
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let (log, _flush) = logging::start(WARNINGS);
    let stop = serve::stop_signal()?;
    let cluster = Dump::parse(CLUSTER.as_bytes()).map_err(|why| anyhow!(why))?;
    let options = Options { drivers: Drivers::default(), settings: Settings::default(), log: log.clone() };
    let service = Service::on_snapshot(options, &cluster);
    let running = listen(&service, &log, args.once)?;
    let url = format!("http://{}", running.address);
    let mut connection = remote::Args::default();
    connection.url = Some(url.parse()?);
    let scheduler =
        Scheduler { remote: connection.open()?.context("no URL")?, service: &service, cluster: &cluster };

    let mut out = std::io::stdout();
    writeln!(
        out,
        "A sample cluster:\n\n{}\nIts pending pods, one at a time:\n",
        pools_table(&service).await?
    )?;
    for pod in cluster.objects.iter().filter(|object| object.is(&PODS)) {
        writeln!(out, "{}", scheduler.schedule(pod).await?)?;
    }
    write!(out, "\nThe space is held until the volumes exist:\n\n{}", pools_table(&service).await?)?;
    if args.once {
        return Ok(());
    }
    writeln!(out, "\nStatus page  {url}/")?;
    if let Some(probes) = running.probe_address {
        writeln!(out, "Metrics      http://{probes}/metrics")?;
    }
    writeln!(out, "Try          headroom explain -n shop postgres-2 --url {url}\n\nCtrl-C stops it.")?;
    if !args.no_browser {
        browser::open(&format!("{url}/"));
    }
    serve::drain_on(stop, running, &log).await;
    Ok(())
}

fn listen(service: &Service, log: &Logger, any_port: bool) -> Result<Running> {
    let start = |listen: &str| {
        let options = headroom_web::Options {
            listen: listen.into(),
            probes: Some(ANY_PORT.into()),
            tls: None,
            pool_metrics: true,
        };
        headroom_web::start(options, service.clone(), log.clone())
    };
    start(if any_port { ANY_PORT } else { PREFERRED_ADDRESS })
        .or_else(|_| start(ANY_PORT))
        .map_err(|why| anyhow!(why))
}

async fn pools_table(service: &Service) -> Result<String> {
    let row = |name: &str, cells: [String; 5]| {
        format!("  {name:<14}{}\n", cells.map(|cell| format!("{cell:>13}")).concat())
    };
    let mut table = row("POOL", ["TOTAL", "VOLUMES", "UNACCOUNTED", "HELD", "AVAILABLE"].map(String::from));
    for pool in service.pools().await.map_err(|denial| anyhow!("{denial}"))? {
        let sizes = [pool.total, pool.volumes, pool.unaccounted, pool.held, pool.available];
        table += &row(&pool.name, sizes.map(|size| Bytes(size).to_string()));
    }
    Ok(table)
}

/// Does for each pod what kube-scheduler does: filter, prioritize, and pin its claims to the best node.
struct Scheduler<'a> {
    remote: Remote,
    service: &'a Service,
    cluster: &'a Dump,
}

impl Scheduler<'_> {
    /// Returns the lines that say where the pod went, or why it did not.
    async fn schedule(&self, object: &Object) -> Result<String> {
        let pod = serde_json::from_str::<PodObject>(object.json.get())?.to_pod();
        let nodes = self.cluster.objects.iter().filter(|object| object.kind == "Node");
        let nodes: Vec<String> = nodes.map(|node| Ok(identity(node)?.to_string())).collect::<Result<_>>()?;
        let claims = self.claims(&pod)?;
        let sizes: Vec<&str> =
            claims.iter().filter_map(|it| it["spec"]["resources"]["requests"]["storage"].as_str()).collect();
        let heading = format!("  {:<18}{:<14}", pod.name, sizes.join(" + "));

        let filtered = self.call("filter", object, json!(nodes)).await?;
        if filtered["nodenames"].as_array().is_none_or(Vec::is_empty) {
            return Ok(format!("{heading}stays Pending{}", reasons(&filtered)));
        }
        let scores = self.call("prioritize", object, filtered["nodenames"].clone()).await?;
        let best = scores.as_array().into_iter().flatten().rev().max_by_key(|node| node["score"].as_u64());
        let node = best.and_then(|best| best["host"].as_str()).context("prioritize scored no node")?;
        let unbound =
            Vec::from_iter(claims.into_iter().filter(|claim| claim["spec"]["volumeName"].is_null()));
        if unbound.is_empty() {
            return Ok(format!("{heading}goes to {node}, where its volume already is"));
        }
        for mut claim in unbound {
            claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = node.into();
            let json = claim.to_string();
            let changes =
                Identity::of(&json).and_then(|it| CLAIMS.changes(self.service.drivers(), &it, &json, None));
            self.service.apply(changes.map_err(|why| anyhow!(why))?).await;
        }
        Ok(format!("{heading}goes to {node}"))
    }

    fn claims(&self, pod: &headroom_ledger::Pod) -> Result<Vec<Value>> {
        let mut claims = Vec::new();
        for object in self.cluster.objects.iter().filter(|object| object.is(&CLAIMS)) {
            let name = identity(object)?.to_string();
            if pod.claims.iter().any(|claim| *claim.name == name) {
                claims.push(serde_json::from_str(object.json.get())?);
            }
        }
        Ok(claims)
    }

    async fn call(&self, verb: &str, pod: &Object, nodes: Value) -> Result<Value> {
        let body = json!({"Pod": pod.json, "NodeNames": nodes}).to_string().into_bytes();
        let request = http::Request::post(format!("/scheduler/{verb}")).body(body.into())?;
        Ok(serde_json::from_str(&self.remote.send(request).await?)?)
    }
}

fn identity(object: &Object) -> Result<Identity> {
    Identity::of(object.json.get()).map_err(|why| anyhow!(why))
}

/// The refused nodes grouped by reason, as kube-scheduler's event has them.
fn reasons(filtered: &Value) -> String {
    let mut nodes_by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let maps = ["failedNodes", "failedAndUnresolvableNodes"].map(|key| filtered[key].as_object());
    for (node, reason) in maps.into_iter().flatten().flatten() {
        nodes_by_reason.entry(reason.as_str().unwrap_or_default()).or_default().push(node);
    }
    nodes_by_reason.iter().map(|(reason, nodes)| format!("\n      {}: {reason}", nodes.join(", "))).collect()
}
