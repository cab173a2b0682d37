//! The verdicts on a pod's storage, as tables.

use std::collections::HashSet;

use headroom_cluster::inquiry::{FiguresByPool, Group, NodeReport, RoundedSize, counted};
use headroom_ledger::view::{ClaimView, Need};

use crate::inspect::page::{BAD, BOLD, Column, DIM, GOOD, PLAIN, Page, Text, WARY, some_of};
use crate::inspect::pools;
use crate::inspect::terms::Terms;

const HOLDERS_SHOWN: usize = 3;

pub fn draw_claims(page: &mut Page, claims: &[ClaimView]) {
    page.gap();
    page.table(
        "  ",
        [
            Column::of_text("CLAIM", claims, |claim| Text::plain(&claim.name)),
            Column::of_text("CLASS", claims, |claim| Text::plain(claim.class.as_deref().unwrap_or("-"))),
            Column::of_text("DRIVER", claims, |claim| Text::plain(&claim.driver)),
            Column::of_text("STATE", claims, |claim| {
                Text::plain(if claim.bound { "bound" } else { "unbound" })
            }),
            Column::of_figures("NEEDS", claims, |claim| {
                Text::plain(RoundedSize::Up(claim.needed).to_string())
            }),
        ],
    );
}

struct Row<'a> {
    node: &'a NodeReport,
    need: &'a Need,
    is_first_of_node: bool,
}

pub fn draw_group(page: &mut Page, group: &Group, named: &FiguresByPool) {
    page.gap();
    let count = counted(group.count, "node");
    page.line(match group.cause.zip(group.message.as_ref()) {
        None => Text::new(GOOD.bold(), "fits").and(BOLD, format!(", {count}")),
        Some((cause, message)) => {
            Text::new(BAD.bold(), cause.code()).and(BOLD, format!(", {count}: ")).and(PLAIN, message)
        }
    });
    let (with_figures, mut bare): (Vec<_>, Vec<_>) =
        group.nodes.iter().partition(|node| !node.needs.is_empty());
    let rows = with_figures.iter().flat_map(|&node| {
        node.needs.iter().enumerate().map(move |(index, need)| Row {
            node,
            need,
            is_first_of_node: index == 0,
        })
    });
    let mut rest = group.count.saturating_sub(with_figures.len());
    // Where others need space, a node that has the data already is the better one.
    if group.cause.is_none() && !with_figures.is_empty() && !bare.is_empty() {
        let names = some_of(bare.iter().map(|it| &*it.node), bare.len());
        page.line(Text::plain(format!("  With no new space: {names}")));
        rest = rest.saturating_sub(bare.len());
        bare.clear();
    }
    draw_figures(page, &rows.collect::<Vec<_>>(), named);
    let hint = if group.count > group.nodes.len() { " (`explain --all` lists them)" } else { "" };
    if !bare.is_empty() {
        page.line(
            Text::plain(format!("  {}", some_of(bare.iter().map(|it| &*it.node), rest))).and(DIM, hint),
        );
    } else if rest > 0 {
        page.line(Text::plain(format!("  and {rest} more")).and(DIM, hint));
    }
}

fn draw_figures(page: &mut Page, rows: &[Row<'_>], named: &FiguresByPool) {
    let once = |row: &Row<'_>, text: String| Text::plain(if row.is_first_of_node { &text } else { "" });
    let names = [
        Column::of_text("NODE", rows, |row| once(row, row.node.node.to_string())),
        Column::of_text("POOL", rows, |row| Text::plain(&row.need.pool.name)),
    ];
    let short_by = |row: &Row<'_>| match row.need.short_by {
        0 => Text::default(),
        bytes => Text::new(BAD, RoundedSize::Up(bytes).to_string()),
    };
    let verdict = [
        Column::of_figures("NEEDED", rows, |row| Text::plain(RoundedSize::Up(row.need.needed).to_string())),
        Column::of_figures("MAX VOLUME", rows, |row| {
            let maximum = row.need.pool.maximum_volume_size;
            maximum.map(|size| Text::plain(RoundedSize::Down(size).to_string())).unwrap_or_default()
        }),
        Column::of_figures("SHORT BY", rows, short_by),
        Column::of_figures("SCORE", rows, |row| {
            once(row, row.node.score.map(|it| it.to_string()).unwrap_or_default())
        }),
        Column::of_figures("WRITTEN", rows, |row| pools::written(&row.need.pool)),
    ];
    let pools = rows.iter().map(|row| &row.need.pool);
    let terms: Vec<Terms> = pools.map(|pool| Terms::of_view(pool, named.get(&pool.name))).collect();
    page.table("  ", names.into_iter().chain(Terms::columns(&terms)).chain(verdict));

    let mut drawn = HashSet::new();
    for Need { pool, held_by, .. } in rows.iter().map(|row| row.need) {
        if held_by.is_empty() || !drawn.insert(&pool.name) {
            continue;
        }
        let shown = &held_by[..held_by.len().min(HOLDERS_SHOWN)];
        let mut holders: Vec<String> = shown
            .iter()
            .map(|it| format!("{} {} ({})", it.id, RoundedSize::Down(it.size), it.state.name()))
            .collect();
        let rest = shown.iter().fold(pool.held, |rest, holder| rest.saturating_sub(holder.size));
        holders.extend((rest > 0).then(|| format!("others {}", RoundedSize::Down(rest))));
        page.line(Text::new(WARY, format!("  held in {}: ", pool.name)).and(PLAIN, holders.join(", ")));
    }
}
