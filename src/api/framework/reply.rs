//! Successful replies.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::error::ApiError;

/// Some proxies refuse a reply whose headers pass a few KiB.
const MAX_WARNINGS: usize = 8;
const MAX_WARNING_CHARS: usize = 400;

pub(crate) fn json(value: &impl Serialize) -> Result<Response, ApiError> {
    serde_json::to_string(value).map(|text| json_text(StatusCode::OK, text)).map_err(ApiError::internal)
}

pub(crate) fn json_text(status: StatusCode, mut text: String) -> Response {
    text.push('\n');
    (status, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], text).into_response()
}

pub(crate) fn with_etag(mut response: Response, tag: impl std::fmt::Display) -> Response {
    response
        .headers_mut()
        .extend(HeaderValue::try_from(format!("\"{tag}\"")).ok().map(|tag| (header::ETAG, tag)));
    response
}

pub(crate) fn with_warnings(mut response: Response, warnings: impl IntoIterator<Item = String>) -> Response {
    for warning in warnings.into_iter().take(MAX_WARNINGS) {
        let printable = warning
            .chars()
            .take(MAX_WARNING_CHARS)
            .map(|c| if c == ' ' || c.is_ascii_graphic() { c } else { '?' });
        let text = printable.collect::<String>().replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::try_from(format!("299 - \"{text}\"")) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
    response
}
