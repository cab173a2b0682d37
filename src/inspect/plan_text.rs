//! A plan as text: the whole answer, then the tables behind it.

use headroom_cluster::inquiry::{
    Growth, GrowthInPool, Loss, Placement, PoolUse, QuotaUse, RoundedSize, WholePlan, WholeWorkload,
};
use headroom_cluster::names::short_name;

use super::explain;
use super::page::{BAD, BOLD, Column, DIM, GOOD, PLAIN, Page, Text, WARY, some_of};

/// The headline names so many of the things that were skipped.
const NAMES_SHOWN: usize = 3;

pub fn draw(page: &mut Page, plan: &WholePlan) {
    let loses_data = plan.losses.iter().flatten().any(|loss| loss.copies_left == 0);
    let style = if !plan.schedulable.unwrap_or(plan.fits) {
        BAD
    } else if plan.passes_strictly() && !loses_data {
        GOOD
    } else {
        WARY
    };
    page.line(Text::new(style.bold(), &plan.verdict));
    if plan.skipped.len() > NAMES_SHOWN {
        heading(page, "Skipped");
        let kind = Column::of_text("KIND", &plan.skipped, |it| Text::plain(&it.kind));
        page.table("  ", [kind, Column::of_text("NAME", &plan.skipped, |it| Text::plain(&it.name))]);
    }
    draw_losses(page, plan.losses.as_deref().unwrap_or_default());
    draw_growths(page, &plan.growths);
    // The pods that lose their data need not be neighbours, so "db-2 to db-5" would mislead.
    let lists_each_pod = page.is_wide() || plan.losses.is_some();
    plan.workloads.iter().for_each(|workload| draw_workload(page, workload, lists_each_pod));
    if !plan.claims.is_empty() {
        heading(page, "Claims with no pod");
        draw_placements(page, "CLAIM", &plan.claims.chunks(1).collect::<Vec<_>>(), |name| name);
    }
    draw_pools(page, &plan.schedulable_pools);
    draw_quotas(page, &plan.quotas);
    for refusal in plan.workloads.iter().filter_map(|workload| workload.refusal.as_ref()) {
        page.gap();
        page.line(Text::new(BAD.bold(), &refusal.summary));
        explain::draw_reasons(page, refusal);
    }
    if !plan.unjudged.is_empty() {
        page.gap();
    }
    plan.unjudged.iter().for_each(|what| page.line(Text::new(WARY, "Not judged: ").and(PLAIN, what)));
    page.notes(&plan.notes);
}

fn heading(page: &mut Page, text: &str) {
    page.gap();
    page.line(Text::new(BOLD, text));
}

fn needed(bytes: i64) -> Text {
    if bytes == 0 { Text::size(0) } else { Text::plain(RoundedSize::Up(bytes).to_string()) }
}

fn draw_losses(page: &mut Page, losses: &[Loss]) {
    if losses.is_empty() {
        return;
    }
    heading(page, "Volumes on the lost nodes");
    let pods = |loss: &Loss| match loss.pods.len() {
        0 => Text::new(DIM, "-"),
        count => Text::plain(some_of(loss.pods.iter().take(NAMES_SHOWN).map(|pod| short_name(pod)), count)),
    };
    let data = |loss: &Loss| match loss.copies_left {
        0 => Text::new(BAD, "lost"),
        1 => Text::new(WARY, "1 copy left"),
        count => Text::new(WARY, format!("{count} copies left")),
    };
    page.table(
        "  ",
        [
            Column::of_text("CLAIM", losses, |loss| Text::plain(&loss.claim)),
            Column::of_figures("SIZE", losses, |loss| Text::size(loss.size)),
            Column::of_text("NODE", losses, |loss| Text::plain(loss.nodes.join(", "))),
            Column::of_text("POD", losses, pods),
            Column::of_text("DATA", losses, data),
        ],
    );
}

/// A growth in one of its pools, or one that has none.
struct GrowthRow<'a> {
    growth: &'a Growth,
    pool: Option<&'a GrowthInPool>,
}

