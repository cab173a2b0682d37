//! The files that `-f` names.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::inquiry::{manifest_for_service, without_dependents};
use serde_json::json;

/// Room for a rendered chart with its CustomResourceDefinitions.
const MAX_BYTES: u64 = 64 << 20;

/// Whether the folders within a folder are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subfolders {
    LeftOut,
    Read,
}

/// Reads files, the YAML and JSON files of folders, and `-` for standard input.
pub fn read(paths: &[PathBuf]) -> Result<Dump> {
    read_with(paths, Subfolders::LeftOut)
}

pub fn read_with(paths: &[PathBuf], subfolders: Subfolders) -> Result<Dump> {
    let mut manifests = Dump::default();
    for path in paths {
        for file in files(path, subfolders).with_context(|| format!("cannot read {}", path.display()))? {
            let name =
                if file == Path::new("-") { "standard input".into() } else { file.display().to_string() };
            let bytes = read_file(&file).with_context(|| format!("cannot read {name}"))?;
            let parsed = Dump::parse(&bytes).map_err(|why| {
                anyhow!("{name} does not hold Kubernetes manifests ({why}); give what you would give `kubectl apply -f`")
            })?;
            manifests.objects.extend(parsed.objects);
        }
    }
    Ok(manifests)
}

fn files(path: &Path, subfolders: Subfolders) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        // A link to a folder is not followed, so there can be no loop.
        match (entry.path(), entry.file_type()?.is_dir()) {
            (folder, true) if subfolders == Subfolders::Read => found.extend(files(&folder, subfolders)?),
            (file, false)
                if file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") =>
            {
                found.push(file)
            }
            _ => {}
        }
    }
    found.sort_unstable();
    Ok(found)
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 64 MiB");
    Ok(bytes)
}

/// Only what bears on storage leaves this machine: manifests often hold Secrets.
pub fn to_send(manifests: &Dump) -> Result<String> {
    let items = without_dependents(manifests).filter_map(|object| manifest_for_service(object).transpose());
    let items: Vec<_> = items.collect::<Result<_, _>>().map_err(|why| anyhow!(why))?;
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}
