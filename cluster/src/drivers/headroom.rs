//! Headroom's own CSI driver. Its pools and volumes are the agent's resources, which `deckhouse.rs` reads.
//!
//! Of a node's pools that a class selects, a volume goes to the fullest that has the space. The driver does not
//! work that out for itself: it asks the reservation API, and so follows whatever was promised.

use std::collections::BTreeMap;
use std::sync::Arc;

use headroom_ledger::details::ClassDetails;
use headroom_ledger::facts::{Placement, Sizing, TagPattern};

use crate::csi_class::{DEFAULT_BYTES, DRIVER, FILESYSTEM, GROUPS, Parameters, THIN_POOL};
use crate::error::ClassError;
use crate::metadata::TextMap;
use crate::provisioners::{Drivers, Module};
use crate::storage_class::StorageClass;

pub(super) static MODULE: Module = Module {
    label: None,
    pool_noun: "LVMVolumeGroup",
    replicated: false,
    placement,
    class_details,
    class_parameters: &[GROUPS, THIN_POOL, FILESYSTEM],
    class_annotations: &[],
    source_in_handle: |_| None,
    node_pools: |_, _| Vec::new(),
    node_annotation_prefixes: &[],
};

/// All that a class selects a pool by, as one tag. There is none unless this driver is managed.
pub(super) fn tags(drivers: &Drivers, labels: &TextMap, thin_pool: Option<&str>) -> Vec<Arc<str>> {
    let tag = |_| {
        let labels: BTreeMap<_, _> = labels.iter().map(|(key, value)| (key, &**value)).collect();
        format!("{DRIVER}{}", serde_json::json!([labels, thin_pool])).into()
    };
    drivers.module(DRIVER).map(tag).into_iter().collect()
}

fn read_tag(tag: &str) -> Option<(BTreeMap<String, String>, Option<String>)> {
    serde_json::from_str(tag.strip_prefix(DRIVER)?).ok()
}

fn parameters(class: &StorageClass) -> Result<Parameters, ClassError> {
    Ok(Parameters::parse(class.parameters.iter().map(|(key, value)| (key.as_str(), &**value)))?)
}

fn placement(class: &StorageClass) -> Result<(Placement, Sizing), ClassError> {
    let parameters = parameters(class)?;
    let filesystem_minimum = parameters.filesystem.minimum_bytes();
    let is_selected = move |tag: &str| {
        read_tag(tag).is_some_and(|(labels, thin_pool)| parameters.selects(&labels, thin_pool.as_deref()))
    };
    let sizing = Sizing { filesystem_minimum, if_zero: DEFAULT_BYTES, ..Sizing::default() };
    Ok((Placement::Tightest(TagPattern(Arc::new(is_selected))), sizing))
}

fn class_details(class: &StorageClass) -> Result<ClassDetails, ClassError> {
    let is_thick = parameters(class)?.thin_pool.is_none();
    let rejection = is_thick.then_some("the driver copies data only into a class with a thinPool");
    Ok(ClassDetails {
        asks_for_pool: true,
        rejects_clones: rejection,
        rejects_restores: rejection,
        ..ClassDetails::default()
    })
}
