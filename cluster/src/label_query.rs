//! Label selectors, as `kubectl -l` takes them. kube can match one, but has no parser.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

use crate::names::{is_label_key, is_label_value};

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not of the form KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY")]
pub struct BadRequirement(String);

/// A blank text selects everything.
pub fn parse(text: &str) -> Result<Selector, BadRequirement> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut is_in_set = false;
    let ends_requirement = |letter| {
        is_in_set = letter == '(' || (is_in_set && letter != ')');
        letter == ',' && !is_in_set
    };
    let mut expressions = Vec::new();
    for requirement in text.split(ends_requirement).map(str::trim) {
        expressions.push(expression(requirement).ok_or_else(|| BadRequirement(requirement.into()))?);
    }
    Ok(expressions.into_iter().collect())
}

fn expression(text: &str) -> Option<Expression> {
    if let Some((left, right)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(left)?, value(right)?));
    }
    if let Some((left, right)) = text.split_once("==").or_else(|| text.split_once('=')) {
        return Some(Expression::Equal(key(left)?, value(right)?));
    }
    if let Some((head, set)) = text.split_once('(') {
        let values: BTreeSet<String> = set.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(char::is_whitespace)? {
            (left, "in") => Some(Expression::In(key(left)?, values)),
            (left, "notin") => Some(Expression::NotIn(key(left)?, values)),
            _ => None,
        };
    }
    match text.strip_prefix('!') {
        Some(absent) => key(absent).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

fn key(text: &str) -> Option<String> {
    is_label_key(text.trim()).then(|| text.trim().into())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_label_value(text)).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_kubectl() {
        let labels = [("example.com/zone", "a"), ("tier", "db"), ("blank", "")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        for (text, expected) in [
            ("", true),
            ("tier=db", true),
            ("tier == db , example.com/zone=a", true),
            ("tier=db,example.com/zone=b", false),
            ("tier!=db", false),
            ("absent!=db", true),
            ("blank=", true),
            ("tier in (web, db),!absent", true),
            ("tier in(web)", false),
            ("tier notin (web,db)", false),
            ("absent notin (web),tier", true),
            ("absent", false),
        ] {
            assert_eq!(parse(text).unwrap().matches(&labels), expected, "{text}");
        }
        for text in ["=db", "tier=a b", "tier in (db", "tier on (db)", "tier,", "a=b=c", "!", "a b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
