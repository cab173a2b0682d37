//! Following the objects of one kind.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use anstyle::Style;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, TypeMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::diff::View;
use super::object_files::ObjectFiles;
use super::output::{BOLD, Block, DIM, GREEN, Line, RED, Screen, YELLOW};
use super::retry::{EndlessWatch, has_objects};
use super::targets::ServedKind;

/// The objects that one watch covers.
#[derive(Clone)]
pub struct Selection {
    /// What the output calls the kind.
    pub label: String,
    pub kind: ServedKind,
    /// `None` for every namespace.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Option<String>,
    /// Whether the user did not name the kind, and so gets a count of its objects at first, not their text.
    pub is_implied: bool,
}

impl Selection {
    /// Whether the cluster will list it. Also says if anything matches now.
    pub async fn probe(&self, client: &Client) -> kube::Result<bool> {
        has_objects(&self.api(client), self.config()).await
    }

    pub async fn follow(self, client: Client, object_files: Rc<Option<ObjectFiles>>, screen: Screen) {
        let mut watch = EndlessWatch::new(self.api(&client), self.config(), self.to_string());
        let mut tracker = Tracker::new(self, object_files);
        loop {
            screen.show(tracker.handle(watch.next(&screen).await)).await;
        }
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        match self.namespace.as_ref().filter(|_| self.kind.is_namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.kind.resource),
            None => Api::all_with(client.clone(), &self.kind.resource),
        }
    }

    fn config(&self) -> watcher::Config {
        let field_selector = self.name.as_ref().map(|name| format!("metadata.name={name}"));
        watcher::Config { field_selector, label_selector: self.labels.clone(), ..Default::default() }
    }
}

impl std::fmt::Display for Selection {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.label)?;
        if let Some(name) = &self.name {
            write!(out, "/{name}")?;
        }
        match self.namespace.as_ref().filter(|_| self.kind.is_namespaced) {
            Some(namespace) => write!(out, " in {namespace}"),
            None => Ok(()),
        }
    }
}

/// Remembers each object, to tell what an event changed.
struct Tracker {
    selection: Selection,
    object_files: Rc<Option<ObjectFiles>>,
    /// The UID and the last view, by shown name.
    known: BTreeMap<String, (Option<String>, View)>,
    listed: HashSet<String>,
    is_counting: bool,
}

impl Tracker {
    fn new(selection: Selection, object_files: Rc<Option<ObjectFiles>>) -> Self {
        let is_counting = selection.is_implied;
        Self { selection, object_files, known: BTreeMap::new(), listed: HashSet::new(), is_counting }
    }

    fn handle(&mut self, event: Event<DynamicObject>) -> Block {
        match event {
            Event::Init => {
                self.listed.clear();
                Block::new()
            }
            Event::InitApply(object) => {
                self.listed.insert(self.name_of(&object));
                self.apply(object)
            }
            Event::InitDone => self.finish_list(),
            Event::Apply(object) => self.apply(object),
            Event::Delete(object) => {
                let name = self.name_of(&object);
                self.known.remove(&name);
                vec![self.header(RED, "DELETED", &name, Some(&self.whole(object)))]
            }
        }
    }

    fn apply(&mut self, object: DynamicObject) -> Block {
        let (name, uid) = (self.name_of(&object), object.uid());
        let whole = self.whole(object);
        let view = View::of(whole.clone());
        let mut block = Block::new();
        match self.known.get(&name) {
            _ if self.is_counting => {}
            Some((known_uid, before)) if *known_uid == uid => {
                if *before != view {
                    block.push(self.header(YELLOW, "MODIFIED", &name, Some(&whole)));
                    block.extend(view.show_since(before));
                }
            }
            replaced => {
                block.extend(replaced.map(|_| self.header(RED, "DELETED", &name, None)));
                block.push(self.header(GREEN, "ADDED", &name, Some(&whole)));
                block.extend(view.show());
            }
        }
        self.known.insert(name, (uid, view));
        block
    }

    /// A new list has no event for what was deleted while the watch was down.
    fn finish_list(&mut self) -> Block {
        let listed = std::mem::take(&mut self.listed);
        let gone: Vec<_> = self.known.extract_if(.., |name, _| !listed.contains(name)).collect();
        if std::mem::take(&mut self.is_counting) {
            let count = format!("following {}", self.known.len());
            let line = Line::stamped(Timestamp::now(), &self.selection.label).with(DIM, count);
            return if self.known.is_empty() { Block::new() } else { vec![line] };
        }
        gone.iter().map(|(name, _)| self.header(RED, "DELETED", name, None)).collect()
    }

    fn header(&self, style: Style, verb: &str, name: &str, object: Option<&Value>) -> Line {
        let label = &self.selection.label;
        let file = object.and_then(|object| Option::as_ref(&self.object_files)?.save(label, name, object));
        Line::stamped(Timestamp::now(), label).with(style, format!("{verb} ")).with_link(BOLD, name, file)
    }

    fn name_of(&self, object: &DynamicObject) -> String {
        match object.namespace().filter(|_| self.selection.namespace.is_none()) {
            Some(namespace) => format!("{namespace}/{}", object.name_any()),
            None => object.name_any(),
        }
    }

    /// The items of a list lack the type that those of a watch carry.
    fn whole(&self, mut object: DynamicObject) -> Value {
        let ApiResource { api_version, kind, .. } = &self.selection.kind.resource;
        object.types = Some(TypeMeta { api_version: api_version.clone(), kind: kind.clone() });
        serde_json::to_value(object).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn tracker(is_implied: bool) -> Tracker {
        let kind = ServedKind {
            resource: ApiResource::erase::<ConfigMap>(&()),
            is_namespaced: true,
            short_names: vec![],
        };
        let selection =
            Selection { label: "cm".into(), kind, namespace: None, name: None, labels: None, is_implied };
        Tracker::new(selection, Rc::new(None))
    }

    /// The headers that a list of (name, UID, content) prints.
    fn list(tracker: &mut Tracker, objects: &[(&str, &str, u8)]) -> Vec<String> {
        let items = objects.iter().map(|(name, uid, data)| {
            let object = json!({"metadata": {"namespace": "ns", "name": name, "uid": uid}, "data": data});
            Event::InitApply(serde_json::from_value(object).unwrap())
        });
        let events = [Event::Init].into_iter().chain(items).chain([Event::InitDone]);
        let lines = events.flat_map(|event| tracker.handle(event));
        lines.filter_map(|line| Some(line.plain().split_once("[cm] ")?.1.to_owned())).collect()
    }

    #[test]
    fn a_second_list_shows_what_happened_in_between() {
        let mut tracker = tracker(false);
        let first = [("same", "1", 0), ("edited", "2", 0), ("remade", "3", 0), ("gone", "4", 0)];
        assert_eq!(list(&mut tracker, &first).len(), 4);
        let shown = list(&mut tracker, &[("same", "1", 0), ("edited", "2", 1), ("remade", "5", 0)]);
        assert_eq!(shown, ["MODIFIED ns/edited", "DELETED ns/remade", "ADDED ns/remade", "DELETED ns/gone"]);
    }

    #[test]
    fn an_implied_kind_is_counted_at_first_and_then_followed() {
        let mut tracker = tracker(true);
        assert_eq!(list(&mut tracker, &[("a", "1", 0), ("b", "2", 0)]), ["following 2"]);
        assert_eq!(list(&mut tracker, &[("a", "1", 0), ("b", "2", 1)]), ["MODIFIED ns/b"]);
    }
}
