//! From the words on the command line to the kinds that the cluster serves.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use kube::api::ApiResource;

/// A broken aggregated API must not hold up the kinds of the others.
const DISCOVERY_LIMIT: Duration = Duration::from_secs(10);

/// Deckhouse's short names, for definitions that do not declare them.
const ALIASES: [(&str, &str); 7] = [
    ("lvg", "lvmvolumegroups.storage.deckhouse.io"),
    ("llv", "lvmlogicalvolumes.storage.deckhouse.io"),
    ("llvs", "lvmlogicalvolumesnapshots.storage.deckhouse.io"),
    ("rv", "replicatedvolumes.storage.deckhouse.io"),
    ("rsc", "replicatedstorageclasses.storage.deckhouse.io"),
    ("rsp", "replicatedstoragepools.storage.deckhouse.io"),
    ("mc", "moduleconfigs.deckhouse.io"),
];

/// `KIND` or `KIND/NAME`, as typed.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: String,
    pub name: Option<String>,
}

impl std::str::FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
        let is_name = |name: &str| !name.is_empty() && !name.contains(['/', '=', '\\']);
        ensure!(!kind.is_empty() && name.is_none_or(is_name), "expected KIND or KIND/NAME");
        Ok(Self { kind: kind.to_lowercase(), name: name.map(String::from) })
    }
}

/// A kind that can be watched.
#[derive(Clone)]
pub struct ServedKind {
    pub resource: ApiResource,
    pub is_namespaced: bool,
    pub short_names: Vec<String>,
}

impl ServedKind {
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.resource.group, &self.resource.plural) == (&other.resource.group, &other.resource.plural)
    }

    /// Takes `NAME`, `NAME.GROUP` and `NAME.VERSION.GROUP`, as kubectl does.
    fn answers_to(&self, word: &str) -> bool {
        let ApiResource { group, version, kind, plural, .. } = &self.resource;
        let (name, rest) = word.split_once('.').unwrap_or((word, group));
        (name == plural
            || name.eq_ignore_ascii_case(kind)
            || self.short_names.iter().any(|short| short == name))
            && (rest == group || rest == format!("{version}.{group}"))
    }
}

/// The cluster's kinds, in its order of preference.
pub struct Catalogue(Vec<ServedKind>);

impl Catalogue {
    /// kube's own discovery drops short names, and fails as a whole when one API group does.
    pub async fn discover(client: &Client) -> Result<Self> {
        let core = client.list_core_api_resources("v1").await.context("cannot list the cluster's kinds")?;
        let groups = client.list_api_groups().await.context("cannot list the cluster's API groups")?.groups;
        let versions = groups.into_iter().flat_map(|group| group.versions);
        let lists = stream::iter(versions).map(|version| async move {
            let asked = client.list_api_group_resources(&version.group_version);
            tokio::time::timeout(DISCOVERY_LIMIT, asked).await.ok()?.ok()
        });
        let lists: Vec<_> = lists.buffered(16).collect().await;
        Ok(Self::of([core].into_iter().chain(lists.into_iter().flatten())))
    }

    fn of(lists: impl IntoIterator<Item = APIResourceList>) -> Self {
        let mut kinds = Vec::new();
        for APIResourceList { group_version, resources } in lists {
            let (group, version) = group_version.split_once('/').unwrap_or(("", &group_version));
            let watchable = resources.into_iter().filter(|it| it.verbs.iter().any(|verb| verb == "watch"));
            kinds.extend(watchable.map(|found| ServedKind {
                resource: ApiResource {
                    group: group.into(),
                    version: version.into(),
                    api_version: group_version.clone(),
                    kind: found.kind,
                    plural: found.name,
                },
                is_namespaced: found.namespaced,
                short_names: found.short_names.unwrap_or_default(),
            }));
        }
        Self(kinds)
    }

    pub fn find(&self, word: &str) -> Option<&ServedKind> {
        let served = |word: &str| self.0.iter().find(|kind| kind.answers_to(word));
        served(word).or_else(|| served(ALIASES.iter().find(|(alias, _)| *alias == word)?.1))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_answers_to_the_names_that_kubectl_takes() {
        let list = |version, kind: &str, short: &[&str]| {
            let resource = json!({"name": format!("{}s", kind.to_lowercase()), "kind": kind, "singularName": "",
                "namespaced": false, "shortNames": short, "verbs": ["watch"]});
            serde_json::from_value(json!({"groupVersion": version, "resources": [resource]})).unwrap()
        };
        let catalogue = Catalogue::of([
            list("v1", "Event", &["ev"]),
            list("events.k8s.io/v1", "Event", &[]),
            list("storage.deckhouse.io/v1alpha1", "LVMVolumeGroup", &[]),
        ]);
        let version = |word| catalogue.find(word).map(|kind| kind.resource.api_version.as_str());
        assert_eq!(["ev", "event", "events"].map(version), [Some("v1"); 3]);
        assert_eq!(
            ["events.events.k8s.io", "event.v1.events.k8s.io"].map(version),
            [Some("events.k8s.io/v1"); 2]
        );
        assert_eq!(version("lvg"), Some("storage.deckhouse.io/v1alpha1"));
        assert_eq!(["llv", "events.example.com"].map(version), [None; 2]);
    }

    #[test]
    fn a_target_is_a_kind_and_at_most_one_name() {
        assert_eq!("Pod/A".parse::<Target>().unwrap(), Target { kind: "pod".into(), name: Some("A".into()) });
        for text in ["", "/a", "pod/", "pod/a/b"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
