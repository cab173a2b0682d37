//! From YAML to JSON text, as kubectl converts it.
//!
//! kubectl reads YAML 1.1 and forgives much: the last of two equal keys wins, and a comment may touch a quote. A
//! serde reader has other rules, and would build each document as a tree first, at a hundred times its size. So
//! the parser's events are written straight to JSON.

mod convert;
mod error;
mod scalar;

use std::borrow::Cow;

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

pub(crate) use self::convert::Allowance;
use self::convert::Converter;
pub(crate) use self::error::ConversionError;
use self::error::Fault;

/// A document is parsed anew after each repair. This bounds the time that all of those take.
const MAX_BYTES_REPARSED: usize = 8 << 20;

/// How often a text can be copied in the time that it takes to parse, at least.
const COPIES_PER_PARSE: usize = 64;

/// The text between two separators.
struct Section<'a> {
    text: &'a str,
    lines_before: usize,
}

/// The JSON of each document that is not empty.
pub(crate) fn to_json(text: &str, mut allowance: Allowance) -> Result<Vec<String>, ConversionError> {
    let (mut documents, mut bytes_reparsed) = (Vec::new(), 0);
    for section in sections(text) {
        // Files that were joined each bring their own byte order mark.
        let mut text = Cow::Borrowed(section.text.trim_start_matches('\u{feff}'));
        loop {
            let mut error = match Converter::new(&text, allowance).documents() {
                Ok((converted, allowance_left)) => {
                    documents.extend(converted);
                    allowance = allowance_left;
                    break;
                }
                Err(error) => error,
            };
            if let Fault::Syntax(fault) = &error.fault
                && bytes_reparsed <= MAX_BYTES_REPARSED
                && let Some(repaired) = repaired(&text, fault)
            {
                // Parsing got as far as the fault, and the rest is only copied.
                bytes_reparsed += fault.marker().index() + text.len() / COPIES_PER_PARSE;
                text = repaired.into();
            } else {
                error.line += section.lines_before;
                return Err(error);
            }
        }
    }
    Ok(documents)
}

/// Splits at each line of `---` that has at most a comment after it, as kubectl does before it parses.
fn sections(text: &str) -> impl Iterator<Item = Section<'_>> {
    let mut lines = text.split_inclusive('\n').peekable();
    let (mut offset, mut lines_read) = (0, 0);
    std::iter::from_fn(move || {
        lines.peek()?;
        let (start, lines_before) = (offset, lines_read);
        let (mut end, mut has_directive) = (offset, false);
        for line in lines.by_ref() {
            offset += line.len();
            lines_read += 1;
            // A directive needs the separator after it.
            if is_separator(line) && !std::mem::take(&mut has_directive) {
                break;
            }
            has_directive |= line.starts_with('%');
            end = offset;
        }
        Some(Section { text: &text[start..end], lines_before })
    })
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").map(str::trim).is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
}

/// The text in a spelling that YAML 1.2 allows too, if only that is at fault.
fn repaired(text: &str, fault: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(fault.marker().byte_offset()?)?;
    match fault.kind() {
        // As in `"b"# note`.
        ErrorKind::CommentNotSeparated if after.starts_with('#') => Some(format!("{before} {after}")),
        // As in `[cat, -]`.
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            Some(format!("{before}'-'{}", after.strip_prefix('-')?))
        }
        // As in `*name: value`, where the colon is taken for part of the name.
        ErrorKind::UnknownAnchor => {
            let alias = after.split_whitespace().next()?.strip_suffix(':')?;
            Some(format!("{before}{alias} {}", after.strip_prefix(alias)?))
        }
        _ => None,
    }
}
