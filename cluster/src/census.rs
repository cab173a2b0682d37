//! Counting what a JSON text holds, before anything is built of it.
//!
//! A limit on bytes does not bound memory: the seven bytes of `{"a":1}` take over 600 once they are a map.

/// How many parts a JSON text has.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// The entries of maps and the items of lists, at any depth. An empty map or list counts as having one.
    pub values: usize,
    /// At any depth, the outermost included.
    pub maps: usize,
}

impl Census {
    /// Counts in one pass, and allocates nothing.
    pub fn of(json: &str) -> Self {
        let mut census = Self::default();
        let (mut bytes, mut is_in_string) = (json.bytes(), false);
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' => _ = bytes.next(),
                _ if is_in_string => {}
                b',' | b'[' => census.values += 1,
                b'{' => {
                    census.values += 1;
                    census.maps += 1;
                }
                _ => {}
            }
        }
        census
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_stands_in_a_string_is_not_counted() {
        assert_eq!(Census::of(r#"{"a":[1,{"b":"\"{[,\\"}],"c":2}"#), Census { values: 5, maps: 2 });
    }
}
