//! A diagnosis as text, with the whole answer first.

use anstyle::Style;
use headroom_cluster::inquiry::{Diagnosis, PodReport, RefusedNode, RefusedNodes, RoundedSize, counted};

use super::storage::{draw_claims, draw_group};
use crate::inspect::page::{BAD, BOLD, Column, DIM, GOOD, PLAIN, Page, Text, WARY, some_of};

fn style_of(diagnosis: &Diagnosis) -> Style {
    match diagnosis.schedulable {
        Some(true) if diagnosis.causes.is_empty() => GOOD,
        Some(false) => BAD,
        None if !diagnosis.storage.fits => BAD,
        _ => WARY,
    }
}

pub fn draw_diagnosis(page: &mut Page, diagnosis: &Diagnosis) {
    let Diagnosis { verdict, storage, causes, .. } = diagnosis;
    page.line(Text::new(style_of(diagnosis).bold(), verdict));
    for cause in causes {
        let label = if cause.code == Diagnosis::STUCK_RESIZE { "Note: " } else { "Cause: " };
        page.line(Text::new(if cause.blocks { BAD } else { WARY }, label).and(PLAIN, &cause.message));
    }
    if let Some(message) = &diagnosis.scheduler_message {
        page.line(Text::new(DIM, format!("The scheduler says: {message}")));
    }
    // With no managed claim, every node passes, which would read as a yes.
    if *verdict != storage.summary && (!storage.claims.is_empty() || causes.iter().all(|cause| !cause.blocks))
    {
        page.gap();
        page.line(Text::plain(&storage.summary).and(DIM, " That is storage alone."));
    }
    draw_findings(page, diagnosis);

    page.gap();
    for sentence in &diagnosis.unjudged {
        page.line(Text::new(WARY, "Not judged: ").and(PLAIN, sentence));
    }
    if diagnosis.schedulable == Some(true) && diagnosis.placed_on.is_none() {
        page.line(Text::new(
            DIM,
            "Other extenders, and plugins beyond the scheduler's defaults, are not judged.",
        ));
    }
    page.notes(storage.notes.iter().filter(|note| causes.iter().all(|cause| cause.message != **note)));
}

/// Why a plan has no room for a pod.
pub fn draw_reasons(page: &mut Page, report: &PodReport) {
    // The report's nearest miss may be a node that the pod cannot use. Its remedies name one that it can.
    draw_findings(page, &Diagnosis { nearest_usable: None, ..report.clone().into() });
}

fn draw_findings(page: &mut Page, diagnosis: &Diagnosis) {
    let claims = &diagnosis.storage.claims;
    draw_claims(page, claims);
    let is_blocked = diagnosis.causes.iter().any(|cause| cause.blocks);
    // If some node would do but for a plain cause, it must not look like a yes, and the others play no part.
    let some_would_do = diagnosis.usable_groups.iter().any(|group| group.cause.is_none());
    if page.is_wide() || !(is_blocked && some_would_do) {
        draw_nodes(page, diagnosis, is_blocked);
    }
    if let Some(miss) = &diagnosis.nearest_usable {
        page.gap();
        let miss = format!("{}, short by {}.", miss.node, RoundedSize::Up(miss.short_by));
        page.line(Text::new(BOLD, "Nearest miss: ").and(PLAIN, miss));
    }
    if !diagnosis.steps.is_empty() {
        page.gap();
        page.line(Text::new(BOLD, "What would make it fit:"));
        diagnosis.steps.iter().for_each(|step| page.line(Text::plain(format!("  - {step}"))));
    }
}

fn draw_nodes(page: &mut Page, diagnosis: &Diagnosis, is_blocked: bool) {
    for group in &diagnosis.usable_groups {
        draw_group(page, group, &diagnosis.pool_figures);
        for node in group.nodes.iter().map(|report| &report.node) {
            if let Some(figure) = diagnosis.figures.get(node) {
                page.line(Text::new(WARY, format!("  on {node}: ")).and(PLAIN, figure));
            }
        }
    }
    page.gap();
    diagnosis.refusals.iter().for_each(|group| draw_refused(page, group, is_blocked));
}

fn draw_refused(page: &mut Page, group: &RefusedNodes, is_blocked: bool) {
    let count = counted(group.count, "node");
    page.line(
        Text::new(BAD.bold(), &group.code).and(BOLD, format!(", {count}: ")).and(PLAIN, &group.message),
    );
    let describe = |RefusedNode { node, detail, is_only_fault }: &RefusedNode| {
        let remarks: Vec<&str> = detail
            .as_deref()
            .into_iter()
            .chain((*is_only_fault && !is_blocked).then_some("otherwise fits"))
            .collect();
        if remarks.is_empty() { node.to_string() } else { format!("{node} ({})", remarks.join("; ")) }
    };
    let nodes: Vec<String> = group.nodes.iter().map(describe).collect();
    let hint = if group.count > nodes.len() { " (`explain --all` lists them)" } else { "" };
    page.line(
        Text::plain(format!("  {}", some_of(nodes.iter().map(String::as_str), group.count))).and(DIM, hint),
    );
}

/// A line for each pod. A single pod is explained in full, since that would be the next question.
pub fn draw_listing(page: &mut Page, verdict: &str, pods: &[Diagnosis], notes: &[String]) {
    let is_well = pods.iter().all(|pod| pod.placed_on.is_some());
    page.line(Text::new(if is_well { GOOD.bold() } else { BAD.bold() }, verdict));
    page.gap();
    let share = |count: usize, pod: &Diagnosis| format!("{count}/{}", pod.storage.node_count);
    let first_step = |pod: &Diagnosis| Text::plain(pod.steps.first().map_or("", String::as_str));
    page.table(
        "",
        [
            Column::of_text("POD", pods, |pod| Text::plain(&pod.storage.pod)),
            Column::of_figures("NODES", pods, |pod| {
                Text::new(style_of(pod), pod.schedulable_count.map_or("?".into(), |count| share(count, pod)))
            }),
            Column::of_figures("WITH ROOM", pods, |pod| Text::plain(share(pod.storage.fit_count, pod)))
                .wide_only(),
            Column::of_text("CAUSE", pods, |pod| Text::plain(&pod.reason)),
            Column::of_text("FIRST STEP", pods, first_step).wide_only(),
        ],
    );
    page.gap();
    if let [pod] = pods {
        draw_diagnosis(page, pod);
    } else {
        let unjudged: std::collections::BTreeSet<&String> =
            pods.iter().flat_map(|pod| &pod.unjudged).collect();
        unjudged.iter().for_each(|it| page.line(Text::new(WARY, "Not judged: ").and(PLAIN, it)));
    }
    page.notes(notes);
}
