//! One request: sent, and sent again to the next server where that is safe.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, IF_MATCH, WARNING};
use reqwest::{Method, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::servers::Server;
use super::{Client, Error, Query, warning};

pub(super) const CLUSTER_HEADER: &str = "rollfarm-cluster";

pub(super) struct Call {
    method: Method,
    /// Below `/v1/`.
    path: String,
    query: Query,
    /// With its content type.
    body: Option<(&'static str, Bytes)>,
    header: Option<(&'static str, String)>,
    /// Whether sending it twice does no more than sending it once.
    repeatable: bool,
    /// How long the server is asked to hold the request, on top of the client's patience.
    held_for: Duration,
}

impl Call {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        let repeatable = method == Method::GET;
        let (path, query) = (path.into(), Query::default());
        Self { method, path, query, body: None, header: None, repeatable, held_for: Duration::ZERO }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    /// A `POST` that takes effect once, however often it is sent.
    pub fn post_once(path: impl Into<String>) -> Self {
        Self::post_under(path, Uuid::new_v4())
    }

    /// A `POST` that takes effect once for this key.
    pub fn post_under(path: impl Into<String>, key: Uuid) -> Self {
        let header = Some(("idempotency-key", key.to_string()));
        Self { header, ..Self::new(Method::POST, path) }.repeatable()
    }

    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub fn only_if_absent(self) -> Self {
        Self { header: Some(("if-none-match", "*".to_owned())), ..self }
    }

    pub fn query(self, query: Query) -> Self {
        Self { query, ..self }
    }

    pub fn held_for(self, held_for: Duration) -> Self {
        Self { held_for, ..self }
    }

    pub fn body(self, body: &impl Serialize) -> Result<Self, Error> {
        let json = serde_json::to_vec(body).map_err(|error| Error::setting(error.to_string()))?;
        Ok(Self { body: Some(("application/json", json.into())), ..self })
    }

    pub fn yaml(self, yaml: String) -> Self {
        Self { body: Some(("application/yaml", yaml.into())), ..self }
    }
}

impl Client {
    /// Makes the call and reads its reply. A reply without a body reads as `()`.
    pub(super) async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        // A call that cannot be sent twice would never get past a silent server, so find a live one first.
        if !call.repeatable && self.servers.all().len() > 1 {
            self.call_any::<serde::de::IgnoredAny>(Call::get("info")).await?;
        }
        self.call_any(call).await
    }

    async fn call_any<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        let count = self.servers.all().len();
        let mut backoff = self.backoff();
        let mut tries = 0;
        loop {
            let server = self.servers.current();
            let error = match self.call_one(server, &call).await {
                Err(error) if error.is_transient() => error,
                outcome => return outcome,
            };
            self.servers.leave(server);
            tries += 1;
            // A lone server gets a second try, since a pooled connection may have gone stale.
            let worth_another = tries < count || (tries == 1 && !error.is_silence());
            if !(worth_another && (call.repeatable || error.was_never_sent())) {
                return Err(error);
            }
            backoff.wait().await;
        }
    }

    async fn call_one<T: DeserializeOwned>(&self, server: &Server, call: &Call) -> Result<T, Error> {
        let exchange = async {
            let response = self.send(server, call).await?;
            response.bytes().await.map_err(|error| Error::transport(&server.name, &error))
        };
        let body = within(self.patience.saturating_add(call.held_for), server, exchange).await??;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|error| Error::unreadable(&server.name, error))
    }

    /// Sends the call to one server, with no time limit. Any status but 2xx is an error.
    pub(super) async fn send(&self, server: &Server, call: &Call) -> Result<Response, Error> {
        let mut request = server
            .http
            .request(call.method.clone(), format!("{}/v1/{}", server.name, call.path))
            .query(call.query.pairs())
            .header(AUTHORIZATION, self.authorization.clone());
        if let Some(cluster_id) = self.cluster_id {
            request = request.header(CLUSTER_HEADER, cluster_id.to_string());
        }
        if let Some((name, value)) = &call.header {
            request = request.header(*name, value);
        }
        if let Some((content_type, body)) = &call.body {
            request = request.header(CONTENT_TYPE, *content_type).body(body.clone());
        }
        if call.method != Method::GET {
            if let Some(version) = self.if_match {
                request = request.header(IF_MATCH, format!("\"{version}\""));
            }
            if self.dry_run {
                request = request.query(&[("dry_run", "true")]);
            }
        }

        let response = request.send().await.map_err(|error| Error::transport(&server.name, &error))?;
        for header in response.headers().get_all(WARNING) {
            for text in warning::texts(&String::from_utf8_lossy(header.as_bytes())) {
                (self.on_warning)(&text);
            }
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.map_err(|error| Error::transport(&server.name, &error))?;
        Err(Error::refused(&server.name, status, &body))
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    server: &Server,
    work: impl Future<Output = T>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work).await.map_err(|_| Error::silent(&server.name, limit))
}
