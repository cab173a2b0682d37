//! One ResourceQuota: its scopes, its limits, and how much of each is used.

use std::collections::BTreeMap;

use super::amounts::Amounts;
use super::charge::{Charge, Scope, class_of};
use crate::builtin::pod::PODS;
use crate::dump::Object;
use crate::error::ObjectError;
use crate::kind::{CORE, Context, Facts, Kind, Necessity, Resource};
use crate::lenient::{JsonError, parse};
use crate::shape::object_fields;

pub(crate) static QUOTAS: Kind = Kind {
    namespaced: true,
    necessity: Necessity::Optional,
    ..Kind::of::<QuotaObject>(CORE, "ResourceQuota", "resourcequotas")
};

object_fields! {
    struct QuotaObject { spec = "spec": QuotaSpec, status = "status": QuotaStatus }
    struct QuotaSpec { hard = "hard": Amounts, scopes = "scopes": Vec<String>, selector = "scopeSelector": ScopeSelector }
    struct ScopeSelector { scopes = "matchExpressions": Vec<Scope> }
    struct QuotaStatus { used = "used": Amounts }
}

/// It tells the ledger nothing.
impl Resource for QuotaObject {
    fn facts(self, _: &Context<'_>) -> Result<Facts, ObjectError> {
        Ok(Facts::new())
    }

    fn removal(_: &Context<'_>) -> Facts {
        Facts::new()
    }
}

pub(super) struct Quota {
    scopes: Vec<Scope>,
    pub limits: BTreeMap<String, Limit>,
}

pub(super) struct Limit {
    pub hard: i64,
    pub used: i64,
    pub planned: i64,
    pub has_refused: bool,
}

impl Quota {
    /// What its status does not give is counted from the `members` of its namespace, as its controller will.
    pub fn read(json: &str, members: &[&Object]) -> Result<Self, JsonError> {
        let QuotaObject { spec, status } = parse(json)?;
        let named = spec.scopes.into_iter().map(|name| Scope { name, ..Scope::default() });
        let mut quota = Self { scopes: named.chain(spec.selector.scopes).collect(), limits: BTreeMap::new() };
        let mut used = status.used;
        if spec.hard.iter().any(|(resource, _)| used.get(resource).is_none()) {
            used.fill_from(&quota.count(members)?);
        }
        for (resource, hard) in spec.hard.iter() {
            let used = used.get(resource).unwrap_or(0);
            quota.limits.insert(resource.into(), Limit { hard, used, planned: 0, has_refused: false });
        }
        Ok(quota)
    }

    fn count(&self, members: &[&Object]) -> Result<Amounts, JsonError> {
        let mut used = Amounts::default();
        for member in members {
            let json = member.json.get();
            let charge = match member.is(&PODS) {
                true => Charge::of_pod(json)?,
                false => Charge::of_claim(json, class_of(json)?.as_deref())?,
            };
            if self.counts(&charge) {
                used.add(&charge.amounts);
            }
        }
        Ok(used)
    }

    pub fn counts(&self, charge: &Charge) -> bool {
        self.scopes.iter().all(|scope| charge.is_in(scope))
    }

    /// Each limit that the charge adds to, with the amount. One that is overdrawn already stops nothing else.
    pub fn limits_on<'a>(
        &'a mut self,
        charge: &'a Charge,
    ) -> impl Iterator<Item = (&'a str, &'a mut Limit, i64)> {
        let counts = self.counts(charge);
        self.limits.iter_mut().filter_map(move |(resource, limit)| {
            let amount = charge.amounts.get(resource).filter(|&amount| counts && amount > 0)?;
            Some((resource.as_str(), limit, amount))
        })
    }
}
