//! Flags before the verb, as in `headroom -n shop explain db-0`.
//!
//! clap's global flags would have to be the same for every subcommand, and would clash with those of the bare
//! command, which serves. So the verb is moved to the front before clap sees it.

use std::ffi::OsString;

use clap::{Arg, Command};

/// `words` begins with the program's name. They stay as they are unless only flags of a verb stand before it.
pub fn move_to_front(cli: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let is_verb = |&position: &usize| {
        cli.find_subcommand(&words[position]).is_some_and(|verb| are_whole_flags(verb, &words[1..position]))
    };
    if let Some(position) = (1..words.len()).find(is_verb) {
        words[1..=position].rotate_right(1);
    }
    words
}

/// Whether `words` are flags of `verb`, none of which still waits for its value.
fn are_whole_flags(verb: &Command, words: &[OsString]) -> bool {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match wants_next_word(verb, &word.to_string_lossy()) {
            Some(false) => {}
            Some(true) if words.next().is_some() => {}
            _ => return false,
        }
    }
    true
}

/// `None` if the word is no flag of `verb`.
fn wants_next_word(verb: &Command, word: &str) -> Option<bool> {
    let takes_value = |flag: &Arg| flag.get_action().takes_values();
    if let Some(long) = word.strip_prefix("--") {
        let name = long.split_once('=').map_or(long, |(name, _)| name);
        let flag = verb.get_arguments().find(|flag| flag.get_long() == Some(name))?;
        return Some(takes_value(flag) && name == long);
    }
    let mut letters = word.strip_prefix('-')?.chars();
    while let Some(letter) = letters.next() {
        if takes_value(verb.get_arguments().find(|flag| flag.get_short() == Some(letter))?) {
            return Some(letters.as_str().is_empty());
        }
    }
    Some(false)
}
