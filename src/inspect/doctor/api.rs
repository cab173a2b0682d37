//! The API server, as plain JSON. The checks read a field or two of many kinds.

use anyhow::Result;
use headroom_cluster::pager::{PageError, Pager};
use http::{Request, StatusCode};
use jiff::Timestamp;
use kube::Client;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::finding::Unread;
use crate::connect;
use crate::inspect::release::{complaint, exchange};
use crate::terminal::one_line;

const PAGE_SIZE: u32 = 500;

/// The longest Lease of the chart's programs lasts 15 s. The rest allows for this machine's clock.
const LEASE_IS_LIVE_FOR: jiff::SignedDuration = jiff::SignedDuration::from_secs(60);

pub struct Api(Client);

/// A call that the API server, or what it passed the call to, did not answer as asked.
#[derive(Debug, Clone)]
pub struct Refusal {
    /// `None` if no answer came.
    pub status: Option<StatusCode>,
    pub message: String,
}

impl From<Refusal> for Unread {
    fn from(Refusal { status, message }: Refusal) -> Self {
        let cure = match status {
            Some(StatusCode::FORBIDDEN) => "Run it with an account that may, or run `helm test`.",
            _ => "Try again.",
        };
        Self { why: message, cure }
    }
}

impl Api {
    pub async fn connect(cluster: &connect::Args) -> Result<Self> {
        cluster.connect().await?;
        let mut config = cluster.config().await?;
        // A pod that cannot be reached is a finding, which retries would turn into a timeout.
        config.default_retry = false;
        Ok(Self(config.try_into()?))
    }

    pub fn client(&self) -> &Client {
        &self.0
    }

    /// `None` if there is no such object, or no such kind.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Refusal> {
        match self.send(Request::get(path), Vec::new()).await {
            Err(Refusal { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value, Refusal> {
        let request = Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
        self.send(request, object.to_string().into_bytes()).await
    }

    pub async fn delete_at_once(&self, path: &str) -> Result<Value, Refusal> {
        self.send(Request::delete(format!("{path}?gracePeriodSeconds=0")), Vec::new()).await
    }

    /// What `keep` makes of each object. A kind that does not exist has none.
    pub async fn list<T>(
        &self,
        path: &str,
        field_selector: &str,
        keep: impl Fn(Value) -> Option<T>,
    ) -> Result<Vec<T>, Refusal> {
        let (mut pager, mut kept) =
            (Pager::new(self.0.clone(), path.into(), field_selector, PAGE_SIZE), Vec::new());
        loop {
            match pager.next_page().await {
                Ok(Some(page)) => kept.extend(page.items().flat_map(serde_json::from_str).filter_map(&keep)),
                Ok(None) => return Ok(kept),
                Err(PageError::Request(kube::Error::Api(status))) if status.code == 404 => return Ok(kept),
                Err(PageError::Request(kube::Error::Api(status))) => {
                    return Err(Refusal { status: status.code.try_into().ok(), message: status.message });
                }
                Err(error) => return Err(unanswered(error)),
            }
        }
    }

    /// Whether the Lease has a holder that has renewed it lately.
    pub async fn is_held(&self, namespace: &str, lease: &str) -> Result<bool, Refusal> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{lease}");
        let spec = &self.get::<Value>(&path).await?.unwrap_or_default()["spec"];
        let is_live = |renewed| Timestamp::now().duration_since(renewed) < LEASE_IS_LIVE_FOR;
        Ok(!text(&spec["holderIdentity"]).is_empty() && time(&spec["renewTime"]).is_some_and(is_live))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        head: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<T, Refusal> {
        let request = head.body(body.into()).map_err(unanswered)?;
        match exchange(&self.0, request).await.map_err(unanswered)? {
            (status, body) if status.is_success() => serde_json::from_slice(&body).map_err(unanswered),
            (status, body) => Err(Refusal { status: Some(status), message: complaint(status, &body) }),
        }
    }
}

fn unanswered(error: impl Into<anyhow::Error>) -> Refusal {
    Refusal { status: None, message: one_line(&error.into()) }
}

/// Empty if the field is absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// None if the field is absent.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

pub fn time(value: &Value) -> Option<Timestamp> {
    text(value).parse().ok()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}
