//! The fields that a plan reads of the manifests of workloads.

use std::sync::LazyLock;

use serde_json::Value;

use crate::builtin::claim::claim_template_shape;
use crate::builtin::pod::{Annotations, ClaimReference};
use crate::lenient::Text;
use crate::shape::{Shape, Shaped, object_fields};

// A template stays a `Value` until it is used, since a claim's is then read as a claim of the cluster would be.
object_fields! {
    pub(super) struct Manifest { metadata = "metadata": ManifestName }
    pub(super) struct ManifestName {
        name = "name": Text,
        prefix = "generateName": Text,
        namespace = "namespace": Text,
    }

    pub(super) struct CronJob { spec = "spec": CronJobSpec }
    pub(super) struct CronJobSpec { job = "jobTemplate": Controller }

    /// Any other kind that makes pods from a template.
    pub(super) struct Controller { spec = "spec": ControllerSpec }
    pub(super) struct ControllerSpec {
        replicas = "replicas": Option<u32>,
        parallelism = "parallelism": Option<u32>,
        completions = "completions": Option<u32>,
        ordinals = "ordinals": Ordinals,
        template = "template": Option<Value>,
        claim_templates = "volumeClaimTemplates": Vec<Value>,
    }
    pub(super) struct Ordinals { start = "start": u32 }

    /// Also a Pod itself.
    pub(super) struct PodTemplate { metadata = "metadata": PodTemplateMetadata, spec = "spec": PodTemplateSpec }
    pub(super) struct PodTemplateMetadata { annotations = "annotations": Annotations }
    pub(super) struct PodTemplateSpec { volumes = "volumes": Vec<PodVolume> }
    pub(super) struct PodVolume {
        name = "name": Text,
        claim = "persistentVolumeClaim": Option<ClaimReference>,
        ephemeral = "ephemeral": Option<Ephemeral>,
    }
    pub(super) struct Ephemeral { template = "volumeClaimTemplate": Option<Value> }

    /// Where an absent field of a claim means something else than an empty one.
    pub(super) struct ClaimManifest { spec = "spec": ClaimSpec }
    pub(super) struct ClaimSpec { class = "storageClassName": Option<Text>, resources = "resources": Resources }
    pub(super) struct Resources { requests = "requests": Requests }
    pub(super) struct Requests { storage = "storage": Option<Text> }
}

pub(super) static POD_SHAPE: LazyLock<Shape> = LazyLock::new(|| Manifest::shape().with(&[], pod_template()));
pub(super) static WORKLOAD_SHAPE: LazyLock<Shape> =
    LazyLock::new(|| Manifest::shape().with(&[], controller()));
pub(super) static CRON_JOB_SHAPE: LazyLock<Shape> =
    LazyLock::new(|| Manifest::shape().with(&["spec", "jobTemplate"], controller()));

fn controller() -> Shape {
    let named_claim = claim_template_shape().with(&["metadata"], Shape::keys(&["name"]));
    Controller::shape()
        .with(&["spec", "template"], pod_template())
        .with(&["spec", "volumeClaimTemplates"], named_claim)
}

fn pod_template() -> Shape {
    PodTemplate::shape()
        .with(&["spec", "volumes", "ephemeral", "volumeClaimTemplate"], claim_template_shape())
}
