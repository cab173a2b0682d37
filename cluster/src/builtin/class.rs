//! StorageClasses. Their parameters are read by the module of their driver.

use std::sync::Arc;

use headroom_ledger::details::{ClassDetails, Details};
use headroom_ledger::facts::{Class, Fact, Placement, Sizing};

use crate::error::{ClassError, ObjectError};
use crate::kind::{Context, Facts, Kind, Resource, STORAGE};
use crate::metadata::ANNOTATIONS;
use crate::provisioners::Module;
use crate::quantity::parse_spare;
use crate::selector::allowed_topologies;
use crate::shape::{Shape, Shaped};
use crate::storage_class::StorageClass;

const STRATEGY: &str = "headroom.dev/strategy";
const SPARE: &str = "headroom.dev/spare";
const IS_DEFAULT: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

/// StorageClasses.
pub static STORAGE_CLASSES: Kind = Kind::of::<StorageClass>(STORAGE, "StorageClass", "storageclasses");

impl StorageClass {
    fn read_by(&self, module: &Module) -> Result<(Placement, Sizing, ClassDetails), ClassError> {
        let (placement, sizing) = (module.placement)(self)?;
        let spare = self.annotation(SPARE, parse_spare)?;
        Ok((placement, sizing, ClassDetails { spare, ..(module.class_details)(self)? }))
    }
}

impl Resource for StorageClass {
    fn facts(self, context: &Context<'_>) -> Result<Facts, ObjectError> {
        let strategy = self.annotation(STRATEGY, str::parse);
        let plain = |placement| (placement, Sizing::default(), ClassDetails::default());
        let invalid = |error: &ClassError| plain(Placement::Invalid(error.to_string().into()));
        let (placement, sizing, details) = match (context.drivers.module(&self.provisioner), &strategy) {
            (None, _) => plain(Placement::Anywhere),
            (Some(_), Err(error)) => invalid(error),
            (Some(module), Ok(_)) => self.read_by(module).unwrap_or_else(|error| invalid(&error)),
        };
        let details = ClassDetails { is_immediate: self.is_immediate(), ..details };
        let is_default = IS_DEFAULT.iter().any(|key| self.metadata.annotation(key) == Some("true"));
        // A class that is only a manifest would be the newest.
        let made = || self.metadata.created.parse().map_or(i64::MAX, jiff::Timestamp::as_second);
        let class = Class {
            name: Arc::from(&*self.metadata.name),
            provider: context.drivers.provider(&self.provisioner),
            placement,
            allowed_topologies: allowed_topologies(&self.topologies).map(Arc::new),
            strategy: strategy.unwrap_or_default(),
            sizing,
            default_since: is_default.then(made),
        };
        Ok(vec![
            (context.id, Fact::Details(Details::Class(details))),
            (context.id, Fact::Class(Some(Box::new(class)))),
        ])
    }

    fn removal(context: &Context<'_>) -> Facts {
        vec![(context.id, Fact::Class(None))]
    }

    fn fields_read() -> Shape {
        Self::shape()
            .with(ANNOTATIONS, Shape::keys(&[STRATEGY, SPARE]))
            .with(ANNOTATIONS, Shape::keys(&IS_DEFAULT))
    }
}
