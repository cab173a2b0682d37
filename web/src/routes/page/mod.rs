//! The status page: its files, which are built into the binary, and the route that it polls.
//! Nothing under `/page/` is an interface: it changes with the page.

mod listing;
mod reading;
mod status;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
pub(crate) use reading::Readings;
pub(super) use status::status;

use super::Route;
use crate::answer::Answer;

/// With trusted types required and none allowed, no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! built_in {
    ($name:literal, $content_type:expr) => {
        (concat!("/page/", $name), $content_type, include_str!(concat!("../../../page/", $name)))
    };
}

/// Path, content type and content.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../../page/index.html")),
    built_in!("style.css", "text/css; charset=utf-8"),
    built_in!("icon.svg", "image/svg+xml"),
    built_in!("main.js", SCRIPT),
    built_in!("activity.js", SCRIPT),
    built_in!("dom.js", SCRIPT),
    built_in!("explain.js", SCRIPT),
    built_in!("format.js", SCRIPT),
    built_in!("listing.js", SCRIPT),
    built_in!("pools.js", SCRIPT),
    built_in!("service.js", SCRIPT),
    built_in!("summary.js", SCRIPT),
];

pub(super) fn has_file(path: &str) -> bool {
    FILES.iter().any(|(known, ..)| *known == path)
}

pub(super) fn file(path: &str) -> Answer {
    match FILES.iter().find(|(known, ..)| *known == path) {
        Some(&(_, content_type, content)) => Answer::ok(content_type, content),
        None => Answer::error(StatusCode::NOT_FOUND, "not found"),
    }
}

/// Adds the headers that a browser needs to the answers of the page's routes.
pub(super) fn with_headers(route: Route, mut response: HttpResponse) -> HttpResponse {
    if matches!(route, Route::Page | Route::PageStatus) {
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        // The scripts must be those of the binary that answers them.
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    response
}
