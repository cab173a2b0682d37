//! Wakes kube-scheduler. When to is in `core::waking`.
//!
//! Any change to a CSIStorageCapacity makes the scheduler retry the pods that an extender refused. Headroom
//! annotates one of its own that names no real class and no node, and so needs no write access to users' pods
//! or claims.

use jiff::Timestamp;
use k8s_openapi::api::storage::v1::CSIStorageCapacity;
use slog::{Logger, debug, warn};

use super::own_object::OwnObject;
use crate::api_error::ApiError;

const WOKEN_AT: &str = "headroom.dev/woken-at";

pub(super) struct Waker {
    object: OwnObject<CSIStorageCapacity>,
    has_warned: bool,
    log: Logger,
}

impl Waker {
    pub fn new(object: OwnObject<CSIStorageCapacity>, log: Logger) -> Self {
        Self { object, has_warned: false, log }
    }

    /// Fails only if another try may help.
    pub async fn wake(&mut self) -> Result<(), ApiError> {
        match self.touch().await {
            Ok(()) => debug!(self.log, "woke the scheduler"),
            Err(error) if error.is_denial() => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    warn!(self.log, "cannot wake the scheduler, so a refused pod may wait five minutes after space appears: \
                        grant create and patch on csistoragecapacities.storage.k8s.io";
                        "name" => &self.object.name, "error" => %error);
                }
            }
            Err(error) => {
                debug!(self.log, "cannot wake the scheduler yet"; "error" => %error);
                return Err(error);
            }
        }
        Ok(())
    }

    async fn touch(&self) -> Result<(), ApiError> {
        let now = Timestamp::now().to_string();
        match self.object.annotate(WOKEN_AT, &now).await {
            Err(ApiError::NotFound) => {
                let storage_class_name = self.object.name.clone();
                self.object.write(CSIStorageCapacity { storage_class_name, ..Default::default() }).await?;
                self.object.annotate(WOKEN_AT, &now).await
            }
            other => other,
        }
    }
}
