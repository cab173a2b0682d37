//! Text that others control, made inert for whoever reads it on a terminal.

use std::borrow::Cow;

/// Spells out the characters that a terminal would obey, newlines included, so that `text` stays one inert line.
pub fn printable(text: &str) -> Cow<'_, str> {
    replace(text, is_obeyed, |inert, character| inert.extend(character.escape_default()))
}

/// The same JSON value, with the characters that a terminal would obey written as `\uXXXX`.
///
/// An encoder has escaped those below the space already, and the others can stand only within strings. So this
/// also serves for any part of a JSON text.
pub fn json(json: &str) -> Cow<'_, str> {
    // Nearly all JSON is ASCII, and these two searches take whole words at a time.
    if json.is_ascii() && !json.contains('\x7f') {
        return json.into();
    }
    replace(
        json,
        |character| character > ' ' && is_obeyed(character),
        |inert, character| inert.push_str(&format!("\\u{:04x}", u32::from(character))),
    )
}

fn is_obeyed(character: char) -> bool {
    let sets_direction = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let breaks_line = matches!(character, '\u{2028}' | '\u{2029}');
    (character.is_control() && character != '\t') || sets_direction || breaks_line
}

fn replace(
    text: &str,
    is_unwanted: impl Fn(char) -> bool,
    spell: impl Fn(&mut String, char),
) -> Cow<'_, str> {
    if !text.contains(&is_unwanted) {
        return text.into();
    }
    let mut inert = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unwanted(character) {
            spell(&mut inert, character);
        } else {
            inert.push(character);
        }
    }
    inert.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\r\n\u{9b}\u{202e}é\tz"), "a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}é\tz");
    }

    #[test]
    fn json_keeps_its_value_and_its_layout() {
        let value = serde_json::json!({"\u{200f}": "\\\u{202e}\x7f\x1b\u{9b}é"});
        let text = serde_json::to_string_pretty(&value).unwrap();
        assert_eq!(json(&text), "{\n  \"\\u200f\": \"\\\\\\u202e\\u007f\\u001b\\u009bé\"\n}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&json(&text)).unwrap(), value);
    }
}
