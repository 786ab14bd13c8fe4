//! Signing in and out.
//!
//! However a login begins, it ends with an ID token whose claims a rule matches, and gives an ordinary token. So
//! rights, revocation and the audit log need to know nothing of providers.

mod grant;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use utoipa::openapi::HttpMethod;

use crate::api::framework::call::Call;
use crate::api::framework::decision::Decision;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::limits::{self, RequestClass};
use crate::api::framework::route::Route;
use crate::api::framework::{reply, resource, rights, write};
use crate::metrics::METRICS;
use crate::model::{
    BrowserLogin, BrowserLoginRequest, Claims, DeviceLogin, DeviceLoginRequest, Fleet, IdentityProvider,
    Kind, LoginChoice, LoginChoices, LoginRequest, Name, Token, Txn,
};
use crate::oidc::{self, Failure, Flows};

/// Room for an ID token with 200 groups, several times over.
const BODY_LIMIT: usize = 64 * 1024;

pub(super) fn routes() -> Vec<Route> {
    let open = |route: Route| {
        route.class(RequestClass::Login).body_limit(BODY_LIMIT).errors(&[
            Code::TooManyRequests,
            Code::Overloaded,
            Code::DatabaseAway,
        ])
    };
    let asking =
        |route: Route| open(route).errors(&[Code::Unauthorized, Code::ProviderFailed, Code::NoSecretKey]);
    vec![
        asking(Route::new(HttpMethod::Post, "/v1/logins", log_in))
            .named("logins", "create_login", "Sign in")
            .about("Gives the token of the provider's first rule that matches. It needs no token itself. The server's log says why a proof was refused.")
            .body::<LoginRequest>()
            .reply::<Token>(201, "The new token, with its `secret`.")
            .errors(&[Code::Forbidden, Code::LoginPending, Code::Contended]),
        open(Route::new(HttpMethod::Get, "/v1/logins/providers", choices))
            .named("logins", "list_login_providers", "List the providers that people can sign in with")
            .about("Those that have a `client_id`. It needs no token.")
            .reply::<LoginChoices>(200, "Their names."),
        asking(Route::new(HttpMethod::Post, "/v1/logins/browser", begin_in_browser))
            .named("logins", "begin_browser_login", "Begin to sign in through a browser")
            .about("The authorization code flow, with PKCE. Send the code that comes back to `/v1/logins`.")
            .body::<BrowserLoginRequest>()
            .reply::<BrowserLogin>(200, "Where to send the browser."),
        asking(Route::new(HttpMethod::Post, "/v1/logins/device", begin_on_device))
            .named("logins", "begin_device_login", "Begin to sign in by a device code")
            .about("For a host without a browser. `/v1/logins` answers `login_pending` until the person has agreed.")
            .body::<DeviceLoginRequest>()
            .reply::<DeviceLogin>(200, "What to show the person."),
        Route::new(HttpMethod::Post, "/v1/logout", log_out)
            .named("logins", "log_out", "Sign out")
            .about("Ends the caller's own token, if a login gave it.")
            .open_to(rights::READERS)
            .reply_of(204, "It has ended.", None)
            .errors(&[Code::NotFound]),
    ]
}

async fn choices(call: Call) -> Result<Response, ApiError> {
    call.api.sync_for_stranger().await?;
    let fleet = call.api.feed.view();
    let for_people = fleet.identity_providers.values().filter(|provider| provider.spec.client_id.is_some());
    reply::json(&LoginChoices {
        items: for_people.map(|provider| LoginChoice { name: provider.name.clone() }).collect(),
    })
}

async fn begin_in_browser(call: Call) -> Result<Response, ApiError> {
    let request: BrowserLoginRequest = call.document()?.read()?;
    call.api.sync_for_stranger().await?;
    let provider = for_people(&call, Some(&request.provider))?;
    let login = flows(&call, &provider)?.begin_in_browser(&request.redirect_uri).await;
    reply::json(&login.map_err(|failure| refusal(&provider.name, failure))?)
}

async fn begin_on_device(call: Call) -> Result<Response, ApiError> {
    let request: DeviceLoginRequest = call.document()?.read()?;
    call.api.sync_for_stranger().await?;
    let provider = for_people(&call, Some(&request.provider))?;
    let login = flows(&call, &provider)?.begin_on_device().await;
    reply::json(&login.map_err(|failure| refusal(&provider.name, failure))?)
}

async fn log_in(call: Call) -> Result<Response, ApiError> {
    let request: LoginRequest = call.document()?.read()?;
    if [&request.id_token, &request.code, &request.device_code].into_iter().flatten().count() != 1 {
        return Err(ApiError::invalid("id_token", "give one of id_token, code and device_code"));
    }
    call.api.sync_for_stranger().await?;
    let provider = match &request.id_token {
        Some(id_token) => for_id_token(&call.api.feed.view(), request.provider.as_ref(), id_token)?,
        None => for_people(&call, request.provider.as_ref())?,
    };
    let granted = match claims_of(&call, &provider, &request).await {
        Ok(claims) => grant::token(&call, &provider, &claims).await,
        Err(refusal) => Err(refusal),
    };
    let outcome = granted.as_ref().map_or_else(|refusal| refusal.code.name(), |_| "ok".to_owned());
    METRICS.logins.get_or_create(&[("outcome", outcome)]).inc();
    Ok(reply::json_text(StatusCode::CREATED, serde_json::to_string(&granted?).map_err(ApiError::internal)?))
}

