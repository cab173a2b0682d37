//! Downloads a program's official release and checks it against the published SHA-256 sum.

use std::env::consts::{ARCH, OS};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::run::run;

const KUBERNETES: &str = "v1.34.3";
const ETCD: &str = "v3.6.5";
const HELM: &str = "v3.19.0";

/// The base URLs of the releases.
pub struct ReleaseHosts {
    /// Of `kube-apiserver`, `kube-scheduler` and `kubectl`.
    pub kubernetes: String,
    /// Of etcd's tarballs.
    pub etcd: String,
    /// Of Helm's tarballs.
    pub helm: String,
}

impl Default for ReleaseHosts {
    fn default() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            helm: "https://get.helm.sh".into(),
        }
    }
}

struct Release {
    url: String,
    sums_url: String,
    /// The program's path inside the release, when that is a tarball.
    member: Option<String>,
}

impl ReleaseHosts {
    pub(super) fn download(&self, name: &str, destination: &Path) -> Result<()> {
        let release = self.release(name)?;
        eprintln!("downloading {}", release.url);
        let content = fetch(&release.url)?;
        let file_name = release.url.rsplit('/').next().unwrap_or_default();
        let published = published_sum(&String::from_utf8(fetch(&release.sums_url)?)?, file_name)
            .with_context(|| format!("{} has no sum for {file_name}", release.sums_url))?;
        let actual = hex::encode(openssl::sha::sha256(&content));
        ensure!(actual == published, "{} has the SHA-256 sum {actual}, not {published}", release.url);

        let folder = destination.parent().context("the destination has no folder")?;
        fs::create_dir_all(folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        let mut program = staging.path().join("release");
        fs::write(&program, content)?;
        if let Some(member) = release.member {
            run(Command::new("tar").arg("-xzf").arg(&program).arg("-C").arg(staging.path()).arg(&member))?;
            program = staging.path().join(member);
        }
        fs::set_permissions(&program, Permissions::from_mode(0o755))?;
        Ok(fs::rename(program, destination)?)
    }

    fn release(&self, name: &str) -> Result<Release> {
        let arch = match (OS, ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            _ => bail!("Kubernetes publishes no control plane for {OS} on {ARCH}"),
        };
        Ok(match name {
            "kube-apiserver" | "kube-scheduler" | "kubectl" => {
                let url = format!("{}/{KUBERNETES}/bin/linux/{arch}/{name}", self.kubernetes);
                Release { sums_url: format!("{url}.sha256"), url, member: None }
            }
            "etcd" => Release {
                url: format!("{}/{ETCD}/etcd-{ETCD}-linux-{arch}.tar.gz", self.etcd),
                sums_url: format!("{}/{ETCD}/SHA256SUMS", self.etcd),
                member: Some(format!("etcd-{ETCD}-linux-{arch}/etcd")),
            },
            "helm" => {
                let url = format!("{}/helm-{HELM}-linux-{arch}.tar.gz", self.helm);
                Release {
                    sums_url: format!("{url}.sha256sum"),
                    url,
                    member: Some(format!("linux-{arch}/helm")),
                }
            }
            _ => bail!("no release of {name} is known"),
        })
    }
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let options = ["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20"];
    run(Command::new("curl").args(options).arg(url)).with_context(|| format!("cannot fetch {url}"))
}

/// Reads either a bare sum or `sha256sum` lines.
fn published_sum(sums: &str, file_name: &str) -> Option<String> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next()?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file_name).then(|| sum.to_lowercase())
    })
}
