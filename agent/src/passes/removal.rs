//! Erasing and removing the volume of a deleted LVMLogicalVolume.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use headroom_cluster::resources::{LVMLogicalVolume, LVMVolumeGroup, VolumeCleanup, VolumePhase};
use kube::ResourceExt;

use super::error::{Pass, PassError};
use super::worker::{LONG_WORK_TURN, Worker};
use crate::lvm::{self, LogicalVolume, command};
use crate::plan::cleanup::{self, Erasure};
use crate::plan::{ownership, zeroing};
use crate::queue::Job;

impl Worker {
    pub(super) async fn remove_volume(
        &mut self,
        parent: &LVMVolumeGroup,
        resource: &mut Rc<LVMLogicalVolume>,
    ) -> Pass {
        let group = &parent.spec.vg_name;
        lvm::check_name("actualVGNameOnTheNode", group)?;
        // Only a read that succeeds, now, can show that the volume is gone.
        self.read_group(group).await?;
        self.zeroed_bytes.remove(&resource.name_any());
        if zeroing::own_blank(resource, self.view().existing_group_of(parent)?).is_some() {
            self.remove(group, &zeroing::blank_name(resource)).await?;
        }
        let listed = self.view().existing_group_of(parent)?;
        if let Some(volume) = ownership::to_remove(self.view(), resource, listed)?.cloned() {
            if !self.erase(group, &volume, resource).await? {
                self.queue.wake(Job::Volume(resource.name_any()));
                return Ok(());
            }
            self.remove(group, &volume.name).await?;
        }
        Ok(self.cluster.remove_finalizer(resource).await?)
    }

    pub(super) async fn remove(&mut self, group: &str, volume: &str) -> Pass {
        self.change(group, command::remove(group, volume)).await?;
        self.scan_soon();
        self.read_group(group).await
    }

    /// Takes a turn at the resource's `volumeCleanup`, and tells whether it is complete.
    async fn erase(
        &mut self,
        group: &str,
        volume: &LogicalVolume,
        resource: &mut Rc<LVMLogicalVolume>,
    ) -> Pass<bool> {
        let Some(method) = resource.spec.volume_cleanup else { return Ok(true) };
        let uid = resource.uid().unwrap_or_default();
        if !volume.is_active() {
            // Without the device, dd would make a file in its place.
            self.change(group, command::activate(group, &volume.name)).await?;
            self.read_group(group).await?;
        }
        let overwrites_thin = volume.is_thin() && method != VolumeCleanup::Discard;
        if overwrites_thin && let Err(cause) = self.check_room(group, &volume.name) {
            // The volume may be written to while it waits, so the erasure begins anew.
            self.erasures.remove(&uid);
            return Err(cause);
        }
        if self.erasures.get(&uid).is_none_or(|erasure| erasure.method != method) {
            if volume.is_open() {
                return Err(PassError::VolumeInUse);
            }
            self.set_volume_progress(resource, VolumePhase::Cleaning).await?;
            let ranges = match overwrites_thin {
                true => self.mapped_ranges(group, volume).await?,
                false => vec![Range { start: 0, end: volume.size }],
            };
            self.erasures.insert(uid.clone(), Erasure::new(method, &ranges));
        }
        let began = Instant::now();
        while let Some(command) =
            self.erasures.get(&uid).and_then(|erasure| erasure.command(group, &volume.name))
        {
            if began.elapsed() > LONG_WORK_TURN {
                return Ok(false);
            }
            self.host.run(command).await?;
            self.erasures.entry(uid.clone()).and_modify(Erasure::advance);
            self.set_volume_phase(resource, VolumePhase::Cleaning, "").await?;
        }
        // Should lvremove now fail because someone has opened the volume, it is erased anew.
        self.erasures.remove(&uid);
        Ok(true)
    }

    fn check_room(&self, group: &str, volume: &str) -> Pass {
        let group = self.inventory.groups.iter().find(|listed| listed.name == group);
        let found = group.and_then(|group| Some((group, group.volume(volume)?)));
        let (group, volume) = found.ok_or(PassError::VolumeUnlisted)?;
        Ok(cleanup::check_room(group, volume)?)
    }

    /// Overwriting all of a thin volume would allocate all of it, and could fill the pool.
    async fn mapped_ranges(&self, group: &str, volume: &LogicalVolume) -> Pass<Vec<Range<i64>>> {
        let thin_id = self.host.thin_id(group, &volume.name).await?;
        let hold = |hold| self.host.run(command::hold_pool_metadata(group, &volume.pool, hold));
        if hold(true).await.is_err() {
            // An agent that was killed may have left its hold behind.
            hold(false).await?;
            hold(true).await?;
        }
        let dump = command::dump_mappings(group, &volume.pool, thin_id);
        let ranges = self.host.read(dump, |dump| cleanup::mapped_ranges(dump, volume.size)).await;
        hold(false).await?;
        Ok(ranges?)
    }
}
