//! The terms of the space formula as a reader sees them, for one pool or summed over many.

use headroom_ledger::view::{PoolFigures, PoolView};
use serde::Serialize;

use super::page::{Column, Text, WARY};

/// In bytes, under the names that they have in [`PoolFigures`].
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub total: i64,
    pub volumes: i64,
    /// With `thin_pools` and `doubt`.
    pub unaccounted: i64,
    pub reported_free: i64,
    pub spare: i64,
    pub held: i64,
    pub available: i64,
    pub doubt: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt_ends_in_seconds: Option<u64>,
    pub thin_pools: i64,
}

impl Terms {
    pub fn of(pool: &PoolFigures) -> Self {
        Self::of_view(pool, Some(pool))
    }

    /// The pool as one question sees it, with the parts that its `named` figures have.
    pub fn of_view(pool: &PoolView, named: Option<&PoolFigures>) -> Self {
        let PoolView { total, volumes, unaccounted, reported_free, spare, held, available, .. } = *pool;
        Self {
            total,
            volumes,
            unaccounted,
            reported_free,
            spare,
            held,
            available,
            doubt: named.map_or(0, |it| it.doubt),
            doubt_ends_in_seconds: named.and_then(|it| it.doubt_ends_in_seconds),
            thin_pools: named.map_or(0, |it| it.thin_pools),
        }
    }

    /// A column for each term. Those that play no part in any of these rows are left to `-o wide`.
    pub fn columns(rows: &[Self]) -> Vec<Column> {
        let column =
            |heading, term: fn(&Self) -> i64| Column::of_figures(heading, rows, |row| Text::size(term(row)));
        let optional = |heading, term: fn(&Self) -> i64| {
            column(heading, term).wide_unless(rows.iter().any(|row| term(row) != 0))
        };
        let doubt_ends = |row: &Self| {
            row.doubt_ends_in_seconds
                .map(|seconds| Text::new(WARY, format!("{seconds}s")))
                .unwrap_or_default()
        };
        vec![
            column("TOTAL", |row| row.total),
            column("VOLUMES", |row| row.volumes),
            optional("THIN POOLS", |row| row.thin_pools),
            column("UNACCOUNTED", Self::unexplained),
            optional("DOUBT", |row| row.doubt),
            Column::of_figures("ENDS IN", rows, doubt_ends),
            column("REPORTED FREE", |row| row.reported_free).wide_unless(rows.iter().any(Self::is_capped)),
            optional("SPARE", |row| row.spare),
            column("HELD", |row| row.held),
            column("AVAILABLE", |row| row.available),
        ]
    }

    /// What is unaccounted, and has no column of its own.
    fn unexplained(&self) -> i64 {
        self.unaccounted.saturating_sub(self.thin_pools).saturating_sub(self.doubt)
    }

    /// Whether the last report shows less than the other terms would leave.
    fn is_capped(&self) -> bool {
        self.reported_free < self.total.saturating_sub(self.volumes).saturating_sub(self.unaccounted)
    }
}

impl std::iter::Sum for Terms {
    fn sum<I: Iterator<Item = Self>>(rows: I) -> Self {
        rows.fold(Self::default(), |sum, row| Self {
            total: sum.total.saturating_add(row.total),
            volumes: sum.volumes.saturating_add(row.volumes),
            unaccounted: sum.unaccounted.saturating_add(row.unaccounted),
            reported_free: sum.reported_free.saturating_add(row.reported_free),
            spare: sum.spare.saturating_add(row.spare),
            held: sum.held.saturating_add(row.held),
            available: sum.available.saturating_add(row.available),
            doubt: sum.doubt.saturating_add(row.doubt),
            doubt_ends_in_seconds: sum.doubt_ends_in_seconds.max(row.doubt_ends_in_seconds),
            thin_pools: sum.thin_pools.saturating_add(row.thin_pools),
        })
    }
}
