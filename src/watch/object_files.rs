//! `--snapshots`: the whole object at each event, as a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Zoned;
use serde_json::Value;

use super::output::warn;

/// Leaves room for the time within the 255 bytes of a file name.
const STEM_LIMIT: usize = 200;

pub struct ObjectFiles {
    folder: PathBuf,
}

impl ObjectFiles {
    /// Warns, and gives `None`, if the folder cannot be made.
    pub fn open(folder: &Path) -> Option<Self> {
        let made = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let made = made.inspect_err(|error| warn(&format!("cannot use {}: {error}", folder.display())));
        made.ok().map(|folder| Self { folder })
    }

    /// Warns, and gives `None`, if the file cannot be written.
    pub fn save(&self, kind: &str, name: &str, object: &Value) -> Option<PathBuf> {
        let safe = |letter: char| if letter.is_ascii_alphanumeric() || letter == '.' { letter } else { '-' };
        let stem: String = format!("{kind}-{name}").chars().map(safe).take(STEM_LIMIT).collect();
        let written = self.write(&format!("{stem}-{}", Zoned::now().strftime("%H-%M-%S%.3f")), object);
        written.inspect_err(|error| warn(&format!("cannot save {stem}: {error}"))).ok()
    }

    fn write(&self, stem: &str, object: &Value) -> Result<PathBuf> {
        let yaml = serde_saphyr::to_string(object)?;
        let mut path = self.folder.join(format!("{stem}.yaml"));
        let mut number = 1;
        loop {
            // Private, since the object may be a Secret.
            match File::options().write(true).create_new(true).mode(0o600).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    number += 1;
                    path = self.folder.join(format!("{stem}_{number}.yaml"));
                }
                opened => return Ok(opened?.write_all(yaml.as_bytes()).map(|()| path)?),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_in_the_folder_and_no_file_is_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let files = ObjectFiles::open(folder.path()).unwrap();
        let saved = files.save("pod", &"../é".repeat(99), &Value::Null).unwrap();
        assert_eq!(saved.parent(), Some(&*files.folder));
        assert_ne!(files.write("same", &Value::Null).unwrap(), files.write("same", &Value::Null).unwrap());
    }
}
