//! The quick path for a list of node names, which is nearly all of a request's bytes. The JSON crates
//! give a list item by item, where this needs only its text and the place of each name in it.

use headroom_ledger::NodeNames;

use crate::limits;

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// Reads `["a","b"]` as Go writes it, at the speed of a copy. Anything else is left to serde.
pub(super) fn compact_names(json: &[u8]) -> Option<NodeNames> {
    let inner = json.strip_prefix(b"[")?;
    let inner = &inner[..memchr::memchr2(b']', b'\\', inner).filter(|&end| inner[end] == b']')?];
    if inner.len() > limits::NAME_BYTES {
        return None;
    }
    let quotes = memchr::memchr_iter(b'"', inner).count();
    if has_control_byte(inner) || quotes / 2 > limits::NODES {
        return None;
    }
    let (mut spans, mut start) = (Vec::with_capacity(quotes / 2), 0);
    while start <= inner.len() {
        let end = next_comma(inner, start);
        if end < start + 2 || inner[start] != b'"' || inner[end - 1] != b'"' {
            return None;
        }
        spans.push((start as u32 + 1, end as u32 - 1));
        start = end + 1;
    }
    let text = str::from_utf8(inner).ok().filter(|_| quotes == 2 * spans.len())?;
    Some(NodeNames::within(text.to_owned(), spans))
}

/// Zero if none of the eight bytes is below `bound`. Otherwise the lowest bit set is in the first that is.
#[inline(always)]
fn bytes_below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7)
}

fn has_control_byte(text: &[u8]) -> bool {
    let (words, rest) = text.as_chunks();
    words.iter().any(|&word| bytes_below(u64::from_le_bytes(word), b' ') != 0)
        || rest.iter().any(|&byte| byte < b' ')
}

/// The position of the first comma from `start` on, or the length. Names are too short to repay a call to
/// `memchr` each, so this tests eight bytes at a time in place.
#[inline]
fn next_comma(text: &[u8], mut start: usize) -> usize {
    while let Some(&word) = text[start..].first_chunk() {
        let commas = bytes_below(u64::from_le_bytes(word) ^ (ONES * u64::from(b',')), 1);
        if commas != 0 {
            return start + commas.trailing_zeros() as usize / 8;
        }
        start += 8;
    }
    text[start..].iter().position(|&byte| byte == b',').map_or(text.len(), |offset| start + offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_at_any_place_in_a_name_reads_as_in_serde_or_is_left_to_it() {
        for (place, byte) in (0..20).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut json = br#"["aaaaaaaaaaaaaaaaaaaa"]"#.to_vec();
            json[2 + place] = byte;
            let quick = compact_names(&json).map(|names| names.iter().map(String::from).collect::<Vec<_>>());
            let expected = serde_json::from_slice(&json).ok().filter(|_| !b",]".contains(&byte));
            assert_eq!(quick, expected, "{byte:#04x} at {place}");
        }
    }
}
