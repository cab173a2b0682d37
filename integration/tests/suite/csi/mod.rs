//! `headroom csi` on real LVM and real filesystems, under the chart's RBAC rules.
//!
//! A guest and a control plane are slow to start, so the cases of a test share them, and each leaves them empty.

mod caller;
mod crashes;
mod placement;
mod real_programs;
mod safety;
mod volumes;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use headroom_integration::csi::{self, DISKS, PROGRAMS_VARIABLE, Rig, Sidecars};
use headroom_integration::guest::{self, Guest};
use headroom_integration::objects::{DECKHOUSE_API, name_of};
use headroom_integration::{ControlPlane, definitions, heavy_turn};

#[tokio::test]
async fn the_drivers_calls_work_on_real_disks() -> Result<()> {
    if !guest::is_available_to("the CSI driver's calls")? {
        return Ok(());
    }
    let _turn = heavy_turn().await;
    let rig = &mut start().await?;
    // First, while no volume has come or gone and the extender is sure of every pool.
    case(rig, placement::the_driver_and_the_extender_agree).await?;
    case(rig, placement::a_node_without_room_keeps_nothing).await?;
    case(rig, placement::a_bad_parameter_is_named_to_the_claim).await?;
    case(rig, volumes::ext4_is_mounted_measured_and_grown).await?;
    case(rig, volumes::xfs_is_cloned_and_restored).await?;
    case(rig, safety::a_raw_volume_is_blank_and_stays_while_it_is_published).await?;
    case(rig, safety::a_device_that_may_hold_data_is_not_formatted).await?;
    case(rig, crashes::the_controller_is_killed_in_each_call).await?;
    case(rig, crashes::the_node_is_killed_in_each_call).await
}

#[tokio::test]
async fn the_real_sidecars_and_csi_sanity_accept_the_driver() -> Result<()> {
    let Some(folder) = csi::programs(&[&Sidecars::PROGRAMS[..], &["csi-sanity"]].concat())? else {
        // Not `eprintln`, which the harness hides for a test that passes.
        let test = "the CSI driver under the real provisioner, resizer and csi-sanity";
        return Ok(writeln!(
            std::io::stderr(),
            "\n*** NOT RUN: {test}, because {PROGRAMS_VARIABLE} is not set ***"
        )?);
    };
    if !guest::is_available_to("the CSI driver under the real programs")? {
        return Ok(());
    }
    let _turn = heavy_turn().await;
    let rig = &mut start().await?;
    case(rig, async |rig| real_programs::claims_are_bound_grown_and_deleted(rig, &folder).await).await?;
    case(rig, async |rig| real_programs::csi_sanity_passes(rig, &folder).await).await
}

async fn start() -> Result<Rig> {
    let (plane, guest) = tokio::try_join!(ControlPlane::start(), Guest::boot(&DISKS))?;
    let kubeconfigs = [account(&plane, "csi-controller").await?, account(&plane, "csi-node").await?];
    Rig::start(plane, guest, Path::new(env!("CARGO_BIN_EXE_lvm-guest")), kubeconfigs).await
}

/// The kubeconfig of a user who has the chart's ClusterRole for this component.
async fn account(plane: &ControlPlane, component: &str) -> Result<PathBuf> {
    let mut helm = plane.command("helm")?;
    helm.args([
        "template",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../chart"),
        "--show-only=templates/csi/rbac.yaml",
    ]);
    let rendered = helm.arg("--set=csi.enabled=true,csi.snapshots=true").output()?;
    ensure!(rendered.status.success(), "{}", String::from_utf8_lossy(&rendered.stderr));
    let documents = definitions::parse_yaml(str::from_utf8(&rendered.stdout)?)?;
    let role = documents.iter().find(|it| it["kind"] == "ClusterRole" && name_of(it).ends_with(component));
    plane
        .restricted_user(
            component,
            "default",
            role.and_then(|role| role["rules"].as_array()).context("no role")?,
        )
        .await
}

/// Runs a case, and checks that it has left no volume, resource or mount behind.
async fn case<Case: AsyncFnOnce(&mut Rig) -> Result<()>>(rig: &mut Rig, run: Case) -> Result<()> {
    let name = std::any::type_name::<Case>();
    eprintln!("case {name}");
    run(rig).await.with_context(|| format!("{name}, with the logs:\n{}", rig.logs()))?;
    assert_eq!(rig.volumes().await?, [""; 0]);
    for kind in ["LVMLogicalVolume", "LVMLogicalVolumeSnapshot"] {
        assert_eq!(rig.cluster.list(DECKHOUSE_API, kind, None).await?.len(), 0);
    }
    assert_eq!(rig.guest.sh("grep /tmp/ /proc/mounts || true").await?, "");
    Ok(())
}
