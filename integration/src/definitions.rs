//! The CustomResourceDefinitions that a sandbox installs.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use headroom_cluster::resources::{definitions, foreign_definitions};
use serde_json::Value;

use crate::objects::name_of;

/// The definitions generated from Headroom's types. Those in the folder that `HEADROOM_TEST_CRDS`
/// names take their place, which checks Headroom against the schemas that the drivers publish.
pub fn for_tests() -> Result<Vec<Value>> {
    let generated = definitions().into_iter().chain(foreign_definitions()).map(serde_json::to_value);
    let mut all = generated.collect::<Result<Vec<_>, _>>()?;
    if let Some(folder) = env::var_os("HEADROOM_TEST_CRDS").filter(|folder| !folder.is_empty()) {
        all.extend(read_folder(folder.as_ref()).with_context(|| format!("HEADROOM_TEST_CRDS={folder:?}"))?);
    }
    let by_name: BTreeMap<_, _> = all.into_iter().map(|crd| (name_of(&crd).to_owned(), crd)).collect();
    Ok(by_name.into_values().collect())
}

fn read_folder(folder: &Path) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let documents = parse_yaml(&fs::read_to_string(&path)?);
            found.extend(documents.with_context(|| format!("cannot read {}", path.display()))?);
        }
    }
    found.retain(|document| document["kind"] == "CustomResourceDefinition");
    ensure!(!found.is_empty(), "no .yaml file there holds a CustomResourceDefinition");
    Ok(found)
}

/// The documents of a YAML stream.
pub fn parse_yaml(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! { strict_booleans: true };
    Ok(serde_saphyr::from_str_multiple_with_options(text, options)?)
}
