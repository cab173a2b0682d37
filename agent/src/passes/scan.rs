//! The scan: read the node, publish its devices, and adopt the tagged groups.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use kube::ResourceExt;
use slog::{debug, info, warn};

use super::error::Pass;
use super::worker::Worker;
use crate::devices::selector::Selector;
use crate::devices::{self, Device, Survey, Write, lsblk};
use crate::lvm::{CommandError, Inventory, MANAGED_TAG, command};
use crate::plan;
use crate::queue::Job;

/// LINSTOR marked the groups that it was given with tags that start so.
const LEGACY_TAG: &str = "linstor-";

impl Worker {
    pub(super) async fn scan_pass(&mut self) -> Pass {
        self.rescan().await?;
        for group in self.cluster.resources.groups_on(&self.args.node) {
            self.queue.nudge(Job::Group(group.name_any()));
        }
        self.nudge_volumes();
        for resource in plan::group::imports(self.view()).into_iter().flatten() {
            self.cluster.create(&resource).await?;
            info!(self.log, "adopted a volume group"; "name" => resource.name_any());
            self.queue.wake(Job::Group(resource.name_any()));
        }
        self.nudge_sets();
        self.queue.delay(Job::Scan, Instant::now() + self.args.rescan_interval);
        Ok(())
    }

    /// Reads everything and brings the BlockDevices up to date. A failure leaves the last inventory in place.
    pub(super) async fn rescan(&mut self) -> Pass {
        self.has_news = true;
        let read = self.read_node().await;
        self.scan_error = read.as_ref().err().cloned();
        let (inventory, found, mut remarks) = read?;
        self.inventory = inventory;
        self.unread.clear();
        self.scanned = Some(Instant::now());
        self.metrics.last_scan.set(jiff::Timestamp::now().as_second());

        let filter = self.filter(&mut remarks).await;
        let published = self.publish_devices(found, &filter).await;
        remarks.extend(
            plan::group::imports(self.view())
                .into_iter()
                .filter_map(|import| Some(import.err()?.to_string())),
        );
        for remark in remarks.difference(&self.remarks) {
            warn!(self.log, "{remark}");
        }
        self.remarks = remarks;
        published
    }

    async fn read_node(&self) -> Result<(Inventory, Vec<Device>, HashSet<String>), CommandError> {
        let mut inventory = self.host.inventory().await?;
        if self.scanned.is_none() && self.replace_legacy_tags(&inventory).await {
            inventory = self.host.inventory().await?;
        }
        let rows = self.host.read(command::lsblk(), lsblk::parse).await?;
        for physical in &mut inventory.physical {
            let row = rows.iter().find(|row| row.number == physical.number);
            physical.sector_bytes = row.map(|row| row.sector_bytes);
        }
        let survey = Survey {
            node: &self.args.node,
            machine_id: &self.machine_id,
            rows: &rows,
            inventory: &inventory,
        };
        let mut serials = HashMap::new();
        for file in survey.serial_files() {
            serials.extend(self.host.read_file(&file).await?.map(|serial| (file, serial)));
        }
        let (found, mut remarks) = survey.devices(&serials);
        if survey.has_unlisted_member() {
            match self.host.left_out_of(&inventory).await {
                Ok(left_out) => inventory.left_out = left_out,
                // Before 2.03.12 LVM has no devices file, and refuses the option.
                Err(CommandError::Failed { status: Some(3), message, .. }) => {
                    debug!(self.log, "cannot look beyond the devices file"; "error" => message);
                }
                Err(error) => remarks.push(format!("cannot look beyond LVM's devices file: {error}")),
            }
            remarks.extend(inventory.left_out.iter().map(ToString::to_string));
        }
        Ok((inventory, found, remarks.into_iter().collect()))
    }

    /// Tells whether any group had one.
    async fn replace_legacy_tags(&self, inventory: &Inventory) -> bool {
        let mut replaced = false;
        for group in inventory.groups.iter().filter(|group| !group.is_managed()) {
            let mut legacy = group.tags.iter().filter(|tag| tag.starts_with(LEGACY_TAG)).peekable();
            if legacy.peek().is_some() {
                replaced = true;
                if let Err(error) =
                    self.host.run(command::retag_group(&group.name, legacy, MANAGED_TAG)).await
                {
                    warn!(self.log, "cannot replace a legacy tag"; "group" => &group.name, "error" => %error);
                }
            }
        }
        replaced
    }

    /// All filters as one. A filter has no status, so an invalid one gets an Event.
    async fn filter(&self, remarks: &mut HashSet<String>) -> Selector {
        let (mut selector, mut invalid) = (Selector::default(), 0);
        for filter in self.cluster.resources.filters.iter() {
            let errors = selector.add_filter(&filter.spec.block_device_selector);
            if errors.is_empty() {
                continue;
            }
            invalid += 1;
            let remark = format!(
                "BlockDeviceFilter {} is applied only in part: {}",
                filter.name_any(),
                errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
            );
            if !self.remarks.contains(&remark)
                && let Err(error) = self.cluster.warn(&**filter, "InvalidSelector", &remark).await
            {
                warn!(self.log, "cannot create an Event"; "error" => %error);
            }
            remarks.insert(remark);
        }
        self.metrics.invalid_filters.set(invalid);
        selector
    }

    async fn publish_devices(&mut self, found: Vec<Device>, filter: &Selector) -> Pass {
        let objects = self.cluster.resources.devices.iter().map(|object| &**object);
        let own = objects
            .filter(|object| object.status.as_ref().is_none_or(|status| status.node_name == self.args.node));
        let (admitted, writes) = devices::synchronise(found, &own.collect::<Vec<_>>(), filter);
        self.devices = admitted;
        for write in writes {
            match write {
                Write::Create(object) => drop(self.cluster.create(&object).await?),
                Write::Replace(object) => drop(self.cluster.replace(&object).await?),
                Write::Delete(object) => self.cluster.delete(&object).await?,
            }
        }
        Ok(())
    }
}
