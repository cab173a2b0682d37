//! The status page: its files, which are built into the binary, and the route that it polls.
//! Nothing under `/page/` is an interface: it changes with the page.

mod listing;
mod reading;
mod status;

use actix_web::http::header;
use actix_web::middleware::DefaultHeaders;
use actix_web::web::ServiceConfig;
pub(crate) use reading::Readings;
pub(super) use status::status;

use crate::answer::Answer;
use crate::call::Call;
use crate::exchange::handled_by;
use crate::route::{Route, exactly};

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
    built_in!("address.js", SCRIPT),
    built_in!("dom.js", SCRIPT),
    built_in!("explain.js", SCRIPT),
    built_in!("explanation.js", SCRIPT),
    built_in!("format.js", SCRIPT),
    built_in!("listing.js", SCRIPT),
    built_in!("pools.js", SCRIPT),
    built_in!("service.js", SCRIPT),
    built_in!("summary.js", SCRIPT),
];

pub(super) fn configure_files(app: &mut ServiceConfig) {
    for &(path, content_type, content) in FILES {
        let file = async move |_: &Call<'_>| Ok(Answer::ok(content_type, content));
        app.service(exactly(path).route(handled_by(Route::PageFile, file)).wrap(browser_headers()));
    }
}

/// For every answer of the page's routes, errors included.
pub(super) fn browser_headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add((header::CONTENT_SECURITY_POLICY, POLICY))
        // The scripts must be those of the binary that answers them.
        .add((header::CACHE_CONTROL, "no-store"))
}
