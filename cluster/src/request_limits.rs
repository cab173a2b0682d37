//! What the manifests in a request to the service may hold, so that reading them takes bounded memory.

use crate::census::Census;
use crate::yaml::Allowance;

/// 4 MiB of real manifests have half as many.
const MAX_VALUES: usize = 400_000;

/// Twice the pods and claims that a plan can have.
const MAX_OBJECTS: usize = 50_000;

/// An object is built as a tree while it is read. The largest workloads have a tenth of these.
const MAX_MAPS_IN_OBJECT: usize = 20_000;
const MAX_VALUES_IN_OBJECT: usize = 100_000;

/// The API server allows a class 256 KiB of parameters. One of them is YAML, and may swell when it is read.
const MAX_CLASS_BYTES: usize = 320 << 10;

/// Each pool that a class lists is given a record.
const MAX_BYTES_OF_ALL_CLASSES: usize = 1 << 20;

pub(crate) const YAML_ALLOWANCE: Allowance = Allowance { repeated_bytes: 8 << 20, values: MAX_VALUES };

#[derive(Debug, thiserror::Error)]
pub(crate) enum PastLimit {
    #[error("it has too many values: the limit is {MAX_VALUES}")]
    Values,
    #[error("it has too many objects: the limit is {MAX_OBJECTS}")]
    Objects,
    #[error(
        "it is too large: the limits are {MAX_MAPS_IN_OBJECT} maps and {MAX_VALUES_IN_OBJECT} values in an object"
    )]
    Object,
    #[error("the StorageClasses are too large: the limits are {} KiB for each and {} MiB for all", MAX_CLASS_BYTES >> 10, MAX_BYTES_OF_ALL_CLASSES >> 20)]
    Classes,
}

/// How much of the limits a request has used.
#[derive(Default)]
pub(crate) struct RequestLimits {
    values: usize,
    objects: usize,
    class_bytes: usize,
}

impl RequestLimits {
    /// Call it before the document is taken apart.
    pub fn count_document(&mut self, json: &str) -> Result<(), PastLimit> {
        self.values += Census::of(json).values.max(1);
        if self.values > MAX_VALUES { Err(PastLimit::Values) } else { Ok(()) }
    }

    pub fn count_object(&mut self, kind: &str, json: &str) -> Result<(), PastLimit> {
        self.objects += 1;
        let class_bytes = if kind == "StorageClass" { json.len() } else { 0 };
        self.class_bytes += class_bytes;
        let census = Census::of(json);
        if self.objects > MAX_OBJECTS {
            Err(PastLimit::Objects)
        } else if class_bytes > MAX_CLASS_BYTES || self.class_bytes > MAX_BYTES_OF_ALL_CLASSES {
            Err(PastLimit::Classes)
        } else if census.maps > MAX_MAPS_IN_OBJECT || census.values > MAX_VALUES_IN_OBJECT {
            Err(PastLimit::Object)
        } else {
            Ok(())
        }
    }
}
