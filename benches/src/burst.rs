//! A burst of pods that exactly fills ten nodes, on the real scheduler, while capacity is reported late.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use headroom_integration::{
    ControlPlane, Delays, Driver, GI, Headroom, Provisioner, Scene, Scheduler, Signal,
};
use serde_json::json;

use crate::placements::Placements;
use crate::progress::progress;
use crate::report::{Burst, Report};
use crate::runtime::block_on;

const DISKS_GI: [i64; 10] = [20, 30, 40, 50, 60, 60, 70, 80, 90, 100];
const PODS: usize = 60;
const POD_BYTES: i64 = 10 * GI;

#[derive(clap::Args)]
pub struct Args {
    /// What guards the disks, separated by commas [default: each in turn]
    #[arg(long, value_enum, value_delimiter = ',')]
    guards: Vec<Guard>,
    /// Seconds from a change on disk to its report
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(..=120))]
    report_delay: u64,
    /// Seconds to wait for the last pod
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=240))]
    limit: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Guard {
    /// kube-scheduler's own tracking of CSIStorageCapacity, and no extender
    Tracking,
    /// Headroom on CSIStorageCapacity
    Capacity,
    /// Headroom on TopoLVM
    Topolvm,
    /// Headroom on OpenEBS LVM
    Openebs,
    /// Headroom on Deckhouse's local driver
    Deckhouse,
}

pub fn run(args: &Args, report: &mut Report) -> Result<()> {
    let bar = progress("starting a control plane", 0);
    let plane = block_on(ControlPlane::start())?;
    drop(bar);
    for &guard in
        Guard::value_variants().iter().filter(|it| args.guards.is_empty() || args.guards.contains(it))
    {
        let burst = block_on(burst(&plane, guard, args))?;
        let overflows = burst.failed_provisionings;
        report.bursts.push(burst);
        ensure!(guard == Guard::Tracking || overflows == 0, "over-granted: {overflows} claims did not fit");
    }
    Ok(())
}

async fn burst(plane: &ControlPlane, guard: Guard, args: &Args) -> Result<Burst> {
    let (scene, name, driver) = match guard {
        Guard::Tracking => ("tracking", "kube-scheduler's capacity tracking", Driver::Capacity),
        Guard::Capacity => ("capacity", "Headroom, CSIStorageCapacity", Driver::Capacity),
        Guard::Topolvm => ("topolvm", "Headroom, TopoLVM", Driver::TopoLvm),
        Guard::Openebs => ("openebs", "Headroom, OpenEBS LVM", Driver::OpenEbs),
        Guard::Deckhouse => ("deckhouse", "Headroom, Deckhouse", Driver::Deckhouse),
    };
    let (_bar, scene) = (progress(name, 0), Scene::on(plane, scene).await?);
    let disks = scene.add_nodes(DISKS_GI.len()).await?.into_iter().zip(DISKS_GI.map(|size| size * GI));
    let (provision, report) = (Duration::from_secs(1), Duration::from_secs(args.report_delay));
    let delays = Delays { provision, report, ..Delays::default() };
    let provisioner = Provisioner::start(&scene, driver, &scene.name, disks, delays).await?;
    let headroom = match guard {
        Guard::Tracking => None,
        _ => Some(scene.headroom().config(json!({"drivers": [driver.provisioner()]})).quiet().start().await?),
    };
    let extenders: Vec<_> = headroom.iter().map(Headroom::extender).collect();
    let scheduler = Scheduler::start(plane, &scene.name, json!({"extenders": extenders})).await?;

    scheduler.process.signal(Signal::Stop)?;
    scene.add_pods("pod", PODS, POD_BYTES).await?;
    let placements = Placements::watch(&scene).await?;
    scheduler.process.signal(Signal::Continue)?;
    let (placed, elapsed) = placements.until(PODS, Duration::from_secs(args.limit)).await?;
    let failed_provisionings = provisioner.overflows()?.len();
    Ok(Burst { guard: name, pods: PODS, placed, failed_provisionings, seconds: elapsed.as_secs_f64() })
}
