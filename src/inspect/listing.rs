//! Reading a cluster once, into a snapshot in memory.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use headroom_cluster::inquiry::excerpt;
use headroom_cluster::snapshot::{Object, Snapshot};
use headroom_cluster::{Kind, Necessity, PODS, lenient};
use serde_json::value::{RawValue, to_raw_value};

/// As kubectl does, so that no answer strains the API server.
const PAGE_SIZE: &str = "500";
const PAGE_TIME_LIMIT: Duration = Duration::from_secs(60);

lenient! {
    struct ListPage { metadata = "metadata": ListMetadata, items = "items": Vec<Box<RawValue>> }
    struct ListMetadata { next = "continue": String }
}

pub struct Listing {
    client: kube::Client,
    pub snapshot: Snapshot,
    /// What could not be read.
    pub notes: Vec<String>,
}

impl Listing {
    pub fn new(client: kube::Client) -> Self {
        Self { client, snapshot: Snapshot::default(), notes: Vec::new() }
    }

    /// Adds every object of the kind that `selector` lets through. Returns false if the kind does not exist.
    pub async fn list(&mut self, kind: &Kind, selector: &str) -> Result<bool> {
        let mut next = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("limit", PAGE_SIZE), ("fieldSelector", selector), ("continue", &next)])
                .finish();
            let page: ListPage = match self.get(&format!("{}?{query}", kind.path(None))).await? {
                Ok(page) => serde_json::from_str(&page)
                    .map_err(|error| anyhow!("the list of {} cannot be read: {error}", kind.resource()))?,
                Err(404) => return Ok(false),
                Err(_) if kind.necessity == Necessity::Required => bail!(
                    "you may not list {}; ask for that right, or use --url to ask the service",
                    kind.resource()
                ),
                Err(_) => {
                    self.notes.push(format!("You may not list {}, so they are left out.", kind.resource()));
                    return Ok(true);
                }
            };
            page.items.into_iter().try_for_each(|json| self.add(kind, json))?;
            next = page.metadata.next;
            if next.is_empty() {
                self.snapshot.listed.push((kind.api_version(), kind.name.into()));
                return Ok(true);
            }
        }
    }

    /// The JSON of one pod, if it exists. Both names must be fit for a URL.
    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        match self.get(&format!("{}/{name}", PODS.path(Some(namespace)))).await? {
            Ok(json) => Ok(Some(json)),
            Err(404) => Ok(None),
            Err(_) => bail!(
                "you may not get pods in {namespace}; ask for that right, or use --url to ask the service"
            ),
        }
    }

    fn add(&mut self, kind: &Kind, json: Box<RawValue>) -> Result<()> {
        let mut object = Object { api_version: kind.api_version(), kind: kind.name.into(), json };
        // Whole pods would take gigabytes in a large cluster.
        if object.is(&PODS)
            && let Ok(Some(pod)) = excerpt(kind, &object)
        {
            object.json = to_raw_value(&pod)?;
        }
        self.snapshot.objects.push(object);
        Ok(())
    }

    /// The body, or the status if it is 403 or 404.
    async fn get(&self, path: &str) -> Result<Result<String, u16>> {
        let request = http::Request::get(path).body(Vec::new())?;
        let what = path.split('?').next().unwrap_or_default();
        match tokio::time::timeout(PAGE_TIME_LIMIT, self.client.request_text(request)).await {
            Ok(Ok(body)) => Ok(Ok(body)),
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 403 | 404) => Ok(Err(status.code)),
            Ok(Err(error)) => {
                let cause = crate::terminal::one_line(&error.into());
                bail!("cannot read {what} from the cluster ({cause}); try again")
            }
            Err(_) => bail!("the cluster did not answer {what} in {PAGE_TIME_LIMIT:?}; try again"),
        }
    }
}
