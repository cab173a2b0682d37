//! Waiting for the agent to make or to remove a volume or a snapshot.

use tonic::Code;

use super::Service;
use crate::failure::{Failure, Outcome};
use crate::plan::progress::{Progress, Reported};
use crate::plan::{marks, request};

const NOT_ZEROED: &str =
    "the node's agent did not zero it; the driver needs Headroom's own agent, 0.2.0 or later";

impl Service {
    /// One that cannot be made is withdrawn before the answer. The agent would else make it later, for nobody.
    pub(super) async fn until_made<K: Reported>(&self, resource: K) -> Outcome<K> {
        let vanished = resource.failure(Code::Aborted, "it was deleted while it was being made");
        let is_over = |found: &K| found.made_bytes().is_some() || found.is_settled();
        let resource = self.cluster.until(resource, is_over).await?.ok_or(vanished)?;
        let failure = match resource.progress() {
            // Another node may have a newer agent, and this answer has the pod scheduled again.
            _ if resource.may_show_old_data() => resource.failure(Code::ResourceExhausted, NOT_ZEROED),
            _ if resource.made_bytes().is_some() => return Ok(resource),
            Progress::Done => resource.failure(Code::Internal, "it is Created, but has no size"),
            Progress::Awaited(cause) => return Err(resource.failure(Code::DeadlineExceeded, &cause)),
            Progress::NoSpace(cause) => resource.failure(Code::ResourceExhausted, &cause),
            Progress::Failed(cause) => resource.failure(Code::Internal, &cause),
        };
        self.withdraw(resource).await?;
        Err(failure)
    }

    /// Removes what nobody has been given. If that fails, the caller must come again, whatever the cause.
    pub(super) async fn withdraw<K: Reported>(&self, resource: K) -> Outcome {
        self.remove(resource).await.map_err(|failure| Failure { code: Code::Aborted, ..failure })
    }

    pub(super) async fn delete<K: Reported>(&self, field: &str, id: &str) -> Outcome {
        match self.cluster.find::<K>(request::required(field, id)?).await? {
            None => Ok(()),
            Some(found) if marks::is_own(&found) => self.remove(found).await,
            Some(found) => Err(found.failure(Code::FailedPrecondition, "this driver did not make it")),
        }
    }

    async fn remove<K: Reported>(&self, resource: K) -> Outcome {
        let Some(leaving) = self.cluster.delete(resource, check_unmounted).await? else { return Ok(()) };
        let is_stuck = |found: &K| matches!(found.progress(), Progress::Failed(_));
        let Some(left) = self.cluster.until(leaving, is_stuck).await? else { return Ok(()) };
        Err(match left.progress() {
            Progress::Failed(cause) => left.failure(Code::FailedPrecondition, &cause),
            Progress::Awaited(cause) | Progress::NoSpace(cause) => {
                left.failure(Code::DeadlineExceeded, &cause)
            }
            Progress::Done => left.failure(Code::DeadlineExceeded, "it has not been removed yet"),
        })
    }
}

fn check_unmounted<K: Reported>(resource: &K) -> Outcome {
    if marks::is_mounted(resource) {
        let cause = format!("it is mounted, as its finalizer {} says", marks::MOUNTED);
        return Err(resource.failure(Code::FailedPrecondition, &cause));
    }
    Ok(())
}
