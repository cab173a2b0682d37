//! Files as people really save them.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

/// The text of a file in UTF-8 or UTF-16, without its byte order mark. PowerShell's `>` writes UTF-16.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok();
        text.filter(|_| rest.is_empty())
            .map(Cow::Owned)
            .ok_or_else(|| "it is not valid UTF-16 text".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        // Names and figures are ASCII, so a stray byte of a legacy encoding can only be in a comment or a note.
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(String::from_utf8_lossy(rest)),
    }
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
    let lines = text.lines().flat_map(|line| [if is_added(line) { "" } else { line }, "\n"]);
    lines.collect::<String>().replace('\u{a0}', " ").into()
}

fn yaml_options(text: &str) -> serde_saphyr::Options {
    // The size is bounded by the caller; the limits on nesting and on aliases stay.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        // Aliases repeat text, and must not turn a small file into gigabytes.
        max_total_scalar_bytes: text.len().saturating_mul(2).saturating_add(16 << 20),
    };
    serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false }
}

/// Parses one YAML document. The error is one line.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, yaml_options(text)).map_err(first_line)
}

/// Parses each YAML document that is not empty.
pub fn from_yaml_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    serde_saphyr::from_multiple_with_options(text, yaml_options(text)).map_err(first_line)
}

fn first_line(error: serde_saphyr::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
