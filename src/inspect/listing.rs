//! Reading a cluster once, into a dump in memory.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use headroom_cluster::dump::{Dump, Object};
use headroom_cluster::inquiry::Excerpter;
use headroom_cluster::pager::{PageError, Pager};
use headroom_cluster::{Kind, Necessity, PODS};
use serde_json::value::{RawValue, to_raw_value};

use super::progress;
use crate::terminal::one_line;

/// As kubectl does, so that no answer strains the API server.
const PAGE_SIZE: u32 = 500;
const POD_TIME_LIMIT: Duration = Duration::from_secs(60);

const FORBIDDEN: u16 = 403;
const NOT_FOUND: u16 = 404;

pub struct Listing {
    client: kube::Client,
    pub dump: Dump,
    /// What could not be read.
    pub notes: Vec<String>,
}

impl Listing {
    pub fn new(client: kube::Client) -> Self {
        Self { client, dump: Dump::default(), notes: Vec::new() }
    }

    /// Adds every object of the kind that `selector` lets through. Returns false if the kind does not exist.
    pub async fn list(&mut self, kind: &Kind, selector: &str) -> Result<bool> {
        let (path, resource) = (kind.path(None), kind.resource());
        let mut pager = Pager::new(self.client.clone(), path.clone(), selector, PAGE_SIZE);
        let excerpter = Excerpter::new(kind);
        let earlier = self.dump.objects.len();
        loop {
            progress::step(format!("listing {}: {}", kind.plural, self.dump.objects.len() - earlier));
            let page = match pager.next_page().await {
                Ok(Some(page)) => page,
                Ok(None) => break,
                Err(PageError::Request(error)) => match status_code(&error) {
                    Some(NOT_FOUND) => return Ok(false),
                    Some(FORBIDDEN) if kind.necessity == Necessity::Required => bail!(
                        "you may not list {resource}; ask for that right, or use --url to ask the service"
                    ),
                    Some(FORBIDDEN) => {
                        self.notes.push(format!("You may not list {resource}, so they are left out."));
                        return Ok(true);
                    }
                    _ => return Err(unreadable(&path, error)),
                },
                Err(PageError::TimedOut(limit)) => return Err(unanswered(&path, limit)),
                Err(PageError::NotAList(error)) => bail!("the list of {resource} cannot be read: {error}"),
            };
            for json in page.items() {
                self.add(kind, &excerpter, RawValue::from_string(json.into())?)?;
            }
        }
        self.dump.listed.push((kind.api_version(), kind.name.into()));
        Ok(true)
    }

    /// The JSON of one pod, if it exists. Both names must be fit for a URL.
    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        let path = format!("{}/{name}", PODS.path(Some(namespace)));
        let request = http::Request::get(&path).body(Vec::new())?;
        match tokio::time::timeout(POD_TIME_LIMIT, self.client.request_text(request)).await {
            Ok(Ok(json)) => Ok(Some(json)),
            Ok(Err(error)) => match status_code(&error) {
                Some(NOT_FOUND) => Ok(None),
                Some(FORBIDDEN) => bail!(
                    "you may not get pods in {namespace}; ask for that right, or use --url to ask the service"
                ),
                _ => Err(unreadable(&path, error)),
            },
            Err(_) => Err(unanswered(&path, POD_TIME_LIMIT)),
        }
    }

    fn add(&mut self, kind: &Kind, excerpter: &Excerpter, json: Box<RawValue>) -> Result<()> {
        let mut object = Object { api_version: kind.api_version(), kind: kind.name.into(), json };
        // Whole pods would take gigabytes in a large cluster.
        if object.is(&PODS)
            && let Ok(Some(pod)) = excerpter.cut(&object)
        {
            object.json = to_raw_value(&pod)?;
        }
        self.dump.objects.push(object);
        Ok(())
    }
}

fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

fn unreadable(path: &str, error: kube::Error) -> anyhow::Error {
    anyhow!("cannot read {path} from the cluster ({}); try again", one_line(&error.into()))
}

fn unanswered(path: &str, limit: Duration) -> anyhow::Error {
    anyhow!("the cluster did not answer {path} in {limit:?}; try again")
}
