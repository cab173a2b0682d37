//! A stand-in for the API server that only serves reads and watches, from objects encoded beforehand.
//!
//! A real one needs more than a core for 1,000 writes a second, so that on a small machine a storm
//! would measure the fight for the processor. This one costs little, and can also force a relist.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::{Bound, Range};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use actix_web::dev::ServerHandle;
use actix_web::http::Method;
use actix_web::web::{Bytes, Data, Query};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use anyhow::Result;
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedSender};
use headroom_integration::{Authority, Scratch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::kinds::{KINDS, Kind, add_managed_fields, key_of, stamp};
use super::shape::{NAMESPACE, Shape};
use crate::floor;
use crate::runtime::block_on;

pub struct Replay {
    state: Data<Mutex<State>>,
    server: ServerHandle,
    kubeconfig: PathBuf,
    _scratch: Scratch,
}

#[derive(Default)]
struct State {
    version: u64,
    /// In the order of [`KINDS`].
    collections: [Collection; KINDS.len()],
}

#[derive(Default)]
struct Collection {
    objects: BTreeMap<String, String>,
    /// With their versions, for a watch that starts in the past.
    events: Vec<(u64, Bytes)>,
    watches: Vec<UnboundedSender<Bytes>>,
    list_began: Option<Instant>,
    /// From a list's first page to the watch that follows it.
    last_list: Option<Range<Instant>>,
}

impl Replay {
    pub fn start(shape: Shape) -> Result<Self> {
        let mut state = State::default();
        for mut object in shape.objects() {
            let text = state.encode(&mut object);
            state.collections[Kind::index_of(&object)].objects.insert(key_of(&object), text);
        }
        let (scratch, authority) = (Scratch::new()?, Authority::new()?);
        authority.write_secret(&authority.loopback()?, scratch.path())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let kubeconfig = json!({
            "current-context": "replay",
            "contexts": [{"name": "replay", "context": {"cluster": "replay", "namespace": NAMESPACE}}],
            "clusters": [{"name": "replay", "cluster": {
                "server": format!("https://{}", listener.local_addr()?),
                "certificate-authority": scratch.path().join("ca.crt"),
            }}],
        });
        let kubeconfig = scratch.write("kubeconfig", kubeconfig.to_string())?;

        let state = Data::new(Mutex::new(state));
        let shared = state.clone();
        let app = move || App::new().app_data(shared.clone()).default_service(actix_web::web::to(answer));
        let server = HttpServer::new(app).workers(1).disable_signals().tcp_nodelay(true);
        let server = server.listen_openssl(listener, floor::acceptor(scratch.path())?)?.run();
        let handle = server.handle();
        thread::spawn(move || actix_web::rt::System::new().block_on(server));
        Ok(Self { state, server: handle, kubeconfig, _scratch: scratch })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn put(&self, mut object: Value) -> Value {
        let mut state = lock(&self.state);
        let (text, version) = (state.encode(&mut object), state.version);
        let collection = &mut state.collections[Kind::index_of(&object)];
        let is_new = collection.objects.insert(key_of(&object), text.clone()).is_none();
        collection.announce(version, if is_new { "ADDED" } else { "MODIFIED" }, &text);
        object
    }

    pub fn delete(&self, mut object: Value) {
        let mut state = lock(&self.state);
        let (text, version) = (state.encode(&mut object), state.version);
        let collection = &mut state.collections[Kind::index_of(&object)];
        collection.objects.remove(&key_of(&object));
        collection.announce(version, "DELETED", &text);
    }

    /// Ends every watch as etcd's compaction does, so that all kinds are listed again at once.
    pub fn expire_watches(&self) {
        let expired = event("ERROR", &failure(410, "Expired").to_string());
        for collection in &mut lock(&self.state).collections {
            collection.last_list = None;
            for watch in collection.watches.drain(..) {
                let _ = watch.unbounded_send(expired.clone());
            }
        }
    }

    /// When each kind that has objects was being listed, once all are watched again.
    pub fn finished_lists(&self) -> Option<Vec<Range<Instant>>> {
        let state = lock(&self.state);
        let in_use = state.collections.iter().filter(|collection| !collection.objects.is_empty());
        in_use.map(|collection| collection.last_list.clone()).collect()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        block_on(self.server.stop(false));
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Gives `object` the next version. Its text also has `managedFields`, a real object's bulk.
    fn encode(&mut self, object: &mut Value) -> String {
        self.version += 1;
        stamp(object);
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        add_managed_fields(object);
        let text = object.to_string();
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        text
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    #[serde(default)]
    watch: bool,
    resource_version: Option<String>,
    timeout_seconds: Option<u64>,
    limit: Option<usize>,
    r#continue: Option<String>,
}

async fn answer(
    request: HttpRequest,
    options: Query<Options>,
    body: Bytes,
    state: Data<Mutex<State>>,
) -> HttpResponse {
    if [Method::POST, Method::PUT].contains(request.method()) {
        // The service's own objects are acknowledged and forgotten.
        return HttpResponse::Ok().body(body);
    }
    if request.path() == "/version" {
        return HttpResponse::Ok().json(kube_version());
    }
    let mut state = lock(&state);
    let version = state.version;
    let not_found = || HttpResponse::NotFound().json(failure(404, "NotFound"));
    let path: Vec<_> = request.path().split('/').collect();
    let Some(index) = KINDS.iter().position(|kind| path.contains(&kind.plural)) else { return not_found() };
    let (kind, collection) = (&KINDS[index], &mut state.collections[index]);
    let key = match path[..] {
        [.., last] if last == kind.plural && options.watch => return collection.watch(version, &options),
        [.., last] if last == kind.plural => return collection.page(kind, version, &options),
        [.., "namespaces", namespace, _, name] => format!("{namespace}/{name}"),
        [.., name] => name.to_owned(),
        [] => return not_found(),
    };
    collection.objects.get(&key).map_or_else(not_found, |text| HttpResponse::Ok().body(text.clone()))
}

impl Collection {
    fn announce(&mut self, version: u64, verb: &str, object: &str) {
        let event = event(verb, object);
        self.watches.retain(|watch| watch.unbounded_send(event.clone()).is_ok());
        self.events.push((version, event));
    }

    fn watch(&mut self, version: u64, options: &Options) -> HttpResponse {
        let since = options.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(version);
        let (sender, events) = mpsc::unbounded();
        for (_, event) in self.events.iter().filter(|(version, _)| *version > since) {
            let _ = sender.unbounded_send(event.clone());
        }
        self.watches.push(sender);
        if let Some(began) = self.list_began.take() {
            self.last_list = Some(began..Instant::now());
        }
        let end = tokio::time::sleep(Duration::from_secs(options.timeout_seconds.unwrap_or(3600)));
        HttpResponse::Ok().streaming(events.take_until(end).map(Ok::<_, Infallible>))
    }

    /// A continuation is the list's version and the last key so far.
    fn page(&mut self, kind: &Kind, version: u64, options: &Options) -> HttpResponse {
        let version = version.to_string();
        let continuation = options.r#continue.as_deref().and_then(|token| token.split_once(':'));
        let (version, after) = continuation.unwrap_or((&version, ""));
        if continuation.is_none() {
            self.list_began = Some(Instant::now());
        }
        let mut rest = self.objects.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let page: Vec<_> = rest.by_ref().take(options.limit.unwrap_or(usize::MAX)).collect();
        let mut metadata = json!({"resourceVersion": version});
        if let (Some((last, _)), Some(_)) = (page.last(), rest.next()) {
            metadata["continue"] = format!("{version}:{last}").into();
        }
        let items = page.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(",");
        let Kind { api_version, name, .. } = kind;
        HttpResponse::Ok().body(format!(
            r#"{{"kind":"{name}List","apiVersion":"{api_version}","metadata":{metadata},"items":[{items}]}}"#
        ))
    }
}

fn event(verb: &str, object: &str) -> Bytes {
    format!("{{\"type\":\"{verb}\",\"object\":{object}}}\n").into()
}

fn failure(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

fn kube_version() -> Value {
    json!({
        "major": "1", "minor": "34", "gitVersion": "v1.34.0", "gitCommit": "", "gitTreeState": "",
        "buildDate": "", "goVersion": "", "compiler": "", "platform": "",
    })
}
