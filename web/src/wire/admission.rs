//! AdmissionReview v1. Only the API server sends it, so its keys match only as that spells them.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::DecodeError;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReviewError {
    #[error("{0}")]
    Undecodable(#[from] DecodeError),
    #[error("expected an {KIND} of {API_VERSION}")]
    OtherKind,
    #[error("request is required")]
    NoRequest,
    #[error("request.uid is required")]
    NoUid,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AdmissionReview")]
struct Review<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(borrow)]
    request: Option<ReviewRequest<'a>>,
}

/// A write that the API server asks about.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an admission request")]
pub(crate) struct ReviewRequest<'a> {
    uid: String,
    kind: GroupKind,
    sub_resource: String,
    operation: String,
    pub namespace: String,
    pub name: String,
    pub dry_run: Option<bool>,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a group and a kind")]
struct GroupKind {
    group: String,
    kind: String,
}

impl<'a> ReviewRequest<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self, ReviewError> {
        let review: Review<'a> = serde_json::from_slice(body).map_err(DecodeError::Json)?;
        if review.api_version.as_deref() != Some(API_VERSION) || review.kind.as_deref() != Some(KIND) {
            return Err(ReviewError::OtherKind);
        }
        let request = review.request.ok_or(ReviewError::NoRequest)?;
        if request.uid.is_empty() {
            return Err(ReviewError::NoUid);
        }
        Ok(request)
    }

    /// Whether it creates or updates a claim itself, and not its status.
    pub fn writes_claim(&self) -> bool {
        let is_claim = self.kind.group.is_empty() && self.kind.kind == "PersistentVolumeClaim";
        is_claim && self.sub_resource.is_empty() && matches!(self.operation.as_str(), "CREATE" | "UPDATE")
    }

    pub fn creates_pod(&self) -> bool {
        let is_pod = self.kind.group.is_empty() && self.kind.kind == "Pod";
        is_pod && self.sub_resource.is_empty() && self.operation == "CREATE"
    }

    /// Allows a pod, with this as its `schedulerName`.
    pub fn name_scheduler(&self, scheduler: &str) -> Value {
        let patch = json!([{"op": "add", "path": "/spec/schedulerName", "value": scheduler}]);
        let patch = openssl::base64::encode_block(patch.to_string().as_bytes());
        review_with(json!({"uid": self.uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}))
    }

    pub fn allow(&self) -> Value {
        review_with(json!({"uid": self.uid, "allowed": true}))
    }

    /// The API server drops a warning that has a control character.
    pub fn warn(&self, warning: &str) -> Value {
        let warning = signed(warning).replace(char::is_control, " ");
        review_with(json!({"uid": self.uid, "allowed": true, "warnings": [warning]}))
    }

    pub fn deny(&self, message: &str) -> Value {
        let status = json!({"code": 403, "reason": "Forbidden", "message": signed(message)});
        review_with(json!({"uid": self.uid, "allowed": false, "status": status}))
    }
}

/// The text reaches a pod's events or a terminal, among those of other programs.
fn signed(text: &str) -> String {
    format!("Headroom: {text}")
}

fn review_with(response: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": KIND, "response": response})
}
