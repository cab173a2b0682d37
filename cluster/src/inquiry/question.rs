//! The pods that are asked about, and the claims and classes that are supposed for them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use headroom_ledger::details::{ClaimDetails, ClassDetails, Details};
use headroom_ledger::facts::{Change, Claim, Class, DataSource, Fact, Provider};
use headroom_ledger::view::ClaimView;
use headroom_ledger::{Id, Pod, Sketch};

use super::skipped::Skipped;
use super::wording::{RoundedSize, some_of};
use crate::dump::Object;
use crate::names::short_name;

/// Workloads to explain or to plan, with the classes and claims that would come with them.
#[derive(Debug, Default)]
pub struct Question {
    pub(super) classes: Vec<(Class, ClassDetails)>,
    pub(super) claims: Vec<NewClaim>,
    pub(super) workloads: Vec<Workload>,
    pub(super) notes: Vec<String>,
    /// What may ask for storage, and cannot be judged.
    pub(super) skipped: Vec<Skipped>,
    /// The manifests of the classes, quotas and limit ranges.
    pub(super) rules: Vec<Object>,
    /// For the manifests that name none.
    pub(super) namespace: String,
}

#[derive(Debug)]
pub(super) struct NewClaim {
    pub claim: Claim,
    pub details: Option<Box<ClaimDetails>>,
    /// It names no class, not even the empty one.
    pub wants_default: bool,
    /// Written out, rather than made from a template.
    pub in_manifests: bool,
    /// Its manifest or its template, under a name that is not its own. `None` for a claim that is made again.
    pub json: Option<Arc<str>>,
}

#[derive(Debug)]
pub(super) struct Workload {
    pub kind: String,
    /// `namespace/name`.
    pub name: String,
    pub pods: Vec<Pod>,
    /// `None` if its pods are the cluster's own.
    pub manifest: Option<Object>,
}

/// What became of a question's claims in a sketch.
pub(super) struct Supposed<'a> {
    /// Those that were added.
    pub new: Vec<&'a NewClaim>,
    /// Those that exist with another size.
    pub resized: Vec<&'a NewClaim>,
}

/// The filter would pass such a claim, and its pod would then wait for ever.
#[derive(Debug, thiserror::Error)]
pub(super) enum MissingClass {
    #[error("claim {claim} names no StorageClass, and none is the default; set its storageClassName")]
    NoDefault { claim: Arc<str> },
    #[error(
        "StorageClass {class} of claim {claim} does not exist; correct the name, or add the class to the manifests"
    )]
    Unknown { class: String, claim: Arc<str> },
}

impl Question {
    /// Asks about a pod that exists, with the claims that exist.
    pub fn about_pod(pod: Pod) -> Self {
        let workload =
            Workload { kind: "Pod".into(), name: pod.name.to_string(), pods: vec![pod], manifest: None };
        Self { workloads: vec![workload], ..Self::default() }
    }

    /// What a sketch must include to answer it.
    pub fn sources(&self) -> Vec<DataSource> {
        let mounted =
            self.workloads.iter().flat_map(|it| &it.pods).flat_map(|pod| &pod.claims).map(|it| &it.name);
        let names: HashSet<_> = mounted.chain(self.claims.iter().map(|new| &new.claim.name)).collect();
        let origins = self.claims.iter().filter_map(|new| new.claim.source.as_deref().copied());
        names.into_iter().map(|name| DataSource::Claim(Id::of(name))).chain(origins).collect()
    }

    /// Adds the new classes and claims to the sketch. Returns what the reader should know about that.
    pub(super) fn suppose_in(&self, sketch: &mut Sketch) -> Result<Vec<String>, MissingClass> {
        let mut resized = Vec::new();
        // A StatefulSet's claims often differ from its template, and Kubernetes leaves them so.
        for new in self.add_to(sketch)?.resized.into_iter().filter(|new| new.in_manifests) {
            let existing = sketch.claim(&new.claim.name);
            resized.extend(existing.map(|it| format!("{} ({})", it.name, RoundedSize::Up(it.request))));
        }
        let mut notes = self.notes.clone();
        notes.extend(self.skipped.iter().map(|it| format!("{it} was not judged, and may ask for storage.")));
        if !resized.is_empty() {
            notes.push(format!("Claims that exist count at their present size: {}.", some_of(&resized)));
        }
        Ok(notes)
    }

    /// Each claim once. One that is written out is used in place of the template that would make one of its name.
    pub(super) fn claims_in_order(&self) -> Vec<&NewClaim> {
        let (written, templated): (Vec<_>, Vec<_>) = self.claims.iter().partition(|new| new.in_manifests);
        let mut seen = HashSet::new();
        written.into_iter().chain(templated).filter(|new| seen.insert(&new.claim.name)).collect()
    }

    /// Adds the classes, and the claims that do not exist yet.
    pub(super) fn add_to(&self, sketch: &mut Sketch) -> Result<Supposed<'_>, MissingClass> {
        let suppose = |sketch: &mut Sketch, name: &str, fact| {
            sketch.suppose(Change { id: Id::of(name), version: 0, fact })
        };
        for (class, details) in &self.classes {
            suppose(sketch, &class.name, Fact::Details(Details::Class(*details)));
            suppose(sketch, &class.name, Fact::Class(Some(Box::new(class.clone()))));
        }
        let default = sketch.default_class();
        let mut supposed = Supposed { new: Vec::new(), resized: Vec::new() };
        for new in self.claims_in_order() {
            let NewClaim { claim, details, wants_default, .. } = new;
            if let Some(existing) = sketch.claim(&claim.name) {
                if existing.request != claim.request {
                    supposed.resized.push(new);
                }
                continue;
            }
            supposed.new.push(new);
            let class = if *wants_default { default.clone() } else { claim.class.clone() };
            match &class {
                None if *wants_default => return Err(MissingClass::NoDefault { claim: claim.name.clone() }),
                Some(class) if claim.bound_to.is_none() && sketch.class(class).is_none() => {
                    return Err(MissingClass::Unknown {
                        class: class.to_string(),
                        claim: claim.name.clone(),
                    });
                }
                _ => {
                    suppose(sketch, &claim.name, Fact::Details(Details::Claim(details.clone())));
                    suppose(sketch, &claim.name, Fact::Claim(Some(Claim { class, ..claim.clone() })));
                }
            }
        }
        Ok(supposed)
    }
}

/// The claims that were not judged, by the reason.
#[derive(Default)]
pub(super) struct Unjudged(BTreeMap<String, Vec<String>>);

impl Unjudged {
    pub fn add(&mut self, sketch: &Sketch, pod: &Pod, managed: &[ClaimView]) {
        for claim in pod.claims.iter().filter_map(|claim| sketch.claim(&claim.name)) {
            let name = short_name(&claim.name);
            if managed.iter().any(|managed| managed.name == name) {
                continue;
            }
            let why = match claim.class.as_deref().map(|name| (name, sketch.class(name))) {
                None => "no StorageClass is named".to_owned(),
                Some((name, None)) => format!("StorageClass {name} does not exist"),
                Some((name, Some(class))) if class.provider == Provider::Other => {
                    format!("the driver of StorageClass {name} is not one that Headroom manages")
                }
                Some((name, _)) => format!("Headroom leaves these claims of StorageClass {name} to others"),
            };
            let claims = self.0.entry(why).or_default();
            if claims.last().is_none_or(|last| last != name) {
                claims.push(name.into());
            }
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(why, claims)| format!("Claims not judged: {} ({why}).", some_of(claims)))
    }
}
