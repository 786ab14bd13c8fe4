//! An issuer of ID tokens on loopback, which can be made to misbehave. The dashboard's tests have a real provider.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri, header};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Api, Call, With, text};

pub struct Issuer {
    pub url: String,
    state: Arc<Mutex<State>>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    key: Option<(String, EcdsaKeyPair)>,
    /// By path. `None` never answers.
    answers: HashMap<String, Option<(u16, String)>>,
    requests: HashMap<String, usize>,
}

/// The first two parts of a JWT.
pub fn unsigned_jwt(header: &Value, claims: &Value) -> String {
    [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

impl Issuer {
    pub const DISCOVERY: &str = "/.well-known/openid-configuration";

    /// As a CI system's, its discovery document has no authorization endpoint.
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let answer = async move |uri: Uri| {
            let answer = {
                let mut state = shared.lock().unwrap();
                *state.requests.entry(uri.path().to_owned()).or_default() += 1;
                state.answers.get(uri.path()).cloned().unwrap_or(Some((404, String::new())))
            };
            let Some((status, body)) = answer else { return std::future::pending().await };
            (StatusCode::from_u16(status).unwrap(), [(header::CONTENT_TYPE, "application/json")], body)
        };
        let serving = async { axum::serve(listener, Router::new().fallback(answer)).await.unwrap() };
        let issuer = Self { url, state, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) };
        issuer.answer(Self::DISCOVERY, 200, issuer.discovery());
        issuer.change_key("first");
        issuer
    }

    /// With the endpoints for people. Its device flow is as Google's, which calls the address `verification_url`.
    pub async fn for_people() -> Self {
        let issuer = Self::start().await;
        let at = |path: &str| format!("{}/{path}", issuer.url);
        let endpoints = json!({"authorization_endpoint": at("auth"), "token_endpoint": at("token"), "device_authorization_endpoint": at("device")});
        issuer.answer(Self::DISCOVERY, 200, issuer.discovery().with(endpoints));
        let codes = json!({"device_code": "long", "user_code": "ABCD-EFGH", "verification_url": at("confirm"), "expires_in": 600, "interval": 1});
        issuer.answer("/device", 200, codes);
        issuer.answer("/token", 428, json!({"error": "authorization_pending"}));
        issuer
    }

    pub fn discovery(&self) -> Value {
        json!({"issuer": self.url, "jwks_uri": format!("{}/keys", self.url), "response_types_supported": ["id_token"]})
    }

    pub fn answer(&self, path: &str, status: u16, body: impl ToString) {
        self.state.lock().unwrap().answers.insert(path.to_owned(), Some((status, body.to_string())));
    }

    pub fn hang(&self, path: &str) {
        self.state.lock().unwrap().answers.insert(path.to_owned(), None);
    }

    pub fn requests_for(&self, path: &str) -> usize {
        self.state.lock().unwrap().requests.get(path).copied().unwrap_or(0)
    }

    /// Signs with a new key, and publishes it beside some that are of no use for that, as Keycloak does.
    pub fn change_key(&self, id: &str) {
        let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let key = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        let key = EcdsaKeyPair::from_pkcs8(algorithm, key.as_ref(), &random).unwrap();
        let [x, y] = [1..33, 33..65].map(|part| URL_SAFE_NO_PAD.encode(&key.public_key().as_ref()[part]));
        let keys = json!([
            {"kty": "RSA", "kid": "enc", "use": "enc", "alg": "RSA-OAEP", "n": "AQAB", "e": "AQAB"},
            {"kty": "from-the-future", "kid": "later"},
            {"kty": "oct", "kid": "shared", "k": URL_SAFE_NO_PAD.encode("shared")},
            {"kty": "EC", "kid": id, "crv": "P-256", "x": x, "y": y},
        ]);
        self.answer("/keys", 200, json!({"keys": keys}));
        self.state.lock().unwrap().key = Some((id.to_owned(), key));
    }

    pub fn public_key(&self) -> Vec<u8> {
        self.state.lock().unwrap().key.as_ref().unwrap().1.public_key().as_ref().to_vec()
    }

    /// These claims, and any of those that a good token for the audience `rollfarm` needs.
    pub fn claims(&self, claims: Value) -> Value {
        let now = chrono::Utc::now().timestamp();
        json!({"iss": self.url, "aud": "rollfarm", "sub": "job", "iat": now, "exp": now + 3600}).with(claims)
    }

    pub fn id_token(&self, claims: Value) -> String {
        self.id_token_with(json!({}), claims)
    }

    pub fn id_token_with(&self, header: Value, claims: Value) -> String {
        let state = self.state.lock().unwrap();
        let (id, key) = state.key.as_ref().unwrap();
        let message = unsigned_jwt(
            &json!({"alg": "ES256", "typ": "JWT", "kid": id}).with(header),
            &self.claims(claims),
        );
        let signature = key.sign(&SystemRandom::new(), message.as_bytes()).unwrap();
        format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    /// Has its token endpoint take any code, and give an ID token with these claims.
    pub fn accept_codes(&self, claims: Value) {
        self.answer(
            "/token",
            200,
            json!({"access_token": "a", "token_type": "Bearer", "id_token": self.id_token(claims)}),
        );
    }

    /// The body of a provider with these rules.
    pub fn provider(&self, rules: Value) -> Value {
        json!({"issuer": self.url, "audience": "rollfarm", "rules": rules})
    }
}

impl Api {
    /// With no token, at the provider `ci`.
    pub fn log_in(&self, id_token: &str) -> Call {
        self.post("/v1/logins", json!({"provider": "ci", "id_token": id_token}))
            .without_header("authorization")
    }

    /// The same server, called with the token of a login.
    pub async fn logged_in(&self, id_token: &str) -> Self {
        self.with_token(text(&self.log_in(id_token).await.expect(201)["secret"]))
    }
}
