//! StorageClasses. Their parameters are read by the module of their driver.

use std::sync::Arc;

use headroom_ledger::facts::{Class, Fact, Placement, Sizing};

use super::STORAGE;
use crate::kind::{Context, Facts, Kind, parse};
use crate::lenient;
use crate::metadata::{Metadata, TextMap};
use crate::selector::{TopologyTerm, allowed_topologies};

const STRATEGY: &str = "headroom.dev/strategy";
const IS_DEFAULT: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

pub static STORAGE_CLASSES: Kind =
    Kind::new(STORAGE, ("StorageClass", "storageclasses"), translate, |it| vec![(it.id, Fact::Class(None))]);

lenient! {
    pub(crate) struct StorageClass {
        metadata = "metadata": Metadata,
        provisioner = "provisioner": String,
        parameters = "parameters": TextMap,
        binding_mode = "volumeBindingMode": String,
        topologies = "allowedTopologies": Vec<TopologyTerm>,
    }
}

impl StorageClass {
    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(|value| &**value).filter(|value| !value.is_empty())
    }
}

fn translate(context: &Context<'_>, json: &str) -> Result<Facts, String> {
    let object: StorageClass = parse(json)?;
    let strategy = object.metadata.annotation(STRATEGY).map(str::parse).transpose();
    let placement = match (context.drivers.module(&object.provisioner), &strategy) {
        (None, _) => Ok((Placement::Anywhere, Sizing::default())),
        (Some(_), Err(why)) => Err(format!("annotation {STRATEGY}: {why}")),
        (Some(module), Ok(_)) => (module.placement)(&object),
    };
    // The class stays known, so that its claims are refused with the reason and not passed unchecked.
    let (placement, sizing) =
        placement.unwrap_or_else(|why| (Placement::Invalid(why.into()), Sizing::default()));
    let is_default = IS_DEFAULT.iter().any(|key| object.metadata.annotation(key) == Some("true"));
    // A class that is only a manifest would be the newest.
    let made = || object.metadata.created.parse().map_or(i64::MAX, jiff::Timestamp::as_second);
    let class = Class {
        name: Arc::from(&*object.metadata.name),
        provider: context.drivers.provider(&object.provisioner),
        placement,
        allowed_topologies: allowed_topologies(&object.topologies).map(Arc::new),
        strategy: strategy.unwrap_or_default(),
        sizing,
        default_since: is_default.then(made),
    };
    Ok(vec![(context.id, Fact::Class(Some(Box::new(class))))])
}
