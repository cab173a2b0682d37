//! Kubernetes' syntax for names and labels.

use std::borrow::Cow;

pub use headroom_ledger::short_name;

/// The longest name that any object can have.
pub const MAX_NAME_BYTES: usize = 253;

/// The longest DNS label, and the longest value of an object's label.
pub const MAX_LABEL_BYTES: usize = 63;

/// The name by which one object refers to another. A text that is too long to be one is cut, and still names nothing.
pub(crate) fn reference(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_NAME_BYTES {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(MAX_NAME_BYTES)]).into()
}

/// Whether `text` can name a namespace or a Service.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_BYTES && is_lower_case_word(text)
}

/// Whether `text` can be a host's name in DNS, where each part between dots has a limit of its own.
pub fn is_dns_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.split('.').all(is_dns_label)
}

/// Whether `text` can name a node or a custom resource. Unlike DNS, Kubernetes limits only the whole length.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.split('.').all(is_lower_case_word)
}

/// Whether `text` is safe to ask the API server for: it is one segment of a path, and needs no escaping.
/// This is looser than the rule of any one kind, and the server answers 404 to the rest.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.starts_with(is_alphanumeric) && has_only(text, "-_.")
}

/// Whether `text` can be the value of a label. The empty text can.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= MAX_LABEL_BYTES && is_word(text, "-_."))
}

/// Whether `text` can be the key of a label: `name` or `prefix/name`.
pub fn is_label_key(text: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && is_label_value(name);
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(text),
    }
}

fn is_lower_case_word(text: &str) -> bool {
    is_word(text, "-") && !text.contains(|letter: char| letter.is_ascii_uppercase())
}

/// Letters and digits, with `punctuation` allowed anywhere but at the ends.
fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric) && has_only(text, punctuation)
}

fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars().all(|letter| is_alphanumeric(letter) || punctuation.contains(letter))
}

fn is_alphanumeric(letter: char) -> bool {
    letter.is_ascii_alphanumeric()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_check_accepts_its_own_syntax() {
        let checks = [
            ("label", is_dns_label as fn(&str) -> bool),
            ("host", is_dns_name),
            ("subdomain", is_dns_subdomain),
            ("object", is_object_name),
            ("value", is_label_value),
            ("key", is_label_key),
        ];
        for (text, expected) in [
            ("web-0", "label host subdomain object value key"),
            (&"a".repeat(63), "label host subdomain object value key"),
            ("a.b", "host subdomain object value key"),
            (&"a".repeat(64), "subdomain object"),
            (&"a".repeat(253), "subdomain object"),
            ("Web_0", "object value key"),
            ("a..b", "object value key"),
            ("web-", "object"),
            ("", "value"),
            ("example.com/Name", "key"),
            (&"a".repeat(254), ""),
            ("Example.com/name", ""),
            ("example.com/", ""),
            ("a/b/c", ""),
            ("-web", ""),
            ("..", ""),
            ("a?b", ""),
            ("é", ""),
        ] {
            let passed: Vec<_> =
                checks.iter().filter(|(_, check)| check(text)).map(|(name, _)| *name).collect();
            assert_eq!(passed.join(" "), expected, "{text:?}");
        }
    }

    #[test]
    fn a_short_name_has_no_namespace() {
        assert_eq!(["shop/data", "data"].map(short_name), ["data", "data"]);
    }
}
