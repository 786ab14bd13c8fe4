//! What happens around every request: its id, its log line, the token check, and common headers.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::Instrument;
use uuid::Uuid;

use super::Api;
use super::error::{ApiError, Code};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const CLUSTER: HeaderName = HeaderName::from_static("rollfarm-cluster");
const MAX_REQUEST_ID: usize = 128;

pub(super) async fn guard(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let (began, id) = (Instant::now(), request_id(request.headers()));
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let span = tracing::info_span!("request", request_id = id);
    let is_api = uri.path() == "/v1" || uri.path().starts_with("/v1/");

    let cluster = api.feed.cluster_id();
    let admitted = if is_api { admit(&api, request.headers(), cluster) } else { Ok(()) };
    let is_authorized = !admitted.as_ref().is_err_and(|refusal| refusal.code == Code::Unauthorized);
    let mut response = match admitted {
        Ok(()) => next.run(request).instrument(span.clone()).await,
        Err(refusal) => refusal.into_response(),
    };

    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.extend(HeaderValue::try_from(&id).ok().map(|id| (REQUEST_ID, id)));
    if is_api && is_authorized {
        // Read again, since the request itself may have found that the database is another one now.
        headers.extend(HeaderValue::try_from(api.feed.cluster_id().to_string()).ok().map(|id| (CLUSTER, id)));
    }

    let (status, path, micros) = (response.status().as_u16(), uri.path(), began.elapsed().as_micros());
    // Reads and heartbeats that went well are most of the traffic and none of the news.
    let is_routine =
        status < 400 && (method == Method::GET || method == Method::HEAD || path.ends_with("/report"));
    span.in_scope(|| match is_routine {
        true => tracing::debug!(%method, path, status, micros, "answered"),
        false => tracing::info!(%method, path, status, micros, "answered"),
    });
    response
}

fn admit(api: &Api, headers: &HeaderMap, cluster: Uuid) -> Result<(), ApiError> {
    api.tokens.check(headers)?;
    match headers.get(CLUSTER) {
        Some(expected) if Uuid::try_parse_ascii(expected.as_bytes()) != Ok(cluster) => Err(ApiError::new(
            Code::WrongCluster,
            format!(
                "This server belongs to cluster {cluster}, not to the one in the Rollfarm-Cluster header."
            ),
        )),
        Some(_) | None => Ok(()),
    }
}

/// The caller's own id if it is fit for a log line, so that a request can be followed across services.
fn request_id(headers: &HeaderMap) -> String {
    let is_plain = |id: &&str| {
        (1..=MAX_REQUEST_ID).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
    };
    let given = headers.get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain);
    given.map_or_else(|| format!("{:016x}", fastrand::u64(..)), str::to_owned)
}
