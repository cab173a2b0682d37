//! Zeroing the space that a thick volume is about to gain.

use std::rc::Rc;
use std::time::Instant;

use headroom_cluster::resources::{LVMLogicalVolume, VolumePhase};
use kube::ResourceExt;

use super::error::Pass;
use super::worker::{LONG_WORK_TURN, Worker};
use crate::lvm::command;
use crate::plan::ownership;
use crate::plan::zeroing::{self, ZeroStep};

/// Within the default time limit of a command for a disk that writes 5 MiB a second.
const PIECE: i64 = 256 << 20;

impl Worker {
    /// Tells whether the step is complete. If not, it has used up its turn.
    pub(super) async fn take_zero_step(
        &mut self,
        group: &str,
        resource: &mut Rc<LVMLogicalVolume>,
        step: ZeroStep,
    ) -> Pass<bool> {
        let (blank, volume) = (zeroing::blank_name(resource), resource.spec.lv_name.clone());
        let phase =
            if ownership::was_created(resource) { VolumePhase::Resizing } else { VolumePhase::Pending };
        self.cluster.add_finalizer(resource).await?;
        self.set_volume_progress(resource, phase).await?;
        if let ZeroStep::Fill { bytes, .. } = step
            && !self.fill(group, &blank, bytes, resource, phase).await?
        {
            return Ok(false);
        }
        // Whichever blank comes next, nothing is known of it.
        self.zeroed_bytes.remove(&resource.name_any());
        let hand_over = match step {
            ZeroStep::Create(command) | ZeroStep::Activate(command) => {
                return self.change_volume(group, &blank, command).await.map(|()| true);
            }
            ZeroStep::Remove => return self.remove(group, &blank).await.map(|()| true),
            ZeroStep::Fill { extend_to: None, .. } => command::rename(group, &blank, &volume),
            ZeroStep::Fill { extend_to: Some(bytes), .. } => {
                // No other pass runs between the two commands, so none can take the extents.
                let extents = self.host.extents(group, &blank).await?;
                self.change(group, command::remove(group, &blank)).await?;
                command::extend_onto(group, &volume, bytes, &extents)
            }
        };
        // Only the volume is read back, so the inventory would go on showing the blank.
        for known in self.inventory.groups.iter_mut().filter(|known| known.name == group) {
            known.volumes.retain(|known| known.name != blank);
        }
        self.change_volume(group, &volume, hand_over).await.map(|()| true)
    }

    async fn fill(
        &mut self,
        group: &str,
        blank: &str,
        bytes: i64,
        resource: &mut Rc<LVMLogicalVolume>,
        phase: VolumePhase,
    ) -> Pass<bool> {
        let (name, began) = (resource.name_any(), Instant::now());
        let mut start = self.zeroed_bytes.get(&name).copied().unwrap_or(0);
        while start < bytes {
            if began.elapsed() > LONG_WORK_TURN {
                return Ok(false);
            }
            let end = bytes.min(start + PIECE);
            self.host.run(command::zero(group, blank, &(start..end))).await?;
            start = end;
            self.zeroed_bytes.insert(name.clone(), end);
            self.set_volume_phase(resource, phase, "").await?;
        }
        Ok(true)
    }
}
