//! One issuer: keeping its keys fresh, and checking its tokens with them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::published::Published;
use super::{Failure, signatures};
use crate::model::Claims;

/// A key that the issuer has withdrawn is believed for this long at most.
const KEYS_LAST: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key id, and each is a reason to fetch the keys again.
const FETCHES: Quota =
    Quota::per_minute(NonZeroU32::new(12).unwrap()).allow_burst(NonZeroU32::new(3).unwrap());
/// The requests about codes that may be under way to one issuer.
const TURNS: usize = 32;
/// How far its clock and ours may differ.
const LEEWAY_SECONDS: u64 = 30;

pub(crate) struct Issuer {
    url: String,
    /// What it last published, and when that was fetched.
    good: Mutex<Option<(Instant, Arc<Published>)>>,
    /// When the last fetch ended, and how. It is held during a fetch, so that all who wait meanwhile share the result.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Fetched)>>,
    fetches: DefaultDirectRateLimiter,
    turns: Semaphore,
}

type Fetched = Result<Arc<Published>, String>;

impl Issuer {
    pub(super) fn new(url: &str) -> Self {
        signatures::install();
        Self {
            url: url.to_owned(),
            good: Mutex::default(),
            last_fetch: tokio::sync::Mutex::default(),
            fetches: RateLimiter::direct(FETCHES),
            turns: Semaphore::new(TURNS),
        }
    }

    pub(super) fn turn(&self) -> Result<SemaphorePermit<'_>, Failure> {
        self.turns.try_acquire().map_err(|_| Failure::Busy)
    }

    pub(super) async fn published(self: &Arc<Self>) -> Result<Arc<Published>, Failure> {
        match self.fresh() {
            Some(published) => Ok(published),
            None => self.fetch().await,
        }
    }

    fn fresh(&self) -> Option<Arc<Published>> {
        self.good.lock().clone().filter(|(at, _)| at.elapsed() < KEYS_LAST).map(|(_, published)| published)
    }

    /// Past the rate of fetches, it gives the result of the last one.
    async fn fetch(self: &Arc<Self>) -> Result<Arc<Published>, Failure> {
        let (issuer, asked_at) = (self.clone(), Instant::now());
        // A caller who hung up would otherwise use up the rate and leave no keys.
        let fetch = tokio::spawn(async move {
            let mut last = issuer.last_fetch.lock().await;
            let is_shared = last.as_ref().is_some_and(|(ended_at, _)| *ended_at > asked_at);
            if (is_shared || issuer.fetches.check().is_err())
                && let Some((_, result)) = &*last
            {
                return result.clone();
            }
            let result = Published::fetch(&issuer.url).await.map(Arc::new);
            *last = Some((Instant::now(), result.clone()));
            result.inspect(|published| *issuer.good.lock() = Some((Instant::now(), published.clone())))
        });
        fetch.await.map_err(|error| error.to_string()).flatten().map_err(Failure::Broken)
    }

    /// The claims of a token that this issuer has signed for one of these audiences, and that is good now.
    pub async fn verify(self: &Arc<Self>, token: &str, audiences: &[&str]) -> Result<Claims, Failure> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Failure::BadToken("it is no JWT, or it is not signed in a known way".to_owned()))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Failure::BadToken(format!(
                "{:?} needs a shared secret, and proves nothing",
                header.alg
            )));
        }
        let with = |published: &Published| decode(token, &header, published, audiences);
        // The issuer may have new keys, under new ids or under the old ones.
        let decoded = match self.fresh().and_then(|published| with(&published)) {
            Some(decoded) => Some(decoded),
            None => with(&*self.fetch().await?),
        };
        let unsigned = || {
            format!(
                "no key of the issuer's has signed it (its key id is {:.100})",
                header.kid.as_deref().unwrap_or("absent")
            )
        };
        decoded.ok_or_else(unsigned).flatten().map_err(Failure::BadToken)
    }
}

/// `None` if none of the keys has signed it.
fn decode(
    token: &str,
    header: &Header,
    published: &Published,
    audiences: &[&str],
) -> Option<Result<Claims, String>> {
    let issuer = published.discovery.issuer.as_str();
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    validation.set_audience(audiences);
    validation.set_issuer(&[issuer]);
    // Google's tokens may name it without the scheme.
    if issuer == "https://accounts.google.com" {
        validation.set_issuer(&[issuer, "accounts.google.com"]);
    }
    validation.validate_nbf = true;
    validation.leeway = LEEWAY_SECONDS;
    let mut results = published
        .keys_for(header.kid.as_deref())
        .map(|key| jsonwebtoken::decode::<Claims>(token, key, &validation));
    let result = results
        .find(|result| !matches!(result, Err(error) if *error.kind() == ErrorKind::InvalidSignature))?;
    Some(result.map(|data| data.claims).map_err(|error| in_words(&error, issuer, audiences)))
}

fn in_words(error: &Error, issuer: &str, audiences: &[&str]) -> String {
    match error.kind() {
        ErrorKind::ExpiredSignature => "it has expired".to_owned(),
        ErrorKind::ImmatureSignature => "it is not good yet: check this server's clock".to_owned(),
        ErrorKind::InvalidAudience => format!("its audience is not {}", audiences.join(" or ")),
        ErrorKind::InvalidIssuer => format!("its issuer is not {issuer}"),
        _ => error.to_string(),
    }
}
