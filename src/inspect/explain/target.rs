//! Which pods a question is about.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use headroom_cluster::inquiry::{KnownPod, Survey};
use headroom_cluster::names::{is_dns_label, is_object_name};
use headroom_cluster::{Identity, PODS};

use crate::inspect::selector::Selector;
use crate::inspect::source::{EARLY_SNAPSHOT, Objects};

/// One argument. `written` is its text, which would also name a pod in a namespace that is called `sts` or `pvc`.
pub enum Target {
    /// `namespace/name`.
    Pod(String),
    Set {
        namespace: String,
        name: String,
        written: String,
    },
    /// `name` is `namespace/name`.
    Claim {
        name: String,
        written: String,
    },
}

const POD_WORDS: [&str; 2] = ["pod", "pods"];
const SET_WORDS: [&str; 5] = ["sts", "statefulset", "statefulsets", "statefulset.apps", "statefulsets.apps"];
const CLAIM_WORDS: [&str; 3] = ["pvc", "persistentvolumeclaim", "persistentvolumeclaims"];

impl Target {
    /// Takes kubectl's two forms: `KIND/NAME ...` and `KIND NAME ...`.
    pub fn parse_all(words: &[String], namespace: &str) -> Result<Vec<Self>> {
        let is_kind =
            |word: &str| POD_WORDS.iter().chain(&SET_WORDS).chain(&CLAIM_WORDS).any(|it| *it == word);
        match words {
            [kind, names @ ..] if is_kind(kind) && !names.is_empty() => {
                names.iter().map(|name| Self::parse(&format!("{kind}/{name}"), namespace)).collect()
            }
            _ => words.iter().map(|word| Self::parse(word, namespace)).collect(),
        }
    }

    fn parse(text: &str, namespace: &str) -> Result<Self> {
        let (prefix, name) = text.split_once('/').unwrap_or(("pod", text));
        let (in_namespace, written) = (format!("{namespace}/{name}"), text.to_owned());
        let (target, namespace) = match prefix {
            _ if POD_WORDS.contains(&prefix) => (Self::Pod(in_namespace), namespace),
            _ if SET_WORDS.contains(&prefix) => {
                (Self::Set { namespace: namespace.into(), name: name.into(), written }, namespace)
            }
            _ if CLAIM_WORDS.contains(&prefix) => (Self::Claim { name: in_namespace, written }, namespace),
            _ => (Self::Pod(written), prefix),
        };
        ensure!(
            is_object_name(name) && is_dns_label(namespace),
            "{text:?} is not a pod's name; give NAME, NAMESPACE/NAME, sts/NAME or pvc/NAME, or a file with -f"
        );
        Ok(target)
    }
}

/// The pods that the arguments lead to, each once.
#[derive(Default)]
pub struct Choice {
    /// These are explained whether or not they are stuck.
    pub named: Vec<KnownPod>,
    /// By name.
    pub selected: BTreeMap<Arc<str>, KnownPod>,
    pub unused_claims: Vec<String>,
    pub notes: Vec<String>,
}

impl Choice {
    /// The claims that the question covers, as `namespace/name`.
    pub fn claims(&self) -> HashSet<Arc<str>> {
        let mounted = self.named.iter().chain(self.selected.values()).flat_map(|pod| &pod.storage.claims);
        mounted
            .map(|claim| claim.name.clone())
            .chain(self.unused_claims.iter().map(|it| (**it).into()))
            .collect()
    }

    pub fn add(&mut self, target: &Target, objects: &Objects, survey: &Survey) -> Result<()> {
        match target {
            Target::Pod(name) => self.add_named(name, objects),
            Target::Set { written, .. } | Target::Claim { written, .. }
                if objects.find_pod(written).is_ok() =>
            {
                self.add_named(written, objects)
            }
            Target::Set { namespace, name, .. } => {
                ensure!(!objects.dump.is_early_snapshot(), EARLY_SNAPSHOT);
                let is_member = |pod: &KnownPod| {
                    pod.whole
                        .owner
                        .as_ref()
                        .is_some_and(|it| &*it.kind == "StatefulSet" && *it.name == **name)
                };
                let count = self.add_matching(objects, Some(namespace), None, is_member)?;
                ensure!(
                    count > 0,
                    "no pod of StatefulSet {namespace}/{name} was found; `kubectl describe sts` says why it has none, and -n gives its namespace"
                );
                Ok(())
            }
            Target::Claim { name, .. } => self.add_users(name, objects, survey),
        }
    }

    /// `None` stands for every namespace.
    pub fn add_selected(
        &mut self,
        objects: &Objects,
        namespace: Option<&str>,
        selector: Option<&Selector>,
    ) -> Result<()> {
        ensure!(selector.is_none() || !objects.dump.is_early_snapshot(), EARLY_SNAPSHOT);
        let count = self.add_matching(objects, namespace, selector, |_| true)?;
        if let Some(namespace) = namespace.filter(|_| count == 0) {
            self.notes.push(format!("Only namespace {namespace} was searched. -A searches all."));
        }
        Ok(())
    }

    fn add_named(&mut self, name: &str, objects: &Objects) -> Result<()> {
        let pod =
            KnownPod::of(objects.find_pod(name)?).map_err(|why| anyhow!("cannot read Pod {name}: {why}"))?;
        self.selected.remove(name);
        if !self.is_named(name) {
            self.named.push(pod);
        }
        Ok(())
    }

    fn is_named(&self, name: &str) -> bool {
        self.named.iter().any(|pod| *pod.storage.name == *name)
    }

    fn add_users(&mut self, claim: &str, objects: &Objects, survey: &Survey) -> Result<()> {
        let not_found =
            || anyhow!("claim {claim} not found; check its name and namespace with `kubectl get pvc -A`");
        let uses = |pod: &KnownPod| pod.storage.claims.iter().any(|it| *it.name == *claim);
        let namespace = claim.split_once('/').map(|(namespace, _)| namespace);
        if self.add_matching(objects, namespace, None, uses)? == 0 {
            self.notes.extend(survey.notes_on_unused_claim(claim).ok_or_else(not_found)?);
            self.unused_claims.push(claim.into());
        }
        Ok(())
    }

    /// Returns how many match.
    fn add_matching(
        &mut self,
        objects: &Objects,
        namespace: Option<&str>,
        selector: Option<&Selector>,
        matches: impl Fn(&KnownPod) -> bool,
    ) -> Result<usize> {
        ensure!(
            objects.dump.has(&PODS),
            "no pods could be listed; name one pod, ask for the right to list pods, or take a snapshot that has them"
        );
        let mut count = 0;
        let pods = objects.dump.objects.iter().filter(|object| object.is(&PODS));
        for object in pods.filter(|object| selector.is_none_or(|selector| selector.matches_object(object))) {
            let pod = match KnownPod::of(object.json.get()) {
                Ok(pod) => pod,
                Err(why) => {
                    let name = Identity::of(object.json.get()).unwrap_or_default();
                    self.notes.push(format!("Left out pod {name}, which cannot be read: {why}."));
                    continue;
                }
            };
            if namespace.is_none_or(|wanted| *pod.whole.namespace == *wanted) && matches(&pod) {
                count += 1;
                if !self.is_named(&pod.storage.name) {
                    self.selected.insert(pod.storage.name.clone(), pod);
                }
            }
        }
        Ok(count)
    }
}
