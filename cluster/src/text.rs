//! Files as people really save them.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use serde::de::DeserializeOwned;

/// Each costs the parser about 200 bytes. A class of 5,000 pools that share one alias repeats a fifth of these.
const MAX_REPEATED_EVENTS: usize = 100_000;

/// Why bytes are not text.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EncodingError {
    #[error("it is not valid UTF-16 text")]
    BrokenUtf16,
    #[error("it has NUL bytes; save it as UTF-8, or as UTF-16 with a byte order mark")]
    NulBytes,
}

/// Text that is not the expected YAML. Its message is one line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.to_string().lines().next().unwrap_or_default())]
pub(crate) struct YamlError(#[source] Box<serde_saphyr::Error>);

/// The text of a file without its byte order mark. It is UTF-8 unless that mark says UTF-16, which
/// PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    to_text(bytes).map_err(|error| error.to_string())
}

pub(crate) fn to_text(bytes: &[u8]) -> Result<Cow<'_, str>, EncodingError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    // Names and figures are ASCII, so a stray byte in UTF-8 can only be in a comment or a note.
    if is_malformed && encoding != UTF_8 {
        return Err(EncodingError::BrokenUtf16);
    }
    // Neither JSON nor YAML allows them, but a parser's complaint would not say what to do.
    if text.contains('\0') {
        return Err(EncodingError::NulBytes);
    }
    Ok(text)
}

/// A file as it was before a trip through a bug report or a web page: without a Markdown fence around
/// it, no-break spaces, or `//` comment lines in JSON. Lines keep their numbers.
pub fn unpasted(text: &str) -> Cow<'_, str> {
    let is_fence = |line: &str| line.starts_with("```");
    let is_comment = |line: &str| line.trim_start().starts_with("//");
    let first =
        text.lines().map(str::trim).find(|line| !line.is_empty() && !is_fence(line) && !is_comment(line));
    let is_json = first.is_some_and(|line| line.starts_with('{'));
    let is_added = |line: &str| is_fence(line) || (is_json && is_comment(line));
    if !text.contains('\u{a0}') && !text.lines().any(is_added) {
        return text.into();
    }
    let kept = |line: &str| if is_added(line) { "\n".into() } else { line.replace('\u{a0}', " ") + "\n" };
    text.lines().map(kept).collect::<String>().into()
}

/// [`to_text`] and [`unpasted`], with no copy of a file that they only take a byte order mark from.
pub(crate) fn into_unpasted(mut bytes: Vec<u8>) -> Result<String, EncodingError> {
    let decoded = to_text(&bytes)?;
    let text = unpasted(&decoded);
    if !bytes.ends_with(text.as_bytes()) {
        return Ok(text.into_owned());
    }
    bytes.drain(..bytes.len() - text.len());
    Ok(String::from_utf8(bytes).expect("they are the bytes of a text"))
}

fn yaml_options(text: &str) -> serde_saphyr::Options {
    // The size is bounded by the caller. What aliases repeat must be in proportion to it, since there may be many
    // such texts: any StorageClass can have one.
    let repeated_events = (text.len() / 2 + 1000).min(MAX_REPEATED_EVENTS);
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_recorded_anchor_events: repeated_events,
        max_total_scalar_bytes: text.len().saturating_mul(8).saturating_add(64 << 10),
        enforce_alias_anchor_ratio: false,
    };
    let aliases = serde_saphyr::alias_limits! { max_total_replayed_events: repeated_events };
    serde_saphyr::options! { budget: budget, alias_limits: aliases, strict_booleans: true, with_snippet: false }
}

/// Parses one YAML document. The error is one line.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    yaml_document(text).map_err(|error| error.to_string())
}

/// Parses each YAML document that is not empty. The error is one line.
pub fn from_yaml_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    yaml_documents(text).map_err(|error| error.to_string())
}

pub(crate) fn yaml_document<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    serde_saphyr::from_str_with_options(text, yaml_options(text)).map_err(|error| YamlError(error.into()))
}

fn yaml_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, YamlError> {
    serde_saphyr::from_multiple_with_options(text, yaml_options(text))
        .map_err(|error| YamlError(error.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_byte_is_let_through_only_in_utf_8() {
        assert_eq!(decode(b"a: 1 # caf\xe9").unwrap(), "a: 1 # caf\u{fffd}");
        for broken in [&b"\xff\xfea\0:"[..], b"\xfe\xff\xd8\0\0a"] {
            assert_eq!(decode(broken).unwrap_err(), "it is not valid UTF-16 text");
        }
    }
}
