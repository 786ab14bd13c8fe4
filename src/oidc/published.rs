//! What an issuer publishes about itself: its discovery document and its keys.

use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use oauth2::{HttpRequest, HttpResponse};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::http_client;
use crate::model::is_loopback;

/// A login makes up to three requests, and its client waits for 15 s.
const TIME_TO_ANSWER: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A token that names no key is tried with each.
const MAX_KEYS: usize = 100;

/// A CI system's has only the first two.
#[derive(Deserialize)]
pub(super) struct Discovery {
    pub issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub device_authorization_endpoint: Option<String>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

pub(super) struct Published {
    pub discovery: Discovery,
    pub http: Http,
    /// With their ids.
    keys: Vec<(Option<String>, DecodingKey)>,
}

/// Reaches one issuer's addresses. Every error is a clause for a message.
#[derive(Clone)]
pub(super) struct Http {
    client: reqwest::Client,
    allows_plain_loopback: bool,
}

impl Published {
    pub async fn fetch(issuer: &str) -> Result<Self, String> {
        let url = Url::parse(issuer).map_err(|error| error.to_string())?;
        let client = http_client::for_url(&url, None).timeout(TIME_TO_ANSWER).build();
        let client = client.map_err(|error| format!("{:#}", anyhow::Error::from(error)))?;
        let http = Http { client, allows_plain_loopback: url.scheme() == "http" };
        let address = http.checked(&format!("{issuer}/.well-known/openid-configuration"))?;
        let discovery: Discovery = http.get(address, "discovery document").await?;
        if discovery.issuer.trim_end_matches('/') != issuer {
            return Err(format!(
                "its issuer is set to {issuer}, but it calls itself {:.200}",
                discovery.issuer
            ));
        }
        let set: KeySet = http.get(http.checked(&discovery.jwks_uri)?, "set of keys").await?;
        let keys: Vec<_> = set.keys.into_iter().filter_map(signing_key).take(MAX_KEYS).collect();
        if keys.is_empty() {
            return Err("it publishes no key for signatures".to_owned());
        }
        Ok(Self { discovery, http, keys })
    }

    /// The keys that a token with this key id may be signed with.
    pub fn keys_for(&self, id: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        self.keys.iter().filter(move |(own, _)| id.is_none() || own.as_deref() == id).map(|(_, key)| key)
    }
}

/// A set may also hold keys for encryption, as Keycloak's does, and keys of sorts that are unknown here.
fn signing_key(key: Value) -> Option<(Option<String>, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(key).ok()?;
    let is_for_signatures = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
    let key = DecodingKey::from_jwk(&jwk)
        .ok()
        .filter(|key| is_for_signatures && key.family() != AlgorithmFamily::Hmac)?;
    Some((jwk.common.key_id, key))
}

impl Http {
    /// An issuer's own addresses are held to the same standard as it is.
    pub fn checked(&self, address: &str) -> Result<Url, String> {
        let is_safe = |url: &Url| {
            url.scheme() == "https"
                || (self.allows_plain_loopback && url.scheme() == "http" && is_loopback(url))
        };
        Url::parse(address)
            .ok()
            .filter(is_safe)
            .ok_or_else(|| format!("it names {address:.200}, which is no https:// URL"))
    }

    async fn get<T: DeserializeOwned>(&self, url: Url, what: &str) -> Result<T, String> {
        let answer = self.answer_to(reqwest::Request::new(reqwest::Method::GET, url.clone())).await?;
        if !answer.status().is_success() {
            return Err(format!("{url} answered {}", answer.status()));
        }
        serde_json::from_slice(answer.body()).map_err(|_| format!("{url} sent no {what}"))
    }

    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, String> {
        self.answer_to(request.try_into().map_err(|error: reqwest::Error| error.to_string())?).await
    }

    async fn answer_to(&self, request: reqwest::Request) -> Result<HttpResponse, String> {
        let url = request.url().clone();
        let in_words = |error: reqwest::Error| {
            if error.is_timeout() {
                format!("{url} did not answer within {} s", TIME_TO_ANSWER.as_secs())
            } else {
                format!("{url} cannot be reached: {}", anyhow::Error::from(error).root_cause())
            }
        };
        let response = self.client.execute(request).await.map_err(in_words)?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        let body = http_client::body_within(response, MAX_ANSWER_BYTES).await.map_err(in_words)?;
        *answer.body_mut() =
            body.ok_or_else(|| format!("{url} sent more than {} MiB", MAX_ANSWER_BYTES >> 20))?;
        Ok(answer)
    }
}
