//! Letting pages from other origins call the API.

use std::str::FromStr;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Method, header};
use tower_http::cors::{AllowHeaders, CorsLayer};
use url::Url;

use super::{middleware, reply};

/// A scheme, a host and a port, as a browser sends them.
#[derive(Clone)]
pub(crate) struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_origin =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/" && !text.contains('*');
        let origin = Url::parse(text).ok().filter(is_origin).map(|url| url.origin().ascii_serialization());
        let header = origin.and_then(|origin| HeaderValue::try_from(origin).ok());
        header.map(Self).ok_or("name each origin in full and without a path, as in https://dash.example.com")
    }
}

/// It goes outside the token check, since a browser's preflight carries no token.
pub(crate) fn allow(origins: &[Origin], router: Router) -> Router {
    if origins.is_empty() {
        return router;
    }
    let layer = CorsLayer::new()
        .allow_origin(origins.iter().map(|origin| origin.0.clone()).collect::<Vec<_>>())
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            header::ETAG,
            header::LOCATION,
            header::WARNING,
            header::RETRY_AFTER,
            middleware::REQUEST_ID,
            middleware::CLUSTER,
            reply::EFFECTS,
        ])
        .max_age(Duration::from_secs(600));
    router.layer(layer)
}
