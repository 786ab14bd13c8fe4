//! Fetching an artifact over HTTP(S).

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, Response, StatusCode, Url};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::backoff::Backoff;
use crate::http_client;
use crate::model::{Size, Span};

/// A roll fails on a pod's first `failed`, so a hiccup of the file server must not show as one.
const RETRIES: u32 = 3;
/// With a factor of four, the three pauses bridge about eight seconds.
const FIRST_PAUSE: Duration = Duration::from_millis(750);
const LONGEST_PAUSE: Duration = Duration::from_millis(7500);
/// For a server that trickles just fast enough not to count as silent.
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(3600);
const MOST_REDIRECTS: usize = 10;
const WRITE_BUFFER_BYTES: usize = 256 * 1024;

#[derive(Debug)]
pub struct Downloader {
    /// How long a server may be silent.
    timeout: Span,
    /// Made when first needed, since the system's certificates take time and memory.
    client: OnceLock<Client>,
}

enum Fault {
    Transient(anyhow::Error),
    Permanent(anyhow::Error),
}

impl Downloader {
    pub fn new(timeout: Span) -> Self {
        Self { timeout, client: OnceLock::new() }
    }

    /// `headers` go to the host of `url` alone.
    pub async fn fetch(&self, url: &Url, headers: &HeaderMap, to: &Path, max_size: Size) -> Result<()> {
        let client = self.client()?;
        let mut backoff = Backoff::jittered(FIRST_PAUSE, LONGEST_PAUSE).growing_by(4);
        let mut retries_left = RETRIES;
        loop {
            match self.try_once(client, url, headers, to, max_size).await {
                Ok(()) => return Ok(()),
                Err(Fault::Transient(error)) if retries_left > 0 => {
                    tracing::warn!("a download failed and will be tried again: {error:#}");
                    retries_left -= 1;
                    backoff.wait().await;
                }
                Err(Fault::Transient(error) | Fault::Permanent(error)) => return Err(error),
            }
        }
    }

    /// Fails only if the server turns these headers away. An artifact that is installed does not need it otherwise.
    pub async fn check_access(&self, url: &Url, headers: &HeaderMap) -> Result<()> {
        match self.get(self.client()?, url, headers).await.map(|response| response.status()) {
            Ok(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => {
                Err(anyhow!("the server answered {status}"))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }

    async fn try_once(
        &self,
        client: &Client,
        url: &Url,
        headers: &HeaderMap,
        to: &Path,
        max_size: Size,
    ) -> Result<(), Fault> {
        let mut response = self.get(client, url, headers).await?;
        let status = response.status();
        if status != StatusCode::OK {
            let is_transient = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
            let error = anyhow!("the server answered {status}");
            return Err(if is_transient { Fault::Transient(error) } else { Fault::Permanent(error) });
        }
        let check_size = |bytes: u64| {
            if bytes > max_size.0 {
                return Err(Fault::Permanent(anyhow!("it is over {max_size} (--max-artifact-size)")));
            }
            Ok(())
        };
        check_size(response.content_length().unwrap_or(0))?;
        let unwritable = |error: std::io::Error| Fault::Permanent(error.into());
        let file = tokio::fs::File::create(to).await.map_err(unwritable)?;
        let mut file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
        let mut bytes = 0;
        while let Some(chunk) = response.chunk().await.map_err(|error| self.connection_fault(error))? {
            bytes += chunk.len() as u64;
            check_size(bytes)?;
            file.write_all(&chunk).await.map_err(unwritable)?;
        }
        file.flush().await.map_err(unwritable)
    }

    /// The library would send all but a few well-known headers on to another host. So it stops at a redirect
    /// to one, which is followed here by a request without them.
    async fn get(&self, client: &Client, url: &Url, headers: &HeaderMap) -> Result<Response, Fault> {
        let mut request = client.get(url.clone()).headers(headers.clone());
        for _ in 0..=MOST_REDIRECTS {
            let response = request.send().await.map_err(|error| self.connection_fault(error))?;
            match redirect_of(&response) {
                Some(next) => request = client.get(next),
                None => return Ok(response),
            }
        }
        Err(Fault::Permanent(anyhow!("too many redirects")))
    }

    /// Only the last cause, since the others repeat the URL with its credentials.
    fn connection_fault(&self, error: reqwest::Error) -> Fault {
        if error.is_timeout() {
            return Fault::Transient(anyhow!("it timed out (--download-timeout is {})", self.timeout));
        }
        Fault::Transient(anyhow!("{}", anyhow::Error::new(error.without_url()).root_cause()))
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = http_client::for_downloads(|builder| {
            builder
                .connect_timeout(self.timeout.duration())
                .read_timeout(self.timeout.duration())
                .timeout(LONGEST_DOWNLOAD)
                .redirect(Policy::custom(follow_within_one_host))
                .pool_max_idle_per_host(0)
        });
        let client = client.context("cannot set up downloads")?;
        Ok(self.client.get_or_init(|| client))
    }
}

fn follow_within_one_host(attempt: Attempt) -> Action {
    if attempt.previous().len() > MOST_REDIRECTS {
        return attempt.error("too many redirects");
    }
    let stays = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
    if stays { attempt.follow() } else { attempt.stop() }
}

fn redirect_of(response: &Response) -> Option<Url> {
    let target = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(str::from_utf8(target.as_bytes()).ok()?).ok()
}