fn draw_growths(page: &mut Page, growths: &[Growth]) {
    if growths.is_empty() {
        return;
    }
    heading(page, "Claims that change their size");
    let mut rows = Vec::new();
    for growth in growths {
        rows.extend(growth.pools.iter().map(|pool| GrowthRow { growth, pool: Some(pool) }));
        rows.extend(growth.pools.is_empty().then_some(GrowthRow { growth, pool: None }));
    }
    let of_pool =
        |cell: fn(&GrowthInPool) -> Text| move |row: &GrowthRow<'_>| row.pool.map(cell).unwrap_or_default();
    let short_by = |pool: &GrowthInPool| match pool.short_by {
        0 => Text::default(),
        bytes => Text::new(BAD, RoundedSize::Up(bytes).to_string()),
    };
    let remark = |row: &GrowthRow<'_>| match &row.growth.forbidden {
        Some(why) => Text::new(BAD, why),
        None if row.pool.is_some_and(|pool| !pool.ready) => Text::new(BAD, "the pool is not ready"),
        None => Text::default(),
    };
    page.table(
        "  ",
        [
            Column::of_text("CLAIM", &rows, |row| Text::plain(&row.growth.claim)),
            Column::of_figures("FROM", &rows, |row| needed(row.growth.from)),
            Column::of_figures("TO", &rows, |row| needed(row.growth.to)),
            Column::of_text("NODE", &rows, of_pool(|pool| Text::plain(&pool.node))),
            Column::of_text("POOL", &rows, of_pool(|pool| Text::plain(&pool.pool))),
            Column::of_figures("NEW SPACE", &rows, of_pool(|pool| needed(pool.needed))),
            Column::of_figures("SHORT BY", &rows, of_pool(short_by)),
            Column::of_text("REMARK", &rows, remark),
        ],
    );
}

fn draw_workload(page: &mut Page, workload: &WholeWorkload, lists_each_pod: bool) {
    page.gap();
    let (room, all) = (workload.fit_count, workload.pods.len());
    let count = match workload.schedulable_count.filter(|&count| count != room) {
        None => format!(": room for {room} of {all}"),
        Some(count) => format!(": {count} of {all} can be scheduled"),
    };
    page.line(Text::new(BOLD, format!("{} {}", workload.kind, workload.name)).and(PLAIN, count));
    // Pods that take no space on a node would fill the screen with one and the same line.
    let is_unplaced = |pod: &Placement| !lists_each_pod && (!pod.succeeds() || pod.storage.node.is_none());
    let alike = |a: &Placement, b: &Placement| {
        let line = |pod: &Placement| (pod.succeeds(), pod.storage.fits, pod.storage.needed);
        is_unplaced(a) && is_unplaced(b) && line(a) == line(b) && a.cause == b.cause
    };
    draw_placements(page, "POD", &workload.pods.chunk_by(alike).collect::<Vec<_>>(), short_name);
}

/// A line for each run of placements.
fn draw_placements(page: &mut Page, noun: &'static str, runs: &[&[Placement]], shorten: fn(&str) -> &str) {
    let name = |run: &&[Placement]| match run {
        [first, .., last] => {
            Text::plain(format!("{} to {}", shorten(&first.storage.name), shorten(&last.storage.name)))
        }
        _ => Text::plain(shorten(&run[0].storage.name)),
    };
    page.table(
        "  ",
        [
            Column::of_text(noun, runs, name),
            Column::of_figures("NEW SPACE", runs, |run| needed(run[0].storage.needed)),
            Column::of_text("NODE", runs, |run| outcome(run)),
        ],
    );
}

fn outcome(run: &[Placement]) -> Text {
    let first = &run[0];
    if !first.succeeds() {
        let words = Text::new(BAD, if first.storage.fits { "refused" } else { "does not fit" });
        return words.and(PLAIN, first.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default());
    }
    if let Some(node) = &first.storage.node {
        return Text::new(GOOD, node);
    }
    let mut nodes: Vec<&str> = run.iter().filter_map(|pod| pod.schedulable_node.as_deref()).collect();
    nodes.sort_unstable();
    nodes.dedup();
    match nodes.len() {
        0 => Text::new(DIM, "any (no managed claim)"),
        count => Text::new(GOOD, some_of(nodes.into_iter().take(NAMES_SHOWN), count))
            .and(DIM, " (no managed claim)"),
    }
}

fn draw_pools(page: &mut Page, pools: &[PoolUse]) {
    page.gap();
    page.table(
        "  ",
        [
            Column::of_text("POOL", pools, |it| Text::plain(&it.pool.name)),
            Column::of_figures("AVAILABLE", pools, |it| Text::size(it.pool.available)),
            Column::of_figures("PLANNED", pools, |it| needed(it.planned)),
            Column::of_figures("LEFT", pools, |it| Text::size(it.pool.available.saturating_sub(it.planned))),
        ],
    );
}

fn draw_quotas(page: &mut Page, quotas: &[QuotaUse]) {
    page.gap();
    let remark = |it: &QuotaUse| Text::new(BAD, if it.exceeded { "refuses the rest" } else { "" });
    page.table(
        "  ",
        [
            Column::of_text("QUOTA", quotas, |it| Text::plain(&it.quota)),
            Column::of_text("RESOURCE", quotas, |it| Text::plain(&it.resource)),
            Column::of_figures("USED", quotas, |it| Text::plain(&it.used)),
            Column::of_figures("PLANNED", quotas, |it| Text::plain(&it.planned)),
            Column::of_figures("LIMIT", quotas, |it| Text::plain(&it.hard)),
            Column::of_text("REMARK", quotas, remark),
        ],
    );
}
