//! How far the agent has got with a volume or a snapshot, by its status.

use headroom_cluster::quantity;
use headroom_cluster::resources::{
    LVMLogicalVolume, LVMLogicalVolumeSnapshot, NO_SPACE_REASON, SnapshotPhase, VolumePhase, ZEROED_CONDITION,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tonic::Code;

use crate::cluster::Kind;
use crate::failure::Failure;

/// Each but the first has the agent's own words.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    Awaited(String),
    NoSpace(String),
    Failed(String),
}

pub trait Reported: Kind {
    /// Its size on the node, once it has been made. It keeps that whatever happens to it later.
    fn made_bytes(&self) -> Option<i64>;

    /// Whether it was made by an agent that does not zero volumes.
    fn may_show_old_data(&self) -> bool {
        false
    }

    /// With the present spec.
    fn progress(&self) -> Progress;

    fn is_settled(&self) -> bool {
        !matches!(self.progress(), Progress::Awaited(_))
    }

    fn failure(&self, code: Code, cause: &str) -> Failure {
        Failure::new(
            code,
            format!("{} {}: {cause}", Self::kind(&()), self.meta().name.as_deref().unwrap_or_default()),
        )
    }
}

impl Reported for LVMLogicalVolume {
    fn made_bytes(&self) -> Option<i64> {
        quantity::parse(&self.status.as_ref()?.actual_size).ok()
    }

    fn may_show_old_data(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        self.made_bytes().is_some()
            && !conditions.any(|condition| condition.type_ == ZEROED_CONDITION && condition.status == "True")
    }

    fn progress(&self) -> Progress {
        match self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation) {
            None => unseen(),
            Some(status) if status.phase == Some(VolumePhase::Created) => Progress::Done,
            Some(status) => {
                unfinished(status.phase == Some(VolumePhase::Failed), &status.reason, &status.conditions)
            }
        }
    }
}

impl Reported for LVMLogicalVolumeSnapshot {
    fn made_bytes(&self) -> Option<i64> {
        quantity::parse(&self.status.as_ref()?.size).ok()
    }

    fn progress(&self) -> Progress {
        match self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation) {
            None => unseen(),
            Some(status) if status.phase == Some(SnapshotPhase::Created) => Progress::Done,
            Some(status) => {
                unfinished(status.phase == Some(SnapshotPhase::Failed), &status.reason, &status.conditions)
            }
        }
    }
}

fn unseen() -> Progress {
    Progress::Awaited("the node's agent has not answered yet".into())
}

fn unfinished(has_failed: bool, reason: &str, conditions: &[Condition]) -> Progress {
    let ready = conditions.iter().find(|condition| condition.type_ == "Ready");
    let said = [ready.map_or("", |ready| &ready.message), reason].into_iter().find(|text| !text.is_empty());
    let said = said.unwrap_or("the node's agent is still at work on it").to_owned();
    match (reason, has_failed) {
        (NO_SPACE_REASON, _) => Progress::NoSpace(said),
        (_, true) => Progress::Failed(said),
        (_, false) => Progress::Awaited(said),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_has, llv, llvs};

    #[test]
    fn a_volume_counts_as_zeroed_only_if_its_agent_says_so() {
        let made = |type_: &str| {
            let condition = json!({
                "type": type_, "status": "True", "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
            });
            llv(json!({"status": {"actualSize": "1Gi", "conditions": [condition]}}))
        };
        let volumes = [made("Ready"), made(ZEROED_CONDITION), llv(json!({}))];
        assert_eq!(volumes.map(|volume| volume.may_show_old_data()), [true, false, false]);
    }

    #[test]
    fn only_a_status_about_the_present_spec_counts() {
        for (generation, phase, reason, expected) in [
            (2, "Created", "", "Done"),
            (1, "Created", "", "has not answered"),
            (1, "Failed", NO_SPACE_REASON, "has not answered"),
            (2, "Failed", NO_SPACE_REASON, "NoSpace"),
            (2, "Pending", NO_SPACE_REASON, "NoSpace"),
            (2, "Failed", "lvcreate failed", r#"Failed("lvcreate failed")"#),
            (2, "Pending", "", "still at work"),
        ] {
            let status = json!({"observedGeneration": generation, "phase": phase, "reason": reason});
            let patch = json!({"metadata": {"generation": 2}, "status": status});
            assert_has(llv(patch.clone()).progress(), expected);
            assert_has(llvs(patch).progress(), expected);
        }
    }
}
