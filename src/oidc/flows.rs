//! How a person proves who they are: by a browser that comes back with a code, or by a device code.
//!
//! The client holds all that links the two ends of a login, so the servers remember nothing in between.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, DeviceAuthorizationUrl,
    ErrorResponse, ExtraTokenFields, HttpRequest, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RequestTokenError, Scope, StandardDeviceAuthorizationResponse, StandardRevocableToken,
    StandardTokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use url::Url;

use super::Failure;
use super::issuer::Issuer;
use super::published::{Http, Published};
use crate::model::{BrowserLogin, Claims, DeviceLogin, FieldError, IdentityProviderSpec, SecretBytes, Sha};

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;
type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

/// The logins of one provider for people.
pub(crate) struct Flows<'a> {
    issuer: Arc<Issuer>,
    provider: &'a IdentityProviderSpec,
    client_secret: Option<SecretBytes>,
}

impl<'a> Flows<'a> {
    pub fn new(
        issuer: Arc<Issuer>,
        provider: &'a IdentityProviderSpec,
        client_secret: Option<SecretBytes>,
    ) -> Self {
        Self { issuer, provider, client_secret }
    }

    pub async fn begin_in_browser(&self, redirect_uri: &str) -> Result<BrowserLogin, Failure> {
        let back_to = redirect_url(redirect_uri)?;
        let published = self.issuer.published().await?;
        let address = endpoint(&published, published.discovery.authorization_endpoint.as_ref(), "a browser")?;
        let client =
            self.client(&published).set_auth_uri(AuthUrl::from_url(address)).set_redirect_uri(back_to);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(self.scopes())
            .set_pkce_challenge(challenge);
        let (url, state) = request.add_extra_param("nonce", nonce_for(verifier.secret())).url();
        Ok(BrowserLogin {
            url: url.into(),
            state: state.into_secret(),
            code_verifier: verifier.into_secret(),
        })
    }

