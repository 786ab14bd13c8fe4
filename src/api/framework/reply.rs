//! Successful replies.

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::error::ApiError;
use crate::model::in_ascii;

pub(crate) const EFFECTS: HeaderName = HeaderName::from_static("rollfarm-effects");

/// Some proxies refuse a reply whose headers pass a few KiB.
const MAX_WARNINGS: usize = 8;
const MAX_WARNING_CHARS: usize = 400;
const MAX_EFFECT_CHARS: usize = 400;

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

/// As a JSON array of sentences. There are at most ten or so.
pub(crate) fn with_effects(mut response: Response, mut effects: Vec<String>) -> Response {
    for effect in effects.iter_mut().filter(|effect| effect.chars().count() > MAX_EFFECT_CHARS) {
        *effect = effect.chars().take(MAX_EFFECT_CHARS).chain(['…']).collect();
    }
    let value = HeaderValue::try_from(in_ascii(&serde_json::json!(effects).to_string()).as_ref());
    response.headers_mut().extend(value.ok().map(|value| (EFFECTS, value)));
    response
}
