//! The bodies of the reservation API.

use std::sync::Arc;
use std::time::Duration;

use headroom_cluster::escape;
use headroom_cluster::go_syntax::parse_duration;
use headroom_cluster::{lenient, pool_name};
use headroom_ledger::Grant;
use serde::Serialize;

use super::bounded::AtMost;
use super::error::DecodeError;
use super::scan::Scanner;
use crate::limits;

/// In the order in which they are checked, and in the words of the Deckhouse extender.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReservationError {
    #[error("bad request: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("reservationID is required")]
    NoId,
    #[error("reservationID is too long: the limit is {} bytes", limits::ID_LENGTH)]
    IdTooLong,
    #[error("lvgs list is empty")]
    NoGroups,
    #[error("lvg name is required")]
    NoGroupName,
    #[error("invalid size")]
    InvalidSize,
    #[error("invalid reservationTTL")]
    InvalidTtl,
    #[error("invalid reservationTTL: the limit is {}h", limits::TTL.as_secs() / 3600)]
    TtlTooLong,
}

lenient! {
    struct Group { name = "name": String, thin_pool = "thinPoolName": String }
}

impl Group {
    /// A group's name has no slash or colon, so one that has must not pass for a thin pool or another driver's.
    fn pool(&self) -> String {
        let thin_pool = Some(self.thin_pool.as_str()).filter(|name| !name.is_empty());
        if self.name.contains(['/', ':']) { String::new() } else { pool_name(&self.name, thin_pool) }
    }
}

/// The keys of both requests.
#[derive(Default)]
struct Fields {
    id: String,
    ttl: String,
    size: i64,
    groups: Vec<Group>,
    group: Group,
}

impl Fields {
    fn parse(body: &[u8], wanted: &[&str]) -> Result<Self, ReservationError> {
        let mut fields = Self::default();
        Scanner::new(body).members(|scanner, key| {
            match key {
                _ if !wanted.contains(&key) => return Ok(false),
                "reservationid" => fields.id = scanner.value::<Option<_>>()?.unwrap_or_default(),
                "reservationttl" => fields.ttl = scanner.value::<Option<_>>()?.unwrap_or_default(),
                "size" => fields.size = scanner.value::<Option<_>>()?.unwrap_or_default(),
                "lvgs" => {
                    let groups = scanner.value::<AtMost<Option<Group>, { limits::POOLS }>>()?.0;
                    fields.groups = groups.into_iter().map(Option::unwrap_or_default).collect();
                }
                _ => fields.group = scanner.value::<Option<_>>()?.unwrap_or_default(),
            }
            Ok(true)
        })?;
        match fields.id.len() {
            0 => Err(ReservationError::NoId),
            1..=limits::ID_LENGTH => Ok(fields),
            _ => Err(ReservationError::IdTooLong),
        }
    }

    fn ttl(&self) -> Result<Duration, ReservationError> {
        match parse_duration(&self.ttl) {
            Some(ttl) if ttl <= limits::TTL => Ok(ttl),
            Some(_) => Err(ReservationError::TtlTooLong),
            None => Err(ReservationError::InvalidTtl),
        }
    }
}

/// A filter-and-score request.
#[derive(Debug)]
pub(crate) struct ScoreRequest {
    pub id: Arc<str>,
    pub ttl: Duration,
    pub size: i64,
    pub pools: Arc<[String]>,
    groups: Vec<Group>,
}

impl ScoreRequest {
    pub fn parse(body: &[u8]) -> Result<Self, ReservationError> {
        let fields = Fields::parse(body, &["reservationid", "reservationttl", "size", "lvgs"])?;
        if fields.groups.is_empty() {
            return Err(ReservationError::NoGroups);
        }
        if fields.size <= 0 {
            return Err(ReservationError::InvalidSize);
        }
        let (ttl, pools) = (fields.ttl()?, fields.groups.iter().map(Group::pool).collect());
        Ok(Self { id: fields.id.into(), ttl, size: fields.size, pools, groups: fields.groups })
    }

    pub fn reply(&self, grants: &[Grant]) -> Vec<u8> {
        #[derive(Serialize)]
        struct Scored<'a> {
            name: &'a str,
            #[serde(rename = "thinPoolName", skip_serializing_if = "str::is_empty")]
            thin_pool: &'a str,
            score: u8,
        }
        #[derive(Serialize)]
        struct Reply<'a> {
            lvgs: Vec<Scored<'a>>,
        }
        let scored = |&Grant { index, score }| {
            let group: &Group = &self.groups[index];
            Scored { name: &group.name, thin_pool: &group.thin_pool, score }
        };
        let json =
            serde_json::to_string(&Reply { lvgs: grants.iter().map(scored).collect() }).unwrap_or_default();
        let mut out = escape::json(&json).into_owned().into_bytes();
        // The Deckhouse extender ends only this answer with a newline.
        out.extend(grants.is_empty().then_some(b'\n'));
        out
    }
}

/// A narrow-reservation request.
#[derive(Debug)]
pub(crate) struct NarrowRequest {
    pub id: Arc<str>,
    pub ttl: Duration,
    pub pool: Arc<str>,
}

impl NarrowRequest {
    pub fn parse(body: &[u8]) -> Result<Self, ReservationError> {
        let fields = Fields::parse(body, &["reservationid", "reservationttl", "lvg"])?;
        if fields.group.name.is_empty() {
            return Err(ReservationError::NoGroupName);
        }
        Ok(Self { ttl: fields.ttl()?, pool: fields.group.pool().into(), id: fields.id.into() })
    }
}
