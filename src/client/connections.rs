//! The connections to one server: HTTP/1.1, or for an agent a single one of HTTP/2 where the server speaks that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Url, Version};
use tokio::sync::Mutex;

use super::Error;
use super::error::root_cause;
use crate::http_client;

pub(super) struct Connections {
    url: Url,
    name: String,
    roots: Option<Vec<Certificate>>,
    http1: reqwest::Client,
    prefers_one: AtomicBool,
    /// What the server was found to speak. Calls wait here while the first connects, or each would open its own.
    chosen: Mutex<Option<reqwest::Client>>,
    is_distrusted: AtomicBool,
}

impl Connections {
    pub fn new(url: Url, name: &str, roots: Option<&[Certificate]>) -> Result<Self, Error> {
        Ok(Self {
            http1: build(&url, http_client::for_url(&url, roots))?,
            url,
            name: name.to_owned(),
            roots: roots.map(<[_]>::to_vec),
            prefers_one: AtomicBool::new(false),
            chosen: Mutex::default(),
            is_distrusted: AtomicBool::new(false),
        })
    }

    pub fn prefer_one(&self) {
        self.prefers_one.store(true, Ordering::Relaxed);
    }

    /// A call that gives up leaves an HTTP/2 connection open, and on a silent link all later calls would fail too.
    /// So the next call connects again. It also asks again, since the server may be of another version by then.
    pub fn distrust(&self) {
        self.is_distrusted.store(true, Ordering::Relaxed);
    }

    pub async fn client(&self, patience: Duration) -> Result<reqwest::Client, Error> {
        if !self.prefers_one.load(Ordering::Relaxed) {
            return Ok(self.http1.clone());
        }
        let mut chosen = self.chosen.lock().await;
        chosen.take_if(|_| self.is_distrusted.load(Ordering::Relaxed));
        if let Some(client) = &*chosen {
            return Ok(client.clone());
        }
        let client = self.choose(patience / 2).await?;
        self.is_distrusted.store(false, Ordering::Relaxed);
        Ok(chosen.insert(client).clone())
    }

    /// Without TLS there is no way to ask but to try. 0.1.0 and most balancers refuse, or close the connection.
    async fn choose(&self, patience: Duration) -> Result<reqwest::Client, Error> {
        let builder = http_client::for_url_with_http2(&self.url, self.roots.as_deref());
        let http2 = build(&self.url, builder)?;
        match http2.get(format!("{}/healthz", self.name)).timeout(patience).send().await {
            Ok(response) if response.version() == Version::HTTP_2 => Ok(http2),
            Err(error) if error.is_connect() => Err(Error::transport(&self.name, &error)),
            Ok(_) | Err(_) => Ok(self.http1.clone()),
        }
    }
}

fn build(url: &Url, builder: ClientBuilder) -> Result<reqwest::Client, Error> {
    builder
        .build()
        .map_err(|error| Error::setting(format!("cannot set up a client for {url}: {}", root_cause(&error))))
}
