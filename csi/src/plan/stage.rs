//! Whether a volume is formatted, and how it is first mounted on its node.

use headroom_cluster::csi_class::Filesystem;

use super::command::{self, Command};
use super::marks;
use super::mounts::Device;
use crate::failure::{Failure, Outcome};

/// What is on a device.
#[derive(Debug, Default)]
pub struct Content {
    /// The type of each signature.
    pub signatures: Vec<String>,
    /// It has an XFS that mkfs did not finish. mkfs.ext4 writes its signature last, so it needs no such care.
    pub is_unfinished_xfs: bool,
}

/// The filesystem to mount, and the command that makes it if it is not there.
pub fn filesystem(
    device: &Device,
    content: &Content,
    wanted: Option<Filesystem>,
    is_used: bool,
) -> Outcome<(Filesystem, Option<Command>)> {
    let (path, signatures) = (&device.path, &content.signatures);
    let mut known = signatures.iter().filter_map(|name| name.parse::<Filesystem>().ok());
    match known.find(|&found| wanted.is_none_or(|wanted| wanted == found)) {
        // Nobody was given this filesystem, and it cannot be mounted: it is the driver's own, cut short.
        Some(Filesystem::Xfs) if content.is_unfinished_xfs && signatures.len() == 1 && !is_used => {
            Ok((Filesystem::Xfs, Some(command::format_unfinished_xfs(path))))
        }
        Some(found) => Ok((found, None)),
        None if !signatures.is_empty() => Err(Failure::precondition(format!(
            "{path} has the signature {}, not {}, and is never formatted over",
            signatures.join(" and "),
            wanted.unwrap_or_default().name()
        ))),
        None if is_used => Err(Failure::precondition(format!(
            "{path} has been used, but shows no filesystem. Repair it, or remove the annotation {} from its \
             LVMLogicalVolume to have it formatted",
            marks::USED
        ))),
        None => Ok((wanted.unwrap_or_default(), Some(command::format(wanted.unwrap_or_default(), path)))),
    }
}

pub fn mount(device: &Device, filesystem: Filesystem, options: &[String], path: &str) -> Command {
    // A copy has its source's UUID, and XFS would refuse to mount both.
    let first = if filesystem == Filesystem::Xfs { "nouuid" } else { "defaults" };
    let options: Vec<_> = [first].into_iter().chain(options.iter().map(String::as_str)).collect();
    command::mount(filesystem, &options, &device.path, path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{assert_has, device};

    #[test]
    fn only_a_blank_device_that_was_never_used_is_formatted() {
        let (ext4, xfs) = (Some(Filesystem::Ext4), Some(Filesystem::Xfs));
        for (signatures, is_unfinished_xfs, wanted, is_used, expected) in [
            ("", false, None, false, "mkfs.ext4"),
            ("", false, xfs, false, "mkfs.xfs -q /dev"),
            ("", false, ext4, true, "has been used"),
            ("ext4", false, ext4, false, "(Ext4, None)"),
            ("xfs", false, None, true, "(Xfs, None)"),
            ("xfs", false, ext4, false, "signature xfs, not ext4"),
            ("gpt gpt PMBR", false, ext4, false, "never formatted"),
            ("crypto_LUKS", false, None, false, "never formatted"),
            ("xfs", true, xfs, false, "mkfs.xfs -q -f"),
            ("xfs", true, xfs, true, "(Xfs, None)"),
            ("xfs swap", true, xfs, false, "(Xfs, None)"),
            ("xfs", true, ext4, false, "never formatted"),
        ] {
            let signatures = signatures.split_whitespace().map(Into::into).collect();
            let plan = filesystem(&device(), &Content { signatures, is_unfinished_xfs }, wanted, is_used);
            assert_has(plan.map(|(found, command)| (found, command.map(|it| it.to_string()))), expected);
        }
    }
}
