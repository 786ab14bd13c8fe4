//! An agent that reaches its server through an HTTP proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

pub struct HttpProxy {
    pub url: String,
    _serving: AbortOnDropHandle<()>,
}

impl HttpProxy {
    /// Answers with what `rewrite` makes of the server's reply.
    pub async fn before<F: Future<Output = Response> + Send + 'static>(
        server: &Api,
        rewrite: impl Fn(reqwest::Response) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let real = server.url().to_owned();
        let forward = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let request = client.request(head.method, format!("{real}{}", head.uri)).headers(head.headers);
            let reply = request.body(body).send().await.unwrap();
            rewrite(reply).await
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let serving =
            tokio::spawn(async { axum::serve(listener, Router::new().fallback(forward)).await.unwrap() });
        Self { url, _serving: AbortOnDropHandle::new(serving) }
    }
}

/// Its status and headers, ready for a body of any length.
pub fn head_of(reply: &reqwest::Response) -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = reply.status();
    *response.headers_mut() = reply.headers().clone();
    response.headers_mut().remove("content-length");
    response
}

#[tokio::test]
async fn a_proxys_error_pages_delay_a_release_and_do_not_roll_it_back() {
    const PAGES: [u16; 4] = [500, 500, 404, 200];
    let (server, shown) = (Server::start().await, Arc::new(AtomicUsize::new(0)));
    let (count, disturbed) = (Arc::clone(&shown), format!("/v1/manifests/{}", sha_of(&v2())));
    let disturb = move |reply: reqwest::Response| {
        let page =
            (reply.url().path() == disturbed).then(|| PAGES.get(count.fetch_add(1, Ordering::Relaxed)));
        std::future::ready(match page.flatten() {
            Some(status) => (StatusCode::from_u16(*status).unwrap(), "<html>Sorry</html>").into_response(),
            None => head_of(&reply).map(|_| Body::from_stream(reply.bytes_stream())),
        })
    };
    let proxy = HttpProxy::before(&server, disturb).await;
    let _agent = Agent::with(&server, "n1", &["--server", &proxy.url]).await;
    server.release_web(&v1(), json!({})).await.expect(200);
    server.release_web(&v2(), json!({})).await.expect(200);
    assert!(shown.load(Ordering::Relaxed) > PAGES.len());
}
