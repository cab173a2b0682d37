//! The terms of the space formula as a reader sees them, for one pool or summed over many.

use headroom_ledger::view::PoolView;
use serde::Serialize;

use super::page::{Column, Text};

/// In bytes, under the names that they have in a [`PoolView`].
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub total: i64,
    pub volumes: i64,
    pub unaccounted: i64,
    pub reported_free: i64,
    pub spare: i64,
    pub held: i64,
    pub available: i64,
}

impl Terms {
    pub fn of(pool: &PoolView) -> Self {
        let PoolView { total, volumes, unaccounted, reported_free, spare, held, available, .. } = *pool;
        Self { total, volumes, unaccounted, reported_free, spare, held, available }
    }

    /// A column for each term. Those that play no part in any of these rows are left to `-o wide`.
    pub fn columns(rows: &[Self]) -> Vec<Column> {
        let column =
            |heading, term: fn(&Self) -> i64| Column::of_figures(heading, rows, |row| Text::size(term(row)));
        let optional = |heading, term: fn(&Self) -> i64| {
            column(heading, term).wide_unless(rows.iter().any(|row| term(row) != 0))
        };
        vec![
            column("TOTAL", |row| row.total),
            column("VOLUMES", |row| row.volumes),
            column("UNACCOUNTED", |row| row.unaccounted),
            column("REPORTED FREE", |row| row.reported_free).wide_unless(rows.iter().any(Self::is_capped)),
            optional("SPARE", |row| row.spare),
            column("HELD", |row| row.held),
            column("AVAILABLE", |row| row.available),
        ]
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
        })
    }
}
