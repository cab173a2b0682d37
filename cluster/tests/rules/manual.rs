//! The manual keeps up with the code.

use headroom_cluster::Drivers;
use headroom_cluster::snapshot::Snapshot;
use headroom_ledger::{Cause, Settings, Time};

use crate::objects::{Value, json};

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_table_of_reasons_lists_every_cause_and_whether_it_stops_preemption() {
    let page = page("rules.md");
    let table = page.split_once("## Reasons").unwrap().1;
    let rows: Vec<_> = (table.lines())
        .filter_map(|line| {
            Some((line.strip_prefix("| `")?.split_once('`')?.0.to_owned(), line.contains('†')))
        })
        .collect();
    assert_eq!(rows, Cause::ALL.map(|cause| (cause.code(), !cause.is_unresolvable())));
    assert!(Cause::ALL.iter().all(|cause| json!(cause) == cause.code()));
}

#[test]
fn each_drivers_example_gives_usable_classes() {
    let page = page("drivers.md").replace('\r', "");
    let blocks: Vec<_> =
        page.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert_eq!(blocks.len(), 10);
    for [config, objects] in blocks.as_chunks().0 {
        let config: Value = headroom_cluster::text::from_yaml(config).unwrap();
        let drivers =
            Drivers::new(config["drivers"].as_array().unwrap().iter().filter_map(Value::as_str)).unwrap();
        let snapshot = Snapshot::parse(objects.as_bytes()).unwrap();
        let (ledger, unreadable) = snapshot.ledger(&drivers, Settings::default(), Time(0));
        let classes = ledger.sketch(&[], Time(0)).classes();
        assert!(unreadable.is_empty() && !classes.is_empty(), "{objects}");
        assert!(classes.iter().all(|class| class.problem.is_none()), "{classes:?}");
    }
}