async fn claims_of(
    call: &Call,
    provider: &IdentityProvider,
    request: &LoginRequest,
) -> Result<Claims, ApiError> {
    let claims = match request {
        LoginRequest { id_token: Some(id_token), .. } => {
            call.api.issuers.of(&provider.spec).verify(id_token.trim(), &provider.spec.audiences()).await
        }
        LoginRequest { device_code: Some(code), .. } => flows(call, provider)?.finish_on_device(code).await,
        LoginRequest {
            code: Some(code), code_verifier: Some(verifier), redirect_uri: Some(back_to), ..
        } => flows(call, provider)?.finish_in_browser(code, verifier, back_to).await,
        _ => {
            return Err(ApiError::invalid(
                "code",
                "it needs the code_verifier and the redirect_uri that the login began with",
            ));
        }
    };
    let claims = claims.and_then(|claims| oidc::check_party(&claims, &provider.spec).map(|()| claims));
    claims.map_err(|failure| refusal(&provider.name, failure))
}

/// A field from a later version may be a restriction, so a provider that is not read whole lets nobody in.
fn usable(fleet: &Fleet, provider: &Arc<IdentityProvider>) -> Result<Arc<IdentityProvider>, ApiError> {
    fleet
        .damage(IdentityProvider::NAME, &provider.name)
        .map_or(Ok(provider.clone()), |damage| Err(damage.into()))
}

fn for_people(call: &Call, name: Option<&Name>) -> Result<Arc<IdentityProvider>, ApiError> {
    let name = name.ok_or_else(|| ApiError::invalid("provider", "this field is required"))?;
    let fleet = call.api.feed.view();
    let provider = fleet.identity_providers.get(name).filter(|provider| provider.spec.client_id.is_some());
    let missing = || ApiError::invalid("provider", format!("there is no provider {name} for people"));
    usable(&fleet, provider.ok_or_else(missing)?)
}

fn for_id_token(
    fleet: &Fleet,
    name: Option<&Name>,
    id_token: &str,
) -> Result<Arc<IdentityProvider>, ApiError> {
    let mut fitting = fleet.identity_providers.values().filter(|provider| match name {
        Some(name) => provider.name == *name,
        None => oidc::is_addressed_to(id_token.trim(), &provider.spec),
    });
    match (fitting.next(), fitting.next()) {
        (Some(only), None) => usable(fleet, only),
        (Some(_), Some(_)) => Err(ApiError::invalid("provider", "several would take this token: name one")),
        (None, _) => {
            let detail = match name {
                Some(name) => format!("There is no identity provider {name}."),
                None => "That is no ID token with the issuer and the audience of any identity provider."
                    .to_owned(),
            };
            tracing::info!(cause = detail, "a login was refused");
            Err(ApiError::new(Code::Unauthorized, detail))
        }
    }
}

fn flows<'a>(call: &Call, provider: &'a IdentityProvider) -> Result<Flows<'a>, ApiError> {
    let open = |reference| {
        let unset = || {
            ApiError::new(Code::ProviderFailed, format!("The client_secret of {} is not set.", provider.name))
        };
        call.api.keyring.open_present(&call.api.feed.view(), reference)?.ok_or_else(unset)
    };
    let secret = provider.spec.client_secret.as_ref().map(open).transpose()?;
    Ok(Flows::new(call.api.issuers.of(&provider.spec), &provider.spec, secret))
}

fn refusal(provider: &Name, failure: Failure) -> ApiError {
    match failure {
        Failure::BadToken(cause) => {
            tracing::info!(%provider, cause, "a login was refused");
            let detail = format!("That is no valid ID token of {provider}. The server's log has the cause.");
            ApiError::new(Code::Unauthorized, detail)
        }
        Failure::Declined(cause) => {
            ApiError::new(Code::Unauthorized, format!("The provider {provider} refused: {cause}."))
        }
        Failure::Broken(cause) => {
            tracing::warn!(%provider, cause, "an identity provider failed");
            ApiError::new(Code::ProviderFailed, format!("Cannot sign in with {provider}: {cause}."))
        }
        Failure::Invalid(error) => error.into(),
        Failure::Pending => ApiError::new(Code::LoginPending, "Nobody has confirmed the code yet."),
        Failure::SlowDown => {
            ApiError::new(Code::TooManyRequests, "The provider asks for 5 s more between tries.")
        }
        Failure::Busy => limits::overloaded(&format!("as many requests to {provider} under way as it takes")),
    }
}

async fn log_out(call: Call) -> Result<Response, ApiError> {
    call.no_body()?;
    let not_a_login = || ApiError::new(Code::NotFound, "No login gave this token. An admin can revoke it.");
    let id = call.caller.id().ok_or_else(not_a_login)?;
    write::write(&call, |fleet, _| {
        let token = resource::find::<Token>(fleet, &id)?;
        token.login.as_ref().ok_or_else(not_a_login)?;
        Ok(Decision::change(token, Txn::deleting(token)))
    })
    .await
}
