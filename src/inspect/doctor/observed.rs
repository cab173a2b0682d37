//! In observe mode, what enforcing would have refused.

use headroom_web::observations::Observations;

use super::api::Api;
use super::finding::{Finding, ago};
use super::installation::Installation;
use crate::inspect::page::{BOLD, Column, DIM, Page, Text};

const ROWS_SHOWN: usize = 10;
const ENFORCE: &str = "Set mode=enforce once you trust it.";

/// The list names claims, so it is served on the API port, which may be closed to the API server.
pub async fn read(api: &Api, installation: &Installation) -> (Finding, Option<Observations>) {
    let (name, namespace) = (&installation.name.name, &installation.name.namespace);
    let path = format!("/api/v1/namespaces/{namespace}/services/https:{name}:8099/proxy/v1/observations");
    let observations = api.get::<Observations>(&path).await;
    let seen = match &observations {
        Ok(Some(Observations { since, pins, misplaced_count, .. })) => {
            format!(
                "It began {}. Placements seen: {pins}. Claims that it would have refused: {misplaced_count}.",
                ago(*since)
            )
        }
        Ok(None) => "Its list was not found.".into(),
        Err(refusal) => {
            format!("Its list cannot be read here, but is on the status page: {}", refusal.message)
        }
    };
    (Finding::warning(format!("Headroom only observes. {seen}"), ENFORCE), observations.ok().flatten())
}

pub fn draw(page: &mut Page, observations: &Observations) {
    let all = &observations.misplaced;
    if all.is_empty() {
        return;
    }
    let rows = if page.is_wide() { all } else { &all[..all.len().min(ROWS_SHOWN)] };
    page.gap();
    page.line(Text::new(BOLD, "Enforcing would have refused:"));
    page.table(
        "",
        [
            Column::of_text("CLAIM", rows, |it| Text::plain(&it.claim)),
            Column::of_figures("SIZE", rows, |it| Text::size(it.size)),
            Column::of_figures("TIMES", rows, |it| Text::plain(it.times.to_string())),
            Column::of_text("LAST", rows, |it| Text::plain(ago(it.at))),
            Column::of_text("WHY", rows, |it| Text::plain(&it.reason.message)),
        ],
    );
    if rows.len() < all.len() {
        page.line(
            Text::plain(format!("and {} more", all.len() - rows.len())).and(DIM, " (`-o wide` lists them)"),
        );
    }
}
