//! The real programs that call the driver's controller. They are not packaged anywhere, so the user builds them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Part, Rig};
use crate::{Process, program};

/// Names a folder with `csi-provisioner`, `csi-resizer` and `csi-sanity`.
pub const PROGRAMS_VARIABLE: &str = "HEADROOM_TEST_CSI_BIN";

/// That folder. `None` if the variable is not set, and an error if the folder lacks one of `needed`.
pub fn programs(needed: &[&str]) -> Result<Option<PathBuf>> {
    let Some(folder) = std::env::var_os(PROGRAMS_VARIABLE).filter(|folder| !folder.is_empty()) else {
        return Ok(None);
    };
    for path in needed.iter().map(|name| Path::new(&folder).join(name)) {
        ensure!(path.is_file(), "{PROGRAMS_VARIABLE} is set, but there is no {}", path.display());
    }
    Ok(Some(folder.into()))
}

/// The provisioner and the resizer with the chart's flags, and the controllers of Kubernetes that bind claims.
pub struct Sidecars {
    _processes: Vec<Process>,
}

impl Sidecars {
    pub const PROGRAMS: [&str; 2] = ["csi-provisioner", "csi-resizer"];

    /// The two have the controller's account, as in its pod.
    pub fn start(rig: &Rig, folder: &Path) -> Result<Self> {
        let log = |name: &str| rig.scratch.path().join(name).with_extension("log");
        let flags: [&[&str]; 2] = [
            &["--extra-create-metadata", "--strict-topology", "--default-fstype=ext4"],
            &["--handle-volume-inuse-error=false"],
        ];
        let mut processes = Vec::new();
        for (name, flags) in Self::PROGRAMS.into_iter().zip(flags) {
            let mut command = Command::new(folder.join(name));
            command.env_remove("KUBECONFIG").args(flags).arg("--timeout=60s");
            command.arg("--kubeconfig").arg(&rig.kubeconfigs[Part::Controller as usize]);
            processes.push(Process::spawn(
                command.arg("--csi-address").arg(rig.socket(Part::Controller)),
                &log(name),
            )?);
        }
        let mut manager = Command::new(program("kube-controller-manager")?);
        manager.args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"]).arg(rig.plane.kubeconfig());
        manager.arg("--controllers=persistentvolume-binder,pvc-protection,pv-protection");
        // It would make the default folder, outside the sandbox.
        manager.arg("--flex-volume-plugin-dir").arg(rig.scratch.path().join("plugins"));
        processes.push(Process::spawn(&mut manager, &log("controller-manager"))?);
        Ok(Self { _processes: processes })
    }
}
