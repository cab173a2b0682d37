//! A pod that is being created, as the API server puts it to the webhook that names its scheduler.

use headroom_ledger::{Pod, PodClaim};

use crate::builtin::claim::LEGACY_CLASS;
use crate::census::Census;
use crate::lenient;
use crate::lenient::{Text, parse};
use crate::metadata::Metadata;
use crate::names::is_dns_subdomain;

/// The API server fills this in before any webhook is asked, so it cannot be told from a pod's own choice.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Bounds the memory that reading a pod takes. Real ones have some thousands.
const MAX_VALUES: usize = 200_000;

lenient! {
    struct NewPod { spec = "spec": Spec }
    struct Spec { scheduler = "schedulerName": Text, node = "nodeName": Text, volumes = "volumes": Vec<Volume> }
    struct Volume { claim = "persistentVolumeClaim": Option<Reference>, ephemeral = "ephemeral": Option<Ephemeral> }
    struct Reference { name = "claimName": Text }
    struct Ephemeral { template = "volumeClaimTemplate": Template }
    struct Template { metadata = "metadata": Metadata, spec = "spec": TemplateSpec }
    struct TemplateSpec { class = "storageClassName": Option<String> }
}

/// The storage of a pod that has chosen neither a scheduler nor a node.
#[derive(Debug)]
pub struct Adoptable {
    /// The claims that it mounts. Its own name may be yet to be generated, and is left out.
    pub pod: Pod,
    /// The class of each ephemeral volume, whose claim is made only after the pod. `None` is the default class.
    pub ephemeral_classes: Vec<Option<String>>,
}

impl Adoptable {
    /// `None` for a pod that names a scheduler or a node.
    pub fn read(namespace: &str, json: &str) -> Result<Option<Self>, String> {
        if Census::of(json).values > MAX_VALUES {
            return Err(format!("it has too many values: the limit is {MAX_VALUES}"));
        }
        let Spec { scheduler, node, volumes } =
            parse::<NewPod>(json).map_err(|error| error.to_string())?.spec;
        if !node.is_empty() || !["", DEFAULT_SCHEDULER].contains(&&*scheduler) {
            return Ok(None);
        }
        // The pod has not been validated yet.
        let names = volumes.iter().flat_map(|volume| &volume.claim).filter(|it| is_dns_subdomain(&it.name));
        let claims =
            names.map(|it| PodClaim { name: format!("{namespace}/{}", &*it.name).into(), hint: false });
        let class_of = |Ephemeral { template }: &Ephemeral| {
            template.metadata.annotation(LEGACY_CLASS).map(String::from).or(template.spec.class.clone())
        };
        let ephemeral = volumes.iter().flat_map(|volume| &volume.ephemeral);
        Ok(Some(Self {
            pod: Pod {
                name: format!("{namespace}/").into(),
                claims: claims.take(Pod::MAX_CLAIMS).collect(),
                looked_up: Vec::new(),
            },
            ephemeral_classes: ephemeral.take(Pod::MAX_CLAIMS).map(class_of).collect(),
        }))
    }
}
