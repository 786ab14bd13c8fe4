//! HTTP on connections that the benchmark counts and owns.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::client::conn::http2;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;

/// As many as the load generator uses, and two for the caller's own requests.
const POOL_SIZE: usize = 34;

pub struct Endpoint {
    pub address: SocketAddr,
    pub authorization: String,
    pub tls: Option<TlsConnector>,
}

/// HTTP/1.1. It connects when it is first used, and again after a failure.
pub struct Connection {
    endpoint: Arc<Endpoint>,
    sender: Option<SendRequest<Full<Bytes>>>,
}

/// HTTP/2 without TLS. Its clones share one connection.
#[derive(Clone)]
pub struct Multiplexed {
    endpoint: Arc<Endpoint>,
    sender: http2::SendRequest<Full<Bytes>>,
}

#[derive(Clone)]
pub struct Pool {
    pub endpoint: Arc<Endpoint>,
    idle: Arc<Mutex<Vec<Connection>>>,
    room: Arc<Semaphore>,
}

/// A streamed reply, line by line.
pub struct Lines {
    body: Incoming,
    buffer: Vec<u8>,
    _connection: Option<Connection>,
}

impl Endpoint {
    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    fn request(&self, method: &str, target: &str) -> hyper::http::request::Builder {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        (Request::builder().method(method).uri(target))
            .header("authorization", &self.authorization)
            .header("rollfarm-agent-version", env!("CARGO_PKG_VERSION"))
            .header("content-type", media_type)
    }

    async fn connect(&self) -> anyhow::Result<SendRequest<Full<Bytes>>> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => shake_hands(tls.connect(self.address.ip().into(), stream).await?).await,
            None => shake_hands(stream).await,
        }
    }
}

async fn shake_hands(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> anyhow::Result<SendRequest<Full<Bytes>>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

impl Connection {
    pub fn to(endpoint: &Arc<Endpoint>) -> Self {
        Self { endpoint: endpoint.clone(), sender: None }
    }

    async fn begin(&mut self, method: &str, path: &str, body: Bytes) -> anyhow::Result<Response<Incoming>> {
        let mut kept = self.sender.take();
        if let Some(sender) = &mut kept
            && sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut sender = match kept {
            Some(sender) => sender,
            None => self.endpoint.connect().await?,
        };
        let request = self.endpoint.request(method, path).header("host", "127.0.0.1");
        let response = sender.send_request(request.body(Full::new(body))?).await?;
        self.sender = Some(sender);
        Ok(response)
    }

    /// The body of a 2xx reply. Any other is an error.
    pub async fn send(&mut self, method: &str, path: &str, body: impl Into<Bytes>) -> anyhow::Result<Bytes> {
        let response = self.begin(method, path, body.into()).await?;
        let (status, body) = (response.status(), response.into_body().collect().await?.to_bytes());
        ensure!(status.is_success(), "{method} {path}: {status} {}", String::from_utf8_lossy(&body));
        Ok(body)
    }

    pub async fn stream(mut self, path: &str) -> anyhow::Result<Lines> {
        let response = self.begin("GET", path, Bytes::new()).await?;
        ensure!(response.status().is_success(), "GET {path}: {}", response.status());
        Ok(Lines { body: response.into_body(), buffer: Vec::new(), _connection: Some(self) })
    }
}

impl Multiplexed {
    pub async fn to(endpoint: &Arc<Endpoint>) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(endpoint.address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { endpoint: endpoint.clone(), sender })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub fn request(&self, method: &str, path: &str) -> hyper::http::request::Builder {
        self.endpoint.request(method, &self.endpoint.url(path))
    }

    pub async fn send(
        &self,
        request: hyper::http::request::Builder,
        body: impl Into<Bytes>,
    ) -> anyhow::Result<Response<Incoming>> {
        Ok(self.sender.clone().send_request(request.body(Full::new(body.into()))?).await?)
    }

    pub async fn stream(&self, path: &str) -> anyhow::Result<Lines> {
        let response = self.send(self.request("GET", path), "").await?;
        ensure!(response.status().is_success(), "GET {path}: {}", response.status());
        Ok(Lines { body: response.into_body(), buffer: Vec::new(), _connection: None })
    }
}

impl Lines {
    /// Waits for more of the stream, and hands over its whole lines. False at its end.
    pub async fn read(&mut self, mut take: impl FnMut(&[u8])) -> bool {
        let Some(Ok(frame)) = self.body.frame().await else { return false };
        self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &self.buffer) {
            take(&self.buffer[start..end]);
            start = end + 1;
        }
        self.buffer = self.buffer.split_off(start);
        true
    }
}

impl Pool {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), idle: Arc::default(), room: Arc::new(Semaphore::new(POOL_SIZE)) }
    }

    pub async fn send(&self, method: &str, path: &str, body: impl Into<Bytes>) -> anyhow::Result<Bytes> {
        let _turn = self.room.acquire().await?;
        let mut connection = self.idle.lock().pop().unwrap_or_else(|| Connection::to(&self.endpoint));
        let reply = connection.send(method, path, body).await;
        self.idle.lock().push(connection);
        reply
    }

    /// A request that must succeed.
    pub async fn json(&self, method: &str, path: &str, body: &Value) -> Value {
        serde_json::from_slice(&self.send(method, path, body.to_string()).await.unwrap()).unwrap_or_default()
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.send("GET", path, "").await.unwrap()).unwrap()
    }

    pub async fn stream(&self, path: &str) -> Lines {
        Connection::to(&self.endpoint).stream(path).await.unwrap()
    }
}
