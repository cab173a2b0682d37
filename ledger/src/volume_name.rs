//! The name of a PersistentVolume. A large cluster has one for each claim, so the usual kind is kept inline.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VolumeName(Spelling);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Spelling {
    /// `pvc-` and a UUID in lower case, as provisioners name their volumes.
    Provisioned([u8; 16]),
    Other(Box<str>),
}

impl From<&str> for VolumeName {
    fn from(name: &str) -> Self {
        let uuid =
            name.strip_prefix("pvc-").and_then(|uuid| u128::from_str_radix(&uuid.replace('-', ""), 16).ok());
        let provisioned = uuid.map(|uuid| Self(Spelling::Provisioned(uuid.to_be_bytes())));
        provisioned.filter(|it| it.to_string() == name).unwrap_or_else(|| Self(Spelling::Other(name.into())))
    }
}

impl fmt::Display for VolumeName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Spelling::Provisioned(uuid) => {
                let hex = format!("{:032x}", u128::from_be_bytes(*uuid));
                write!(
                    formatter,
                    "pvc-{}-{}-{}-{}-{}",
                    &hex[..8],
                    &hex[8..12],
                    &hex[12..16],
                    &hex[16..20],
                    &hex[20..]
                )
            }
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
