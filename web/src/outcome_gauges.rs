//! The gauges that say how placement is turning out, which are read from the actor for each scrape.

use headroom_actors::{Denial, Outcomes, Service};
use headroom_cluster::escape::printable;
use headroom_ledger::view::ClassView;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub(crate) struct OutcomeGauges {
    outcomes: Outcomes,
    class_counts: Vec<(String, usize)>,
    classes: Vec<ClassView>,
}

impl OutcomeGauges {
    pub async fn read(service: &Service) -> Result<Self, Denial> {
        Ok(Self {
            outcomes: service.outcomes().await?,
            class_counts: service.class_counts().await?,
            classes: service.classes().await?,
        })
    }

    pub fn register(&self, registry: &mut Registry) {
        let Outcomes { longest_refusal, longest_pin, longest_growth, .. } = self.outcomes;
        let waits = [("refused", longest_refusal), ("pinned", longest_pin), ("growing", longest_growth)];
        registry.register(
            "longest_wait_seconds",
            "The longest that a pod or a claim has been in this state",
            gauges("state", waits.map(|(state, wait)| (state, wait.as_secs() as i64))),
        );
        registry.register(
            "driver_classes",
            "StorageClasses that name a managed driver",
            gauges("driver", self.class_counts.iter().map(|(driver, count)| (&**driver, *count as i64))),
        );
        let metered = self.classes.iter().filter(|class| class.metered);
        registry.register(
            "class_largest_claim_bytes",
            "The largest claim of a class that some node has room for",
            gauges("class", metered.map(|class| (&*class.name, class.largest_claim.unwrap_or(0)))),
        );
    }
}

/// One gauge for each value of the label.
pub(crate) fn gauges<'a>(
    label: &'static str,
    values: impl IntoIterator<Item = (&'a str, i64)>,
) -> Family<[(&'static str, String); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, printable(name).into_owned())]).set(value);
    }
    family
}
