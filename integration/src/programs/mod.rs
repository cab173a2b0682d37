//! Finds etcd, kube-apiserver, kube-scheduler, kubectl and helm, and installs them if need be.

mod release;
mod run;

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

pub use release::ReleaseHosts;
use run::run;

const CONDA_PACKAGES: [&str; 4] = ["kubernetes-server", "kubernetes-client", "etcd", "kubernetes-helm"];

/// The path of `etcd`, `kube-apiserver`, `kube-scheduler`, `kubectl` or `helm`.
pub fn program(name: &str) -> Result<PathBuf> {
    Programs::from_environment()?.find(name)
}

/// Where programs are looked for, in the order of the fields.
pub struct Programs {
    /// `KUBEBUILDER_ASSETS`, then `PATH`. The conda clients are looked for here too.
    pub search_path: Vec<PathBuf>,
    /// Holds `control-plane`, a conda environment, and `releases`, the downloads.
    pub cache: PathBuf,
    /// Where a download comes from.
    pub hosts: ReleaseHosts,
}

impl Programs {
    /// The places that `KUBEBUILDER_ASSETS`, `PATH` and `XDG_CACHE_HOME` or `HOME` give.
    pub fn from_environment() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value: &OsString| !value.is_empty());
        let mut search_path: Vec<_> = variable("KUBEBUILDER_ASSETS").map(PathBuf::from).into_iter().collect();
        search_path.extend(env::split_paths(&variable("PATH").unwrap_or_default()));
        let caches = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(PathBuf::from(variable("HOME")?).join(".cache")))
            .context("neither XDG_CACHE_HOME nor HOME is set")?;
        Ok(Self { search_path, cache: caches.join("headroom"), hosts: ReleaseHosts::default() })
    }

    /// The path of a program, which is installed or downloaded first if it is nowhere.
    pub fn find(&self, name: &str) -> Result<PathBuf> {
        if let Some(path) = self.on_search_path(name) {
            return Ok(path);
        }
        fs::create_dir_all(&self.cache)?;
        // Another test process may be halfway through an installation.
        let lock = File::create(self.cache.join("install.lock"))?;
        lock.lock()?;

        let installed = self.conda_environment().join("bin").join(name);
        let downloaded = self.cache.join("releases").join(name);
        if let Some(path) = [&installed, &downloaded].into_iter().find(|path| path.is_file()) {
            return Ok(path.clone());
        }
        let conda_failure = match self.install_with_conda() {
            Ok(()) if installed.is_file() => return Ok(installed),
            Ok(()) => format!("conda-forge's packages have no {name}"),
            Err(error) => format!("{error:#}"),
        };
        self.hosts.download(name, &downloaded).with_context(|| {
            format!("{name} is not in KUBEBUILDER_ASSETS or on PATH; {conda_failure}; its download failed")
        })?;
        Ok(downloaded)
    }

    fn on_search_path(&self, name: &str) -> Option<PathBuf> {
        self.search_path.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    fn conda_environment(&self) -> PathBuf {
        self.cache.join("control-plane")
    }

    fn install_with_conda(&self) -> Result<()> {
        let client = ["micromamba", "conda"].into_iter().find_map(|name| self.on_search_path(name));
        let client = client.context("there is no micromamba or conda")?;
        let environment = self.conda_environment();
        let verb = if environment.join("conda-meta").is_dir() { "install" } else { "create" };
        eprintln!("installing a Kubernetes control plane in {}", environment.display());
        run(Command::new(client)
            .args([verb, "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(environment)
            .args(CONDA_PACKAGES))?;
        Ok(())
    }
}
