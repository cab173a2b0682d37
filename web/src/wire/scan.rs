//! Walks the members of a body's top-level object, so that each can be read in the way that suits it.

use serde::Deserialize;
use serde::de::IgnoredAny;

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
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        let value = values.next().ok_or(DecodeError::EndsTooSoon)??;
        let length = values.byte_offset();
        if is_too_deep(&rest[..length]) {
            return Err(DecodeError::TooDeep);
        }
        self.at += length;
        Ok(value)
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

/// `json` is valid. serde skips unknown values to any depth, so the limit is checked here.
fn is_too_deep(json: &[u8]) -> bool {
    let (mut depth, mut at) = (1_usize, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == limits::NESTING => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => {
                while let Some(&byte) = json.get(at) {
                    at += 1 + usize::from(byte == b'\\');
                    if byte == b'"' {
                        break;
                    }
                }
            }
            _ => {}
        }
    }
    false
}
