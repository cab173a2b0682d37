//! Whether Headroom's verdicts count.

use std::str::FromStr;

/// What the config key `mode` says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// Pods and pins that do not fit are refused.
    #[default]
    Enforce,
    /// Nothing is refused. Each pin is judged once it has been written, and listed if it did not fit.
    Observe,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "enforce" => Ok(Self::Enforce),
            "observe" => Ok(Self::Observe),
            _ => Err(format!("{text:?} is neither enforce nor observe")),
        }
    }
}
