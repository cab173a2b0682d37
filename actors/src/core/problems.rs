//! Saying once what is wrong with many kinds alike.

use std::sync::Arc;

use headroom_cluster::Kind;

/// Kinds whose problems differ only in naming them.
struct Alike<'a> {
    without_names: String,
    first: &'a str,
    other_resources: Vec<String>,
}

/// Each distinct problem in the words of the first kind that has it, followed by the others that do.
pub(super) fn each_once<'a>(problems: impl Iterator<Item = (&'static Kind, &'a str)>) -> Vec<Arc<str>> {
    let mut groups: Vec<Alike<'_>> = Vec::new();
    for (kind, problem) in problems {
        let without_names =
            problem.replace(&kind.resource(), "").replace(kind.plural, "").replace(kind.name, "");
        match groups.iter_mut().find(|group| group.without_names == without_names) {
            Some(group) => group.other_resources.push(kind.resource()),
            None => groups.push(Alike { without_names, first: problem, other_resources: Vec::new() }),
        }
    }
    let say = |Alike { first, other_resources, .. }| match other_resources.join(", ") {
        others if others.is_empty() => first.into(),
        others => format!("{first} (the same for {others})").into(),
    };
    groups.into_iter().map(say).collect()
}

#[cfg(test)]
mod tests {
    use headroom_cluster::{CLAIMS, PODS, STORAGE_CLASSES};

    use super::*;

    #[test]
    fn only_problems_with_one_cause_are_joined() {
        let problems = [
            (&PODS, "cannot list pods: refused"),
            (&CLAIMS, "cannot list persistentvolumeclaims: timed out"),
            (&STORAGE_CLASSES, "cannot list storageclasses.storage.k8s.io: refused"),
        ];
        let expected =
            ["cannot list pods: refused (the same for storageclasses.storage.k8s.io)", problems[1].1];
        assert_eq!(each_once(problems.into_iter()), expected.map(Arc::from));
    }
}
