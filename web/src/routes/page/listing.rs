//! Searching, sorting and paging, so that a browser gets a screenful however large the cluster is.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::error::PageQueryError;
use crate::limits;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Number(i128),
    Name(Vec<u8>),
}

/// One row of a list.
pub(super) trait Row {
    /// The prefix of the list's query parameters.
    const LIST: &str;
    const PER_PAGE: usize;

    /// What a search looks through.
    fn texts(&self) -> impl Iterator<Item = &str>;

    /// `None` for a column that the list cannot be sorted by.
    fn key(&self, column: &str) -> Option<Key>;

    fn needs_attention(&self) -> bool {
        false
    }
}

/// A key by which `node-9` comes before `node-10`: each run of digits is preceded by its length.
pub(super) fn natural(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 4);
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(run.len()).unwrap_or(u8::MAX)]);
        }
        key.extend(run);
    }
    key
}

/// The page that `query` asks for with `LIST-search`, `-attention`, `-sort`, `-descending` and `-page`.
/// Rows that compare equal keep their order.
pub(super) fn select<R: Row>(
    all: &[R],
    query: &HashMap<String, String>,
    show: impl Fn(&R) -> Value,
) -> Result<Value, PageQueryError> {
    let parameter = |name| query.get(&format!("{}-{name}", R::LIST)).map(String::as_str);
    let search = parameter("search").unwrap_or_default();
    if search.len() > limits::SEARCH_LENGTH {
        return Err(PageQueryError::SearchTooLong);
    }
    let search = search.to_lowercase();
    let words: BTreeSet<&str> = search.split_whitespace().collect();
    let has_all_words = |row: &&R| {
        let text = row.texts().collect::<Vec<_>>().join(" ").to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    let only_attention = parameter("attention").is_some();
    let mut rows: Vec<&R> = all
        .iter()
        .filter(|row| !only_attention || row.needs_attention())
        .filter(|row| words.is_empty() || has_all_words(row))
        .collect();

    if let Some(column) = parameter("sort") {
        if all.first().is_some_and(|row| row.key(column).is_none()) {
            return Err(PageQueryError::UnknownColumn { list: R::LIST, column: column.into() });
        }
        match parameter("descending") {
            Some(_) => rows.sort_by_cached_key(|row| Reverse(row.key(column))),
            None => rows.sort_by_cached_key(|row| row.key(column)),
        }
    }

    let page = parameter("page").map_or(Ok(0), str::parse::<usize>);
    let page = page.map_err(|source| PageQueryError::PageNotNumber { list: R::LIST, source })?;
    // A list may shrink under a viewer who is on its last page.
    let pages = rows.len().div_ceil(R::PER_PAGE).max(1);
    let page = page.min(pages - 1);
    let first = page * R::PER_PAGE;
    let shown: Vec<Value> = rows[first..].iter().take(R::PER_PAGE).map(|row| show(row)).collect();
    Ok(json!({
        "rows": shown, "first": first, "matching": rows.len(), "all": all.len(), "page": page, "pages": pages,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Row for &'static str {
        const LIST: &str = "names";
        const PER_PAGE: usize = 2;

        fn texts(&self) -> impl Iterator<Item = &str> {
            [*self].into_iter()
        }

        fn key(&self, column: &str) -> Option<Key> {
            (column == "name").then(|| Key::Name(natural(self)))
        }
    }

    fn rows(parameters: &[(&str, &str)]) -> Result<Value, String> {
        let query = parameters.iter().map(|(name, value)| (format!("names-{name}"), value.to_string()));
        let page = select(&["n10", "n9", "Zoë-1", "n100", "n9a"], &query.collect(), |name| json!(name));
        Ok(page.map_err(|error| error.to_string())?["rows"].clone())
    }

    #[test]
    fn rows_are_searched_sorted_and_paged() {
        assert_eq!(rows(&[]), Ok(json!(["n10", "n9"])));
        assert_eq!(rows(&[("search", " 1  zOË ")]), Ok(json!(["Zoë-1"])));
        assert_eq!(rows(&[("search", "absent"), ("page", "3")]), Ok(json!([])));
        assert_eq!(rows(&[("sort", "name"), ("page", "1")]), Ok(json!(["n9a", "n10"])));
        assert_eq!(rows(&[("sort", "name"), ("descending", "")]), Ok(json!(["n100", "n10"])));
        assert_eq!(rows(&[("page", &usize::MAX.to_string())]), Ok(json!(["n9a"])));
    }

    #[test]
    fn a_bad_query_is_refused_with_its_cause() {
        let long = "x".repeat(limits::SEARCH_LENGTH + 1);
        for (parameter, cause) in [
            (("sort", "colour"), "cannot be sorted by \"colour\""),
            (("page", "-1"), "names-page"),
            (("search", &long), "too long"),
        ] {
            assert!(rows(&[parameter]).unwrap_err().contains(cause), "{cause}");
        }
    }
}
