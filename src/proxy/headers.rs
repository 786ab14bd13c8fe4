//! What of a request's and an answer's headers is passed on, and what is added.

use std::borrow::Cow;

use hyper::Version;
use hyper::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, HOST, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;

use super::connection::Connection;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub(super) const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
/// As many as the HTTP library takes.
const MAX_HEADERS: usize = 100;

/// The request's one `Host`. That in its target counts first, as it does for HTTP/2.
pub(super) fn authority(head: &Parts) -> Option<HeaderValue> {
    let mut hosts = head.headers.get_all(HOST).iter();
    let (host, second) = (hosts.next(), hosts.next());
    match head.uri.authority() {
        _ if second.is_some() => None,
        Some(authority) => HeaderValue::from_str(authority.as_str()).ok(),
        None => host.cloned(),
    }
}

/// As routes name it. `None` if it is no host.
pub(super) fn host_in(authority: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = authority.to_str().ok()?;
    let host = match text.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => text,
    };
    let is_address = host.starts_with('[') && host.ends_with(']');
    if host.is_empty() || (!is_address && host.contains([':', '/', '@', ' '])) {
        return None;
    }
    let host = host.strip_suffix('.').unwrap_or(host);
    Some(if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        host.to_ascii_lowercase().into()
    } else {
        host.into()
    })
}

/// Whether its length is in doubt. `sent` begins with the request as it came, if that is known.
pub(super) fn has_doubtful_length(headers: &HeaderMap, sent: &[u8]) -> bool {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    let Some(coding) = codings.next() else { return false };
    let mut as_sent = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut as_sent);
    let has_length_too = request.parse(sent).is_ok_and(|parsed| parsed.is_complete())
        && request.headers.iter().any(|header| CONTENT_LENGTH == header.name);
    has_length_too || codings.next().is_some() || !coding.as_bytes().eq_ignore_ascii_case(b"chunked")
}

/// No other upgrade is passed on, since one to HTTP/2 would let later requests past the routes.
pub(super) fn is_for_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(super) fn set_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

pub(super) fn came_by_https(headers: &HeaderMap, connection: &Connection) -> bool {
    match connection.is_trusted.then(|| headers.get(FORWARDED_PROTO)).flatten() {
        Some(protocol) => protocol.as_bytes().eq_ignore_ascii_case(b"https"),
        None => connection.is_tls,
    }
}

fn is_for_one_hop(name: &str) -> bool {
    matches!(name, "connection" | "keep-alive" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade")
}

/// Many frameworks read `_` as `-`, so both spellings count.
fn is_about_the_client(name: &str) -> bool {
    let is_like = |known: &str| {
        name.len() >= known.len()
            && name
                .bytes()
                .zip(known.bytes())
                .all(|(own, known)| own == known || (own, known) == (b'_', b'-'))
    };
    name == "forwarded" || is_like("x-forwarded-") || is_like("x-real-ip")
}

/// Removes the headers that are `unwanted`, and those that `Connection` names.
fn remove_all(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let mut names: Vec<HeaderName> = headers.keys().filter(|name| unwanted(name.as_str())).cloned().collect();
    if names.is_empty() {
        return;
    }
    let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named = lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|name| !name.eq_ignore_ascii_case("keep-alive"));
    names.extend(
        named
            .filter_map(|name| name.parse().ok())
            .filter(|name: &HeaderName| name != CONTENT_LENGTH && !is_about_the_client(name.as_str())),
    );
    names.into_iter().for_each(|name| drop(headers.remove(name)));
}

pub(super) fn prepare_request(
    head: &mut Parts,
    authority: HeaderValue,
    has_body: bool,
    connection: &Connection,
) {
    let headers = &mut head.headers;
    let is_https = came_by_https(headers, connection);
    // The proxy answers `Expect` itself. CGI would make `Proxy` the pod's own HTTP_PROXY.
    remove_all(headers, |name| {
        is_for_one_hop(name)
            || matches!(name, "expect" | "proxy")
            || (!connection.is_trusted && is_about_the_client(name))
    });
    // HTTP/2 may send each cookie by itself, which HTTP/1.1 must not.
    if head.version == Version::HTTP_2
        && headers.contains_key(COOKIE)
        && let Some(cookies) = joined(headers.get_all(COOKIE).iter(), b"; ")
    {
        headers.insert(COOKIE, cookies);
    }
    if has_body && !headers.contains_key(CONTENT_LENGTH) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let own = &connection.peer_text;
    let clients = connection
        .is_trusted
        .then(|| joined(headers.get_all(FORWARDED_FOR).iter().chain([own]), b", "))
        .flatten();
    headers.insert(FORWARDED_FOR, clients.unwrap_or_else(|| own.clone()));
    headers.insert(FORWARDED_PROTO, HeaderValue::from_static(if is_https { "https" } else { "http" }));
    headers.entry(FORWARDED_HOST).or_insert_with(|| authority.clone());
    headers.insert(HOST, authority);
    head.version = Version::HTTP_11;
}

fn joined<'a>(values: impl Iterator<Item = &'a HeaderValue>, separator: &[u8]) -> Option<HeaderValue> {
    HeaderValue::from_bytes(&Vec::from_iter(values.map(HeaderValue::as_bytes)).join(separator)).ok()
}

pub(super) fn prepare_answer(headers: &mut HeaderMap) {
    // The body was read by its chunks, so a length beside them is not to be believed.
    let is_chunked = headers.contains_key(TRANSFER_ENCODING);
    remove_all(headers, |name| is_for_one_hop(name) || (is_chunked && name == "content-length"));
}
