//! One page of a list of volumes or snapshots.

use tonic::Code;

use super::marks;
use super::progress::Reported;
use crate::failure::{Failure, Outcome};

/// Followed by the name at which the next page starts, so that a deletion between two pages skips nothing.
const TOKEN_PREFIX: &str = "from:";

/// The page of those that have been made and are not being deleted, and the token for the next if there is one.
pub fn page<K: Reported>(mut all: Vec<K>, token: &str, max_entries: i32) -> Outcome<(Vec<K>, String)> {
    let most = usize::try_from(max_entries).map_err(|_| Failure::invalid("max_entries is negative"))?;
    let foreign =
        || Failure::new(Code::Aborted, format!("starting_token {token:?} is not one of this driver's"));
    let first = if token.is_empty() { "" } else { token.strip_prefix(TOKEN_PREFIX).ok_or_else(foreign)? };
    all.retain(|it| {
        it.made_bytes().is_some() && !marks::is_deleted(it) && it.meta().name.as_deref() >= Some(first)
    });
    all.sort_unstable_by(|left, right| left.meta().name.cmp(&right.meta().name));
    let rest = all.split_off(if most == 0 { all.len() } else { most.min(all.len()) });
    let next = rest.first().and_then(|next| next.meta().name.as_ref());
    Ok((all, next.map(|name| format!("{TOKEN_PREFIX}{name}")).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_has, llv};

    #[test]
    fn pages_cover_what_has_been_made() {
        let volume = |(name, size)| llv(json!({"metadata": {"name": name}, "status": {"actualSize": size}}));
        let all = [("c", "1Gi"), ("a", "1Gi"), ("unmade", ""), ("b", "1Gi")].map(volume);
        for (token, most, expected) in [
            ("", 0, r#"("abc", "")"#),
            ("", 2, r#"("ab", "from:c")"#),
            ("from:c", 2, r#"("c", "")"#),
            ("from:aa", 1, r#"("b", "from:c")"#),
            ("7", 1, "Aborted"),
            ("", -1, "InvalidArgument"),
        ] {
            let found = page(all.to_vec(), token, most);
            assert_has(
                found.map(|(page, next)| (page.iter().map(|it| it.name_any()).collect::<String>(), next)),
                expected,
            );
        }
    }
}
