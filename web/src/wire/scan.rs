//! Walks the members of a body's top-level object, so that each can be read in the way that suits it.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::bounded::AtMost;
use super::error::DecodeError;
use crate::limits;

pub(super) struct Scanner<'a> {
    body: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self { body, at: 0 }
    }

    /// What is left, from the next token on.
    pub fn rest(&mut self) -> &'a [u8] {
        let rest = self.body[self.at..].trim_ascii_start();
        self.at = self.body.len() - rest.len();
        rest
    }

    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    fn eat(&mut self, token: u8) -> bool {
        let found = self.rest().first() == Some(&token);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, token: u8) -> Result<(), DecodeError> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(DecodeError::ExpectedToken { token: token.into(), position: self.at })
        }
    }

    /// Reads the next value.
    pub fn value<T: Deserialize<'a>>(&mut self) -> Result<T, DecodeError> {
        let rest = self.rest();
        check_bounds(rest)?;
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        let value = values.next().ok_or(DecodeError::EndsTooSoon)??;
        self.at += values.byte_offset();
        Ok(value)
    }

    /// Calls `item` for each item of the array, to read it.
    pub fn items(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.eat(b'[') {
            // It may be null. If it is anything else, serde says what.
            return self.value::<AtMost<IgnoredAny, 0>>().map(drop);
        }
        if self.eat(b']') {
            return Ok(());
        }
        loop {
            item(self)?;
            if self.rest().is_empty() {
                return Err(DecodeError::EndsTooSoon);
            }
            if !self.eat(b',') {
                return self.expect(b']');
            }
        }
    }

    /// Calls `member` with each key of the object, in lower case. It returns whether it has read the value.
    pub fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<bool, DecodeError>,
    ) -> Result<(), DecodeError> {
        self.entries(|scanner, key| match member(scanner, &key.to_ascii_lowercase())? {
            true => Ok(()),
            false => scanner.value::<IgnoredAny>().map(drop),
        })
    }

    /// Calls `entry` with each key of the object as it is written, to read its value.
    pub fn entries(
        &mut self,
        mut entry: impl FnMut(&mut Self, &str) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if self.rest().starts_with(b"null") {
            return self.value();
        }
        if !self.eat(b'{') {
            return Err(DecodeError::ExpectedObject);
        }
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            let key: String = self.value()?;
            self.expect(b':')?;
            entry(self, &key).map_err(|error| DecodeError::InField { key, source: error.into() })?;
            if !self.eat(b',') {
                return self.expect(b'}');
            }
        }
    }
}

/// Checks the value at the start of `json` before serde reads it, which would skip unknown values to any depth, and
/// copy or quote a string of any length. Whether it is valid is left to serde.
fn check_bounds(json: &[u8]) -> Result<(), DecodeError> {
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            // The body itself is the first level.
            b'{' | b'[' if depth + 1 == limits::NESTING => return Err(DecodeError::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => {
                let length = string_length(&json[at..]);
                if length > limits::STRING_BYTES {
                    return Err(DecodeError::OverlongString);
                }
                at += length + 1;
            }
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    Ok(())
}

/// How many bytes come before the quote that ends a string, or before the end.
fn string_length(rest: &[u8]) -> usize {
    let mut length = 0;
    while length < rest.len() {
        match rest[length] {
            b'"' => break,
            b'\\' => length += 2,
            _ => length += 1,
        }
    }
    length
}