    pub async fn finish_in_browser(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Claims, Failure> {
        let back_to = redirect_url(redirect_uri)?;
        let _turn = self.issuer.turn()?;
        let published = self.issuer.published().await?;
        let address = endpoint(&published, published.discovery.token_endpoint.as_ref(), "a browser")?;
        let client =
            self.client(&published).set_token_uri(TokenUrl::from_url(address)).set_redirect_uri(back_to);
        let request = client.exchange_code(AuthorizationCode::new(code.to_owned()));
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()));
        let http = |request| send(published.http.clone(), request);
        let claims = self.claims_in(request.request_async(&http).await.map_err(failure_of)?).await?;
        if claims.text("nonce") != Some(&nonce_for(verifier)) {
            return Err(Failure::BadToken("its nonce is another login's".to_owned()));
        }
        Ok(claims)
    }

    pub async fn begin_on_device(&self) -> Result<DeviceLogin, Failure> {
        let _turn = self.issuer.turn()?;
        let published = self.issuer.published().await?;
        let address = endpoint(
            &published,
            published.discovery.device_authorization_endpoint.as_ref(),
            "a device code",
        )?;
        let client =
            self.client(&published).set_device_authorization_url(DeviceAuthorizationUrl::from_url(address));
        let http = |request| send(published.http.clone(), request);
        let request = client.exchange_device_code().add_scopes(self.scopes());
        let codes: StandardDeviceAuthorizationResponse =
            request.request_async(&http).await.map_err(failure_of)?;
        let url =
            codes.verification_uri_complete().map_or(codes.verification_uri().as_str(), |url| url.secret());
        Ok(DeviceLogin {
            url: published.http.checked(url).map_err(Failure::Broken)?.into(),
            user_code: codes.user_code().secret().clone(),
            device_code: codes.device_code().secret().clone(),
            interval: codes.interval().as_secs(),
            expires_in: codes.expires_in().as_secs(),
        })
    }

    /// The library would ask again and again. Here the client does that, so the first pause ends the try.
    pub async fn finish_on_device(&self, device_code: &str) -> Result<Claims, Failure> {
        let _turn = self.issuer.turn()?;
        let published = self.issuer.published().await?;
        let address = endpoint(&published, published.discovery.token_endpoint.as_ref(), "a device code")?;
        let codes = json!({"device_code": device_code, "user_code": "", "verification_uri": address.as_str(), "expires_in": 60, "interval": 1});
        let codes: StandardDeviceAuthorizationResponse =
            serde_json::from_value(codes).map_err(|error| Failure::Broken(error.to_string()))?;
        let client = self.client(&published).set_token_uri(TokenUrl::from_url(address));

        let (end_with, mut ended) = mpsc::channel(1);
        let http = |request| {
            let (sent, end_with) = (send(published.http.clone(), request), end_with.clone());
            async move {
                sent.await.inspect_err(|error| drop(end_with.try_send(Failure::Broken(error.to_string()))))
            }
        };
        let pause = |pause: Duration| {
            drop(end_with.try_send(if pause > codes.interval() {
                Failure::SlowDown
            } else {
                Failure::Pending
            }));
            pending()
        };
        let tokens = tokio::select! {
            tokens = client.exchange_device_access_token(&codes).request_async(&http, pause, None) => tokens.map_err(failure_of)?,
            Some(failure) = ended.recv() => return Err(failure),
        };
        self.claims_in(tokens).await
    }

    fn client_id(&self) -> &str {
        self.provider.client_id.as_deref().unwrap_or_default()
    }

    fn client(&self, published: &Published) -> Client {
        let client = Client::new(ClientId::new(self.client_id().to_owned()));
        let Some(secret) = &self.client_secret else { return client };
        let secret = ClientSecret::new(String::from_utf8_lossy(secret.expose()).trim().to_owned());
        // The standard's default is the header.
        let methods = published.discovery.token_endpoint_auth_methods_supported.as_ref();
        let takes_header =
            methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        client.set_client_secret(secret).set_auth_type(if takes_header {
            AuthType::BasicAuth
        } else {
            AuthType::RequestBody
        })
    }

    fn scopes(&self) -> Vec<Scope> {
        let others =
            self.provider.scopes.clone().unwrap_or_else(|| ["email", "profile"].map(String::from).into());
        ["openid".to_owned()]
            .into_iter()
            .chain(others.into_iter().filter(|scope| scope != "openid"))
            .map(Scope::new)
            .collect()
    }

    async fn claims_in(&self, tokens: Tokens) -> Result<Claims, Failure> {
        let id_token = tokens.extra_fields().id_token.as_ref();
        let id_token = id_token.ok_or_else(|| Failure::Broken("its answer has no ID token".to_owned()))?;
        self.issuer.verify(id_token, &[self.client_id()]).await
    }
}

/// It ties the ID token to whoever began the login, also with a provider that ignores PKCE.
fn nonce_for(verifier: &str) -> String {
    Sha::of(format!("nonce {verifier}").as_bytes()).to_string()
}

fn redirect_url(text: &str) -> Result<RedirectUrl, Failure> {
    RedirectUrl::new(text.to_owned())
        .map_err(|error| Failure::Invalid(FieldError::new("redirect_uri", error)))
}

fn endpoint(published: &Published, address: Option<&String>, way: &str) -> Result<Url, Failure> {
    let missing = || Failure::Invalid(FieldError::new("provider", format!("it offers no login by {way}")));
    published.http.checked(address.ok_or_else(missing)?).map_err(Failure::Broken)
}

async fn send(http: Http, request: HttpRequest) -> io::Result<oauth2::HttpResponse> {
    let answer = http.send(request).await.map_err(io::Error::other)?;
    if answer.status().is_server_error() {
        return Err(io::Error::other(format!("it answered {}", answer.status())));
    }
    Ok(answer)
}

fn failure_of(error: RequestTokenError<io::Error, impl ErrorResponse>) -> Failure {
    match error {
        RequestTokenError::ServerResponse(refusal) => {
            Failure::Declined(format!("{:.300}", refusal.to_string()))
        }
        RequestTokenError::Request(error) => Failure::Broken(error.to_string()),
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
            Failure::Broken("its answer is not one of OAuth".to_owned())
        }
    }
}
