//! How far a pod has got, by its own account.

use std::sync::Arc;

use headroom_ledger::Pod;

use super::pod::{SCHEDULED, WholePod, if_set};
use crate::builtin::pod::PodObject;
use crate::lenient::{JsonError, parse};

/// What a pod's own object says of its scheduling. The default is that of a manifest.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub(crate) stage: Stage,
    /// `None` for Kubernetes' own.
    pub(crate) scheduler: Option<Arc<str>>,
    pub(crate) node: Option<Arc<str>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It is a manifest, or comes from an older snapshot, which kept no conditions.
    #[default]
    Untold,
    /// It has no `PodScheduled` condition.
    Unseen,
    /// With the message of that condition.
    Refused(String),
    /// A scheduler has given it a node.
    Scheduled,
    Running,
    Ended,
}

/// What the service reads of a pod that it is asked about. The error names the field.
pub fn pod_and_progress(json: &str) -> Result<(Pod, Progress), String> {
    let read = || Ok((parse::<PodObject>(json)?.to_pod(), Progress::read(json)?));
    read().map_err(|error: JsonError| error.to_string())
}

impl Progress {
    pub(crate) fn read(json: &str) -> Result<Self, JsonError> {
        let pod: WholePod = parse(json)?;
        let condition = pod.status.conditions.iter().find(|condition| condition.kind == SCHEDULED);
        let stage = match condition {
            _ if pod.has_ended() => Stage::Ended,
            _ if pod.status.phase == "Running" => Stage::Running,
            Some(it) if it.status.eq_ignore_ascii_case("True") => Stage::Scheduled,
            Some(it) => Stage::Refused(it.message.0.clone()),
            // The API server fills in both.
            None if pod.status.phase.is_empty() || pod.spec.scheduler.is_empty() => Stage::Untold,
            None => Stage::Unseen,
        };
        Ok(Self { stage, scheduler: pod.other_scheduler(), node: if_set(&pod.spec.node) })
    }

    /// The scheduler's own reason for leaving the pod without a node.
    pub(crate) fn refusal(&self) -> Option<&str> {
        match &self.stage {
            Stage::Refused(message) => Some(message),
            _ => None,
        }
    }
}
