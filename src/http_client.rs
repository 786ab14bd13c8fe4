//! Where every outgoing HTTP client begins.
//!
//! reqwest's defaults do not suit a program that carries tokens and runs on bare hosts. It sends even
//! loopback traffic through a proxy, follows redirects, and loads the system's certificates, which is
//! slow and fails where there are none. Each function here settles those for one sort of destination.
//! Time limits are the caller's business.

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url};

use crate::model::is_loopback;

const USER_AGENT: &str = concat!("rollfarm/", env!("CARGO_PKG_VERSION"));

/// For requests to the host of `url` alone. No redirect is followed, so a credential goes nowhere else.
///
/// With `roots`, that host's certificate must come from one of them, and not from the system's.
pub(crate) fn for_url(url: &Url, roots: Option<&[Certificate]>) -> ClientBuilder {
    aimed_at(builder(), url, roots)
}

/// The same with HTTP/2. With TLS the host may still choose HTTP/1.1; without, one that lacks HTTP/2 fails.
pub(crate) fn for_url_with_http2(url: &Url, roots: Option<&[Certificate]>) -> ClientBuilder {
    let builder = aimed_at(of_any_version(), url, roots);
    if url.scheme() == "http" { builder.http2_prior_knowledge() } else { builder }
}

fn aimed_at(builder: ClientBuilder, url: &Url, roots: Option<&[Certificate]>) -> ClientBuilder {
    let mut builder = builder.redirect(Policy::none());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    match roots {
        _ if url.scheme() == "http" => builder.tls_certs_only([]),
        Some(roots) => builder.tls_certs_only(roots.to_vec()),
        None => builder,
    }
}

/// For programs on this host, at any of its addresses: no proxy, no redirect and no root certificate.
pub(crate) fn for_this_host() -> ClientBuilder {
    builder().redirect(Policy::none()).no_proxy().tls_certs_only([])
}

/// For files from anywhere. Redirects are followed, and `configure` adds the caller's own settings.
pub(crate) fn for_downloads(configure: impl Fn(ClientBuilder) -> ClientBuilder) -> reqwest::Result<Client> {
    let configured = || {
        // A `Referer` would give a signed URL away to the target of a redirect.
        let mut builder = builder().referer(false).no_proxy();
        for proxy in proxies_except_for_loopback() {
            builder = builder.proxy(proxy);
        }
        configure(builder)
    };
    // A host without any root certificate can still use plain HTTP.
    configured().build().or_else(|_| configured().tls_certs_only([]).build())
}

/// The whole body of a reply from a server that is not ours. `None` if it is longer than `most` bytes.
pub(crate) async fn body_within(
    mut response: reqwest::Response,
    most: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// With HTTP/1.1 a request that times out takes its connection with it, so a silent link is never used again.
fn builder() -> ClientBuilder {
    of_any_version().http1_only()
}

fn of_any_version() -> ClientBuilder {
    install_crypto();
    Client::builder().user_agent(USER_AGENT)
}

/// The proxies that the usual variables name. One that is no URL is left out.
fn proxies_except_for_loopback() -> Vec<Proxy> {
    let variable = |name: &str| std::env::var(name).or_else(|_| std::env::var(name.to_uppercase())).ok();
    let exempt = format!("localhost,127.0.0.0/8,::1,{}", variable("no_proxy").unwrap_or_default());
    let for_http = variable("http_proxy").and_then(|url| Proxy::http(url).ok());
    let for_https = variable("https_proxy").and_then(|url| Proxy::https(url).ok());
    let proxies = for_http.into_iter().chain(for_https);
    proxies.map(|proxy| proxy.no_proxy(NoProxy::from_string(&exempt))).collect()
}

/// The one TLS provider, for servers and clients alike.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is what sqlx is built with here")]
pub(crate) fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Makes [`crypto`] the process's default, unless the program that embeds the client has chosen its own.
pub(crate) fn install_crypto() {
    let _ = crypto().install_default();
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Redirects `/moved` to `/`, where it answers with the head of the request.
    async fn echo_server() -> Url {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            loop {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    assert_ne!(stream.read_line(&mut head).await.unwrap(), 0);
                }
                let status =
                    if head.starts_with("GET /moved") { "302 Found\r\nlocation: /" } else { "200 OK" };
                let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{head}");
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        url.parse().unwrap()
    }

    #[tokio::test]
    async fn only_downloads_follow_a_redirect_and_every_client_names_its_version() {
        let moved = echo_server().await.join("moved").unwrap();
        let clients = [
            (for_url(&moved, None).build(), 302),
            (for_this_host().build(), 302),
            (for_downloads(|builder| builder), 200),
        ];
        for (client, status) in clients {
            let response = client.unwrap().get(moved.clone()).send().await.unwrap();
            assert_eq!(response.status(), status);
            let head = response.text().await.unwrap();
            assert!(
                head.contains(&format!("user-agent: rollfarm/{}\r\n", env!("CARGO_PKG_VERSION"))),
                "{head}"
            );
            assert!(!head.contains("referer"), "{head}");
        }
    }
}
