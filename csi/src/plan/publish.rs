//! How a staged volume is bound to a pod's path.

use tonic::Code;

use super::command::{self, Command};
use super::mounts::{Device, STAGED_DEVICE, Table};
use super::request::{Access, Form};
use crate::failure::{Failure, Outcome};

/// The commands that are left to run. The paths have no links in them.
pub fn commands(
    table: &Table,
    device: &Device,
    access: &Access,
    staging: &str,
    target: &str,
) -> Outcome<Vec<Command>> {
    let unstaged = || Failure::precondition(format!("{} is not staged at {staging}", device.path));
    let (source, class_options) = match &access.form {
        Form::Block => (format!("{staging}/{STAGED_DEVICE}"), &[][..]),
        Form::Mounted { options, .. } => (staging.to_owned(), &options[..]),
    };
    let staged = table.at(&source).filter(|mount| device.is_in(mount)).ok_or_else(unstaged)?;
    let is_read_only = access.is_read_only || staged.is_read_only();
    // Making a bind read-only sets all of its flags anew, so the class's are given again.
    let options: Vec<_> =
        class_options.iter().map(String::as_str).chain(is_read_only.then_some("ro")).collect();

    let published = table.own_at(target, device)?;
    match published {
        Some(mount) if device.is_bound_by(mount) != (access.form == Form::Block) => {
            return Err(Failure::new(Code::AlreadyExists, format!("{target} has another volumeMode")));
        }
        Some(mount) if mount.is_read_only() && !is_read_only => {
            return Err(Failure::new(Code::AlreadyExists, format!("{target} is published read-only")));
        }
        Some(mount) if mount.is_read_only() == is_read_only => return Ok(Vec::new()),
        _ => {}
    }
    let mut commands = Vec::new();
    if access.form == Form::Block {
        check_no_other_use(table, device, target, is_read_only)?;
        commands.push(command::set_read_only(&device.path, is_read_only));
    }
    match (published, &access.form) {
        // `mount` binds first and then makes the bind read-only, and can be killed in between.
        (Some(_), _) => commands.push(command::bind(&[&["remount"], &options[..]].concat(), &source, target)),
        (None, Form::Block) => {
            commands.extend([command::make_file(target), command::bind(&options, &source, target)])
        }
        (None, _) => {
            commands.extend([command::make_folder(target), command::bind(&options, &source, target)])
        }
    }
    Ok(commands)
}

/// A read-only bind does not stop writes to a device. Only the device's own flag does, and that is one for all.
fn check_no_other_use(table: &Table, device: &Device, target: &str, is_read_only: bool) -> Outcome {
    let mut others = table.mounts.iter().filter(|mount| {
        device.is_bound_by(mount) && mount.target != target && !mount.target.ends_with(STAGED_DEVICE)
    });
    match others.find(|mount| mount.is_read_only() != is_read_only) {
        None => Ok(()),
        Some(other) => Err(Failure::precondition(format!(
            "a raw block volume cannot be read-only and writable at once, and it is {} at {}",
            if is_read_only { "writable" } else { "read-only" },
            other.target
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{assert_has, device, table};

    #[test]
    fn a_volume_is_bound_once_and_only_if_it_is_staged() {
        let files = Form::Mounted { filesystem: None, options: vec!["nosuid".into()] };
        let (staged, raw) = ("/s ext4 rw", "/s/headroom-device raw rw");
        for (mounts, form, is_read_only, expected) in [
            (&[staged][..], &files, false, "mkdir -p -m 750 /t; mount -o bind,nosuid /s /t"),
            (&[staged], &files, true, "mount -o bind,nosuid,ro /s /t"),
            (&[staged, "/t ext4 rw"], &files, false, "Ok(\"\")"),
            (&[staged, "/t ext4 rw"], &files, true, "Ok(\"mount -o bind,remount,nosuid,ro /s /t\")"),
            (&[staged, "/t ext4 ro"], &files, false, "published read-only"),
            (&["/s ext4 ro", "/t ext4 ro"], &files, false, "Ok(\"\")"),
            (&[staged, "/t other rw"], &files, false, "something else"),
            (&[staged, "/t raw rw"], &files, false, "another volumeMode"),
            (&[], &files, false, "not staged"),
            (&["/s other rw"], &files, false, "not staged"),
            (&[staged], &Form::Block, false, "not staged"),
            (&[raw], &Form::Block, true, "blockdev --setro /dev/dm-10; touch /t; mount -o bind,ro"),
            (&[raw, "/u raw rw"], &Form::Block, false, "blockdev --setrw"),
            (&[raw, "/u raw rw"], &Form::Block, true, "it is writable at /u"),
            (&[raw, "/u raw ro"], &Form::Block, false, "it is read-only at /u"),
        ] {
            let access = Access { form: form.clone(), is_read_only };
            let plan = commands(&table(mounts), &device(), &access, "/s", "/t");
            assert_has(
                plan.map(|all| all.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")),
                expected,
            );
        }
    }
}
