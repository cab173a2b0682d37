//! Admitting writes one after the other, each counting against the next.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::amounts::{Amounts, quantity_of};
use super::charge::{Charge, ClaimSizes, class_of};
use super::limit_range::{Bound, LIMIT_RANGES, LimitRange, Resources};
use super::resource_quota::{QUOTAS, Quota};
use crate::builtin::claim::CLAIMS;
use crate::builtin::class::STORAGE_CLASSES;
use crate::builtin::pod::PODS;
use crate::dump::{Dump, Object, Unreadable};
use crate::lenient::{JsonError, parse};
use crate::metadata::{Identity, or_default_namespace};
use crate::quantity;
use crate::shape::{Shape, Shaped, object_fields};

object_fields! {
    struct ClassObject { expands = "allowVolumeExpansion": Option<bool>, reclaim_policy = "reclaimPolicy": String }
}

/// What is read of a StorageClass.
pub(crate) fn class_shape() -> Shape {
    ClassObject::shape()
}

/// Whether the manifest of a ResourceQuota or a LimitRange can be read.
pub(crate) fn check_rule(object: &Object) -> Result<(), JsonError> {
    let json = object.json.get();
    if object.is(&QUOTAS) { Quota::read(json, &[]).map(drop) } else { parse::<LimitRange>(json).map(drop) }
}

/// Why the API server would refuse a write.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Forbidden {
    #[error("quota {quota} allows {} of {resource}, which would reach {}", quantity_of(resource, *hard), quantity_of(resource, *total))]
    Exceeded { quota: String, resource: String, hard: i64, total: i64 },
    #[error("quota {quota} needs every container to state {resource}")]
    Unstated { quota: String, resource: String },
    #[error("LimitRange {range} allows claims of {bound}")]
    OutOfRange { range: String, bound: Bound },
    #[error("StorageClass {0} does not set allowVolumeExpansion")]
    NoExpansion(String),
    #[error("only a claim with a StorageClass can grow")]
    NoClass,
    #[error("a claim's size cannot be changed until it is bound")]
    Unbound,
    #[error("a claim cannot shrink, and this one has {}", quantity::format(*.0))]
    Shrinks(i64),
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] JsonError),
}

/// What a plan takes of one limit of a ResourceQuota. The figures are Kubernetes quantities.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaUse {
    /// `namespace/name`.
    pub quota: String,
    /// Such as `requests.storage`.
    pub resource: String,
    /// The limit.
    pub hard: String,
    /// What is used now.
    pub used: String,
    /// What the admitted writes add. Negative if they give some back.
    pub planned: String,
    /// Whether it refused a write.
    pub exceeded: bool,
}

/// The rules of one namespace, each by its name.
#[derive(Default)]
struct Rules {
    quotas: BTreeMap<String, Quota>,
    ranges: BTreeMap<String, LimitRange>,
}

/// The API server's admission, as it will be once some manifests are applied.
#[derive(Default)]
pub(crate) struct Gate {
    by_namespace: BTreeMap<String, Rules>,
    /// Whether the claims of each class may grow. `None` if the class's copy does not tell.
    expands: HashMap<String, Option<bool>>,
}

impl Gate {
    /// The rules among `manifests` replace the cluster's of the same name. `namespace` serves those that name none.
    pub fn new(cluster: &Dump, manifests: &[Object], namespace: &str) -> (Self, Vec<Unreadable>) {
        let (mut gate, mut unreadable) = (Self::default(), Vec::new());
        let mut members: Option<HashMap<String, Vec<&Object>>> = None;
        let stored = cluster.objects.iter().map(|object| (object, "default", true));
        for (object, namespace, is_stored) in stored.chain(manifests.iter().map(|it| (it, namespace, false)))
        {
            let Some(kind) = [&QUOTAS, &LIMIT_RANGES, &STORAGE_CLASSES].into_iter().find(|it| object.is(it))
            else {
                continue;
            };
            let (json, identity) = (object.json.get(), Identity::read(object.json.get()).unwrap_or_default());
            let namespace = if identity.namespace.is_empty() { namespace } else { &identity.namespace };
            let name = identity.name.0.clone();
            let added = if object.is(&QUOTAS) {
                let members = members.get_or_insert_with(|| pods_and_claims_by_namespace(cluster));
                let members = members.get(namespace).map_or(&[][..], Vec::as_slice);
                Quota::read(json, members).map(|quota| _ = gate.rules(namespace).quotas.insert(name, quota))
            } else if object.is(&LIMIT_RANGES) {
                parse(json).map(|range| _ = gate.rules(namespace).ranges.insert(name, range))
            } else {
                parse(json).map(|class| gate.add_class(name, &class, is_stored))
            };
            if let Err(why) = added {
                unreadable.push(Unreadable {
                    kind: kind.plural,
                    name: identity.to_string(),
                    why: why.to_string(),
                });
            }
        }
        (gate, unreadable)
    }

    fn rules(&mut self, namespace: &str) -> &mut Rules {
        self.by_namespace.entry(namespace.into()).or_default()
    }

    fn add_class(&mut self, name: String, class: &ClassObject, is_stored: bool) {
        // The API server gives every class a reclaim policy, so a copy without one has been cut down.
        let is_whole = !is_stored || !class.reclaim_policy.is_empty();
        self.expands.insert(name, class.expands.or(is_whole.then_some(false)));
    }

    /// Whether it is known if the claims of this class may grow.
    pub fn knows_expansion(&self, class: &str) -> bool {
        self.expands.get(class) != Some(&None)
    }

