//! The name of a PersistentVolume.

use std::fmt;

use uuid::Uuid;

/// The name of a PersistentVolume. A large cluster has one for each claim, so the usual kind is kept inline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VolumeName(Spelling);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Spelling {
    /// `pvc-` and a UUID in lower case, as provisioners name their volumes.
    Provisioned(Uuid),
    Other(Box<str>),
}

impl From<&str> for VolumeName {
    fn from(name: &str) -> Self {
        // The parser also takes capitals and missing hyphens, which would not be written back the same.
        if let Some(text) = name.strip_prefix("pvc-")
            && let Ok(uuid) = Uuid::try_parse(text)
            && uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text
        {
            return Self(Spelling::Provisioned(uuid));
        }
        Self(Spelling::Other(name.into()))
    }
}

impl fmt::Display for VolumeName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Spelling::Provisioned(uuid) => write!(formatter, "pvc-{uuid}"),
            Spelling::Other(name) => formatter.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_as_it_was_written() {
        let usual = "pvc-00a1b2c3-0000-4d5e-8f60-0123456789ab";
        assert!(matches!(VolumeName::from(usual).0, Spelling::Provisioned(_)));
        let upper = usual.replace('a', "A");
        for name in [usual, &upper, &usual[..39], &usual.replace("-4d", "4-d"), "pvc-+1", "pvc-", "", "data"]
        {
            assert_eq!(VolumeName::from(name).to_string(), name);
        }
    }
}
