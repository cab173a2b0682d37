//! Why YAML cannot be converted.

use serde_saphyr::granit_parser::ScanError;

/// Its message is one line. Lines and columns count from 1.
#[derive(Debug, thiserror::Error)]
#[error("{fault} at line {line}, column {column}")]
pub(crate) struct ConversionError {
    #[source]
    pub(super) fault: Fault,
    pub(super) line: usize,
    pub(super) column: usize,
}

impl ConversionError {
    /// Whether the text is no YAML at all, rather than too much of it.
    pub fn is_of_syntax(&self) -> bool {
        !matches!(self.fault, Fault::TooDeep(_) | Fault::TooMuchRepeated | Fault::TooManyValues)
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{}", .0.info().chars().take(200).collect::<String>())]
    Syntax(#[source] Box<ScanError>),
    #[error("a value is missing")]
    NoValue,
    #[error("a key is null, a list or a map")]
    KeyNotScalar,
    #[error("`<<` takes a map or a list of maps")]
    NotMergeable(#[source] serde_json::Error),
    #[error("an alias stands within its own anchor")]
    CircularAlias,
    #[error("it is nested more than {0} deep")]
    TooDeep(usize),
    #[error("its anchors and aliases repeat too much text")]
    TooMuchRepeated,
    #[error("it has too many values")]
    TooManyValues,
}
