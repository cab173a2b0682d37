//! Calls to the API server, each with a deadline and with its failure sorted by what can be done about it.

use std::fmt;
use std::time::Duration;

use http::{Method, Request, header};
use kube::Client;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Failure {
    NotFound,
    Forbidden,
    Conflict,
    Other(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotFound => "not found",
            Self::Forbidden => "forbidden",
            Self::Conflict => "changed by someone else",
            Self::Other(why) => why,
        })
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                403 => Self::Forbidden,
                404 => Self::NotFound,
                409 => Self::Conflict,
                code => Self::Other(format!("the API server answered {code}: {}", status.message)),
            },
            error => {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                Self::Other(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

pub(crate) fn request(method: Method, path: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>, Failure> {
    let content_type =
        if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    request.body(body).map_err(|error| Failure::Other(error.to_string()))
}

pub(crate) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(limit, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(Failure::Other(format!("the API server did not answer within {limit:?}"))),
    }
}

pub(crate) async fn get(client: &Client, path: &str, limit: Duration) -> Result<String, Failure> {
    within(limit, client.request_text(request(Method::GET, path, None)?)).await
}

/// One of the objects that Headroom keeps in its own namespace.
pub(crate) struct OwnObject {
    pub client: Client,
    /// The path of its collection.
    pub collection: String,
    pub name: String,
}

impl OwnObject {
    /// Short enough to try twice within a request's deadline.
    const TIMEOUT: Duration = Duration::from_secs(3);

    pub async fn get(&self) -> Result<Option<Value>, Failure> {
        match self.call(Method::GET, None).await {
            Err(Failure::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Replaces the object if `object` has a resource version, which must then be current; else creates it.
    pub async fn write(&self, mut object: Value) -> Result<Value, Failure> {
        object["metadata"]["name"] = self.name.as_str().into();
        object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "headroom".into();
        let exists = object["metadata"]["resourceVersion"].is_string();
        self.call(if exists { Method::PUT } else { Method::POST }, Some(&object)).await
    }

    pub async fn patch(&self, patch: &Value) -> Result<Value, Failure> {
        self.call(Method::PATCH, Some(patch)).await
    }

    async fn call(&self, method: Method, body: Option<&Value>) -> Result<Value, Failure> {
        let path = if method == Method::POST {
            self.collection.clone()
        } else {
            format!("{}/{}", self.collection, self.name)
        };
        let object: Value = within(Self::TIMEOUT, self.client.request(request(method, &path, body)?)).await?;
        // Callers index into it, which only an object allows.
        let is_object = |value: &Value| value.is_object() || value.is_null();
        let parts = [&object["metadata"], &object["metadata"]["labels"], &object["spec"], &object["data"]];
        if object.is_object() && parts.into_iter().all(is_object) {
            Ok(object)
        } else {
            Err(Failure::Other("the API server's answer is not an object".into()))
        }
    }
}
