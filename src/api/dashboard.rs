//! The dashboard's files, which are built into the binary.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::api::Api;
use crate::api::framework::error::{ApiError, Code};

const PAGE: &str = "index.html";
/// The page holds a token. It runs no script but its own files, builds no markup from text, and talks only to this server.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(rust_embed::Embed)]
#[folder = "dashboard/dist"]
struct Built;

struct File {
    plain: Bytes,
    gzipped: Option<Bytes>,
}

static FILES: LazyLock<HashMap<String, File>> = LazyLock::new(|| {
    let file = |name: &str| {
        let plain = Bytes::from(Built::get(name)?.data.into_owned());
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let gzipped = encoder.write_all(&plain).and_then(|()| encoder.finish()).ok().map(Bytes::from);
        Some((name.to_owned(), File { plain, gzipped }))
    };
    Built::iter().filter_map(|name| file(&name)).collect()
});

/// Every view is the same page, which reads its own address.
pub(super) fn pages() -> Router<Arc<Api>> {
    let page = get(async |headers: HeaderMap| serve(PAGE, &headers));
    let terminal = get(async |headers: HeaderMap| {
        // xterm.js writes style sheets of its own. It has a page to itself, so that no other need allow that.
        let policy = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'");
        ([(header::CONTENT_SECURITY_POLICY, policy)], serve(PAGE, &headers))
    });
    let file = get(async |uri: Uri, headers: HeaderMap| serve(uri.path().trim_start_matches('/'), &headers));
    Router::new()
        .route("/", page.clone())
        .route("/ui", page.clone())
        .route("/ui/", page.clone())
        .route("/ui/terminal/{*pod}", terminal)
        .route("/ui/{*view}", page)
        .route("/assets/{file}", file.clone())
        .route("/licenses.txt", file)
}

fn serve(name: &str, request: &HeaderMap) -> Result<Response, ApiError> {
    let file =
        FILES.get(name).ok_or_else(|| ApiError::new(Code::NotFound, "The dashboard has no such file."))?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        // An asset's name has a hash of its content.
        (
            header::CACHE_CONTROL,
            if name.starts_with("assets/") { "max-age=31536000, immutable" } else { "no-store" },
        ),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::VARY, "accept-encoding"),
    ];
    let encodings =
        request.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let gzipped =
        file.gzipped.as_ref().filter(|_| encodings.split(',').any(|encoding| encoding.trim() == "gzip"));
    let mut response = (headers, gzipped.unwrap_or(&file.plain).clone()).into_response();
    response
        .headers_mut()
        .extend(gzipped.map(|_| (header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    Ok(response)
}
