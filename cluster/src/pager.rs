//! Lists a collection one page at a time, and leaves each object as JSON text.
//!
//! kube's `Api::list` decodes a page as a whole, so that one bad object would lose the list.

use std::ops::Range;
use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;

/// kube itself would wait for ever.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// Why a page did not arrive. The list is then incomplete, and must be started again.
#[derive(Debug, thiserror::Error)]
pub enum PageError {
    /// The request failed, or the API server refused it.
    #[error(transparent)]
    Request(#[from] kube::Error),
    /// No whole answer came in this time.
    #[error("the API server did not answer within {0:?}")]
    TimedOut(Duration),
    /// The answer is not a Kubernetes list.
    #[error(transparent)]
    NotAList(#[from] serde_json::Error),
}

/// One list in progress. Call [`Pager::next_page`] until it returns `None`.
pub struct Pager {
    client: Client,
    collection: kube::core::Request,
    parameters: ListParams,
    resource_version: String,
    is_finished: bool,
}

impl Pager {
    /// Prepares to list the collection at `path`, such as `/api/v1/pods`. An empty selector selects all.
    pub fn new(client: Client, path: String, field_selector: &str, page_size: u32) -> Self {
        let mut parameters = ListParams::default().limit(page_size);
        if !field_selector.is_empty() {
            parameters = parameters.fields(field_selector);
        }
        Self {
            client,
            collection: kube::core::Request::new(path),
            parameters,
            resource_version: String::new(),
            is_finished: false,
        }
    }

    /// Fetches the next page. Even an empty collection has one.
    pub async fn next_page(&mut self) -> Result<Option<Page>, PageError> {
        if self.is_finished {
            return Ok(None);
        }
        let request = self.collection.list(&self.parameters).map_err(kube::Error::BuildRequest)?;
        let answer = tokio::time::timeout(PAGE_TIMEOUT, self.client.request_text(request)).await;
        let json = answer.map_err(|_| PageError::TimedOut(PAGE_TIMEOUT))??;

        let List { metadata, items } = serde_json::from_str(&json)?;
        let items = items.iter().flatten().map(|item| range_within(&json, item.get())).collect();
        let is_first = self.parameters.continue_token.is_none();
        self.resource_version = metadata.resource_version.unwrap_or_default();
        self.parameters.continue_token = metadata.r#continue.filter(|token| !token.is_empty());
        self.is_finished = self.parameters.continue_token.is_none();
        Ok(Some(Page { json, items, is_first }))
    }

    /// The version of the list, from which a watch goes on. It is empty before the first page.
    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

/// One answer of the API server, kept in one piece so that no object is copied.
#[derive(Debug)]
pub struct Page {
    json: String,
    items: Vec<Range<usize>>,
    is_first: bool,
}

impl Page {
    /// The JSON of each item. It is well formed, but nothing else about it has been checked.
    pub fn items(&self) -> impl ExactSizeIterator<Item = &str> {
        self.items.iter().map(|range| &self.json[range.clone()])
    }

    /// Whether the list begins with this page.
    pub fn is_first(&self) -> bool {
        self.is_first
    }
}

#[derive(Deserialize)]
struct List<'a> {
    /// Required, or any JSON object would pass for an empty list, which says that everything was deleted.
    metadata: ListMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    resource_version: Option<String>,
    /// Absent or empty on the last page.
    r#continue: Option<String>,
}

/// Where `part`, which is borrowed from `whole`, lies in it.
fn range_within(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::{Request, Response};
    use kube::client::Body;

    use super::*;

    /// A pager of two pods a page, whose server is a function from the query to the status and the body.
    fn pager(selector: &str, answer: fn(&str) -> (u16, &'static str)) -> Pager {
        let server = tower::service_fn(move |request: Request<Body>| async move {
            let (status, body) = answer(request.uri().query().unwrap().trim_start_matches('&'));
            Ok::<_, Infallible>(Response::builder().status(status).body(Body::from(Vec::from(body))).unwrap())
        });
        Pager::new(Client::new(server, "default"), "/api/v1/pods".into(), selector, 2)
    }

    #[tokio::test]
    async fn pages_follow_one_another_and_a_bad_item_is_passed_on() {
        let mut pager = pager("a=b", |query| match query {
            "fieldSelector=a%3Db&limit=2" => (200, r#"{"metadata":{"continue":"x"},"items":[{"é":1}, 7]}"#),
            "fieldSelector=a%3Db&limit=2&continue=x" => {
                (200, r#"{"items":null,"metadata":{"continue":"","resourceVersion":"42"}}"#)
            }
            other => panic!("unexpected query {other}"),
        });
        let first = pager.next_page().await.unwrap().unwrap();
        assert!(first.is_first());
        assert_eq!(first.items().collect::<Vec<_>>(), [r#"{"é":1}"#, "7"]);
        let last = pager.next_page().await.unwrap().unwrap();
        assert!(!last.is_first());
        assert_eq!(last.items().len(), 0);
        assert!(pager.next_page().await.unwrap().is_none());
        assert_eq!(pager.resource_version(), "42");
    }

    #[tokio::test]
    async fn an_answer_without_metadata_is_not_an_empty_list() {
        let error = pager("", |_| (200, "{}")).next_page().await.unwrap_err();
        assert!(matches!(error, PageError::NotAList(_)), "{error}");
    }

    #[tokio::test]
    async fn a_refusal_keeps_its_status() {
        let error = pager("", |_| (403, r#"{"status":"Failure","code":403}"#)).next_page().await.unwrap_err();
        assert!(matches!(error, PageError::Request(kube::Error::Api(status)) if status.code == 403));
    }
}
