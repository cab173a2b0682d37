//! The names of the API port's routes.

use actix_web::guard::fn_guard;
use actix_web::{Resource, web};

use crate::limits;

/// What a request is counted and limited as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Filter,
    Prioritize,
    Preempt,
    FilterAndScore,
    Narrow,
    Admission,
    Adoption,
    Status,
    Cache,
    Stat,
    Pools,
    Classes,
    Accounts,
    Observations,
    Explain,
    Plan,
    /// Any of the status page's files.
    PageFile,
    PageStatus,
    Unknown,
}

impl Route {
    /// The route's main path, which is also its `route` label in metrics.
    pub fn path(self) -> &'static str {
        match self {
            Self::Filter => "/scheduler/filter",
            Self::Prioritize => "/scheduler/prioritize",
            Self::Preempt => "/scheduler/preempt",
            Self::FilterAndScore => "/v1/lvg/filter-and-score",
            Self::Narrow => "/v1/lvg/narrow-reservation",
            Self::Admission => "/admission/claims",
            Self::Adoption => "/admission/pods",
            Self::Status => "/status",
            Self::Cache => "/cache",
            Self::Stat => "/stat",
            Self::Pools => "/v1/pools",
            Self::Classes => "/v1/classes",
            Self::Accounts => "/v1/accounts",
            Self::Observations => "/v1/observations",
            Self::Explain => "/v1/explain",
            Self::Plan => "/v1/plan",
            Self::PageFile => "/",
            Self::PageStatus => "/page/status",
            Self::Unknown => "other",
        }
    }

    pub fn is_for_scheduler(self) -> bool {
        matches!(self, Self::Filter | Self::Prioritize | Self::Preempt)
    }

    pub fn body_limit(self) -> usize {
        match self {
            Self::Admission | Self::Adoption => limits::ADMISSION_BODY,
            _ if self.is_for_scheduler() => limits::SCHEDULER_BODY,
            _ => limits::OTHER_BODY,
        }
    }

    /// An estimate of the memory that handling this body and encoding the answer take, beyond the body itself.
    pub fn working_memory(self, body: &[u8]) -> usize {
        /// A name's place in the request, its verdict, and what the reply puts around it.
        const BYTES_PER_ENTRY: usize = 48;
        match self {
            Self::Cache => limits::CACHE_MEMORY,
            Self::Stat | Self::Pools | Self::Observations => limits::REPORT_MEMORY,
            Self::Classes | Self::Accounts | Self::Explain | Self::Plan => limits::QUESTION_MEMORY,
            Self::Status | Self::PageFile | Self::PageStatus | Self::Unknown => 0,
            Self::Filter
            | Self::Prioritize
            | Self::Preempt
            | Self::FilterAndScore
            | Self::Narrow
            | Self::Admission
            | Self::Adoption => {
                let entries = memchr::memchr_iter(b',', body).count().min(limits::NODES);
                (3 * body.len()).min(2 * limits::NAME_BYTES) + entries * BYTES_PER_ENTRY
            }
        }
    }
}

/// The resource at `path`, spelled just so: actix-web alone would also take `/st%61tus` for `/status`.
pub(crate) fn exactly(path: &'static str) -> Resource {
    web::resource(path).guard(fn_guard(move |request| request.head().uri.path() == path))
}

#[cfg(test)]
mod tests {
    use actix_web::test::{TestRequest, call_service, init_service};
    use actix_web::{App, HttpResponse};

    use super::*;

    #[test]
    fn a_path_matches_only_as_it_is_spelled() {
        actix::System::new().block_on(async {
            let app = init_service(App::new().service(exactly("/status").to(HttpResponse::Ok))).await;
            for (path, status) in
                [("/status", 200), ("/status?a=%62", 200), ("/st%61tus", 404), ("/status/", 404)]
            {
                let response = call_service(&app, TestRequest::with_uri(path).to_request()).await;
                assert_eq!(response.status().as_u16(), status, "{path}");
            }
        });
    }
}