    /// Writes into a new pod the requests and limits that its containers will be given.
    pub fn complete_pod(&self, namespace: &str, pod: &mut Value) -> Result<(), JsonError> {
        let Some(rules) = self.by_namespace.get(namespace).filter(|rules| !rules.ranges.is_empty()) else {
            return Ok(());
        };
        let mut defaults = Resources::default();
        rules.ranges.values().for_each(|range| range.add_defaults(&mut defaults));
        let as_json = |amounts: &Amounts| -> Value {
            amounts.iter().map(|(resource, amount)| (resource, quantity_of(resource, amount))).collect()
        };
        for list in ["/spec/containers", "/spec/initContainers"] {
            let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter_map(Value::as_object_mut) {
                let own = container.entry("resources").or_insert(Value::Null);
                let stated: Option<Resources> = parse(&own.to_string())?;
                let Resources { requests, limits } = stated.unwrap_or_default().completed(&defaults);
                *own = json!({"requests": as_json(&requests), "limits": as_json(&limits)});
            }
        }
        Ok(())
    }

    /// Creates a pod that [`Gate::complete_pod`] has seen.
    pub fn create_pod(&mut self, namespace: &str, json: &str) -> Result<(), Forbidden> {
        self.rules(namespace).charge(&Charge::of_pod(json)?)
    }

    /// Gives back what a pod of the cluster is charged.
    pub fn delete_pod(&mut self, namespace: &str, json: &str) -> Result<(), JsonError> {
        let charge = Charge::of_pod(json)?;
        for quota in self.rules(namespace).quotas.values_mut() {
            for (_, limit, amount) in quota.limits_on(&charge) {
                limit.planned = limit.planned.saturating_sub(amount);
            }
        }
        Ok(())
    }

    /// `class` is the one that the claim will be given.
    pub fn create_claim(
        &mut self,
        namespace: &str,
        json: &str,
        class: Option<&str>,
    ) -> Result<(), Forbidden> {
        let rules = self.rules(namespace);
        rules.check_claim_size(ClaimSizes::of(json)?.request)?;
        rules.charge(&Charge::of_claim(json, class)?)
    }

    /// Changes the request of a claim of the cluster to `size`.
    pub fn resize_claim(
        &mut self,
        namespace: &str,
        json: &str,
        is_bound: bool,
        size: i64,
    ) -> Result<(), Forbidden> {
        let (present, class) = (ClaimSizes::of(json)?, class_of(json)?);
        if !is_bound {
            return Err(Forbidden::Unbound);
        }
        // A growth that has not happened can be taken back in part.
        if size < present.request && (size <= present.capacity || present.capacity == 0) {
            return Err(Forbidden::Shrinks(if present.capacity == 0 {
                present.request
            } else {
                present.capacity
            }));
        }
        if size > present.request {
            let class = class.as_ref().ok_or(Forbidden::NoClass)?;
            if self.expands.get(class).is_none_or(|&expands| expands == Some(false)) {
                return Err(Forbidden::NoExpansion(class.clone()));
            }
        }
        let rules = self.rules(namespace);
        rules.check_claim_size(size)?;
        let more = size.saturating_sub(present.request.max(present.allocated)).max(0);
        rules.charge(&Charge::of_growth(json, class.as_deref(), more)?)
    }

    /// The limits that the writes so far have moved or run into.
    pub fn uses(&self) -> Vec<QuotaUse> {
        let mut uses = Vec::new();
        for (namespace, rules) in &self.by_namespace {
            for (name, quota) in &rules.quotas {
                for (resource, limit) in
                    quota.limits.iter().filter(|(_, it)| it.planned != 0 || it.has_refused)
                {
                    uses.push(QuotaUse {
                        quota: format!("{namespace}/{name}"),
                        resource: resource.clone(),
                        hard: quantity_of(resource, limit.hard),
                        used: quantity_of(resource, limit.used),
                        planned: quantity_of(resource, limit.planned),
                        exceeded: limit.has_refused,
                    });
                }
            }
        }
        uses
    }
}

impl Rules {
    fn check_claim_size(&self, size: i64) -> Result<(), Forbidden> {
        for (name, range) in &self.ranges {
            if let Some(bound) = range.broken_bound(size) {
                return Err(Forbidden::OutOfRange { range: name.clone(), bound });
            }
        }
        Ok(())
    }

    /// Charges every quota, or none.
    fn charge(&mut self, charge: &Charge) -> Result<(), Forbidden> {
        for (name, quota) in self.quotas.iter().filter(|(_, quota)| quota.counts(charge)) {
            if let Some(resource) = charge.unstated.iter().find(|it| quota.limits.contains_key(*it)) {
                return Err(Forbidden::Unstated { quota: name.clone(), resource: resource.clone() });
            }
        }
        for (name, quota) in &mut self.quotas {
            for (resource, limit, amount) in quota.limits_on(charge) {
                let total = limit.used.saturating_add(limit.planned).saturating_add(amount);
                if total > limit.hard {
                    limit.has_refused = true;
                    let (quota, resource) = (name.clone(), resource.to_owned());
                    return Err(Forbidden::Exceeded { quota, resource, hard: limit.hard, total });
                }
            }
        }
        for quota in self.quotas.values_mut() {
            for (_, limit, amount) in quota.limits_on(charge) {
                limit.planned = limit.planned.saturating_add(amount);
            }
        }
        Ok(())
    }
}

fn pods_and_claims_by_namespace(cluster: &Dump) -> HashMap<String, Vec<&Object>> {
    let mut members: HashMap<String, Vec<&Object>> = HashMap::new();
    for object in cluster.objects.iter().filter(|object| object.is(&PODS) || object.is(&CLAIMS)) {
        if let Ok(identity) = Identity::read(object.json.get()) {
            let namespace = or_default_namespace(&identity.namespace);
            members.entry(namespace.into()).or_default().push(object);
        }
    }
    members
}
