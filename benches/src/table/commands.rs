//! The rows of the commands that read a dump.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use headroom_integration::objects::{self, HOSTNAME};
use headroom_integration::{Process, Scratch, With, full_size, headroom_command};
use serde_json::{Value, json};

use super::args::{Args, Row};
use crate::cluster::shape::{self, CLAIM_BYTES, Layout, NAMESPACE, Shape, Variant};
use crate::progress::progress;
use crate::report::{Figure, Limit, Report, Target};
use crate::workload::timing::median;

const PLAN_TURNS: usize = 3;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(2);

pub fn measure(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    // With a running pod for each bound claim, which the whole-pod verdicts must count.
    let inhabited = |nodes| Shape { variant: Variant::AttachLimits, ..Shape::usual(seed, nodes) };
    if args.wants(Row::Plan) {
        let bar = progress("planning", PLAN_TURNS);
        let small = Files::write(inhabited(args.nodes * 2 / 5), Layout::Compact)?;
        let large = Files::write(inhabited(10 * small.nodes), Layout::Compact)?;
        let (mut of_small, mut of_large) = (Vec::new(), Vec::new());
        for _ in 0..PLAN_TURNS {
            of_small.push(small.plan()?.elapsed);
            of_large.push(large.plan()?.elapsed);
            bar.inc(1);
        }
        let figure = |times| median(times).map(|time| Figure::Seconds(time.as_secs_f64()));
        let (name, limit) = (format!("plan, {}", large.size()), Limit::AtMost(15.0));
        report.judge(Target::ratio(name, figure(of_large)?, &small.size(), figure(of_small)?, limit));
    }
    if args.wants(Row::Dump) {
        let _bar = progress("running each command on a dump", 0);
        for (layout, dump) in [(Layout::Kubectl, "kubectl's JSON dump"), (Layout::Compact, "a compact dump")]
        {
            let files = Files::write(inhabited(args.nodes), layout)?;
            let size = Figure::Bytes(fs::metadata(&files.dump)?.len());
            for (command, ran) in [
                ("pools", files.run(&["pools"])?),
                ("usage", files.run(&["usage"])?),
                ("explain", files.run(&["explain", "data-0"])?),
                ("plan", files.plan()?),
            ] {
                let (name, peak) = (format!("peak memory of {command}"), Figure::Bytes(ran.peak_bytes));
                report.judge(Target::ratio(name, peak, dump, size, Limit::AtMost(2.0)));
            }
        }
    }
    Ok(())
}

/// A cluster's dump, and a StatefulSet with a pod for each four of its nodes.
struct Files {
    nodes: usize,
    pods: usize,
    dump: PathBuf,
    manifest: PathBuf,
    scratch: Scratch,
}

/// A command that has succeeded.
struct Ran {
    output: String,
    elapsed: Duration,
    peak_bytes: u64,
}

impl Files {
    fn write(shape: Shape, layout: Layout) -> Result<Self> {
        let (scratch, pods) = (Scratch::new()?, shape.nodes / 4);
        let dump = scratch.path().join("dump.json");
        shape.write_snapshot(&dump, layout)?;
        let manifest = scratch.write("manifest.json", stateful_set(pods).to_string())?;
        Ok(Self { nodes: shape.nodes, pods, dump, manifest, scratch })
    }

    fn size(&self) -> String {
        format!("{} pods on {} nodes", self.pods, self.nodes)
    }

    /// Each pod must get a node of its own, and no full one.
    fn plan(&self) -> Result<Ran> {
        let ran = self.run(&["plan", "--filename", &self.manifest.to_string_lossy()])?;
        let plan: Value = serde_json::from_str(&ran.output)?;
        let pods = plan["workloads"][0]["pods"].as_array().into_iter().flatten();
        let mut nodes: HashSet<&str> = pods.filter_map(|pod| pod["schedulableNode"].as_str()).collect();
        for full in (0..self.nodes).filter(|&node| shape::is_full(node)) {
            nodes.remove(shape::node_name(full).as_str());
        }
        ensure!(nodes.len() == self.pods, "{} pods got {} nodes with room", self.pods, nodes.len());
        Ok(ran)
    }

    fn run(&self, arguments: &[&str]) -> Result<Ran> {
        let log = self.scratch.path().join("output");
        fs::write(&log, "")?;
        run_on(&self.dump, arguments, &log)
    }
}

fn run_on(dump: &Path, arguments: &[&str], log: &Path) -> Result<Ran> {
    let mut command = headroom_command()?;
    command.args(arguments).args(["--namespace", NAMESPACE, "--output", "json", "--snapshot"]).arg(dump);
    let (began, mut peak_bytes) = (Instant::now(), 0);
    let process = Process::spawn(&mut command, log)?;
    let status = loop {
        // The kernel's high-water mark goes with the process.
        peak_bytes = process.peak_resident_bytes().unwrap_or(peak_bytes);
        match process.exit_status() {
            Some(status) => break status,
            None => std::thread::sleep(SAMPLE_INTERVAL),
        }
    };
    let elapsed = began.elapsed();
    ensure!(status.success(), "headroom {arguments:?} ended with {status}:\n{}", process.tail(20));
    Ok(Ran { output: process.output(), elapsed, peak_bytes })
}

/// A database's: with requests, a node for each replica, and spread over the zones.
fn stateful_set(replicas: usize) -> Value {
    let labels = json!({"app": "planned"});
    let among = |key: &str| json!({"topologyKey": key, "labelSelector": {"matchLabels": labels}});
    let spread = json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let spec = full_size::pod(NAMESPACE, "planned", &[])["spec"].take().with(json!({
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [among(HOSTNAME)]}},
        "topologySpreadConstraints": [among("topology.kubernetes.io/zone").with(spread)],
    }));
    let claim = json!({"metadata": {"name": "data"}, "spec": shape::claim("data", CLAIM_BYTES)["spec"]});
    objects::namespaced("apps/v1", "StatefulSet", NAMESPACE, "planned").with(json!({"spec": {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": spec},
        "volumeClaimTemplates": [claim],
    }}))
}
