//! Signing in. The server talks to the provider, so no client needs its secret or its addresses.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Name;

/// Proof of who the caller is: an `id_token`, a `code` with what goes with it, or a `device_code`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(example = json!({"provider": "ci", "id_token": "eyJhbGciOi..."}))]
pub(crate) struct LoginRequest {
    /// With an `id_token` it may be left out, if only one provider has that issuer and audience.
    pub provider: Option<Name>,
    pub id_token: Option<String>,
    /// What the provider sent the browser back with.
    pub code: Option<String>,
    /// With a `code`: the one that the login began with.
    pub code_verifier: Option<String>,
    /// With a `code`: the one that the login began with.
    pub redirect_uri: Option<String>,
    pub device_code: Option<String>,
}

/// A provider that people can sign in with.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct LoginChoice {
    pub name: Name,
}

/// The providers that people can sign in with.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct LoginChoices {
    pub items: Vec<LoginChoice>,
}

/// What begins a login through a browser.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(example = json!({"provider": "company", "redirect_uri": "http://localhost:7641/callback"}))]
pub(crate) struct BrowserLoginRequest {
    pub provider: Name,
    /// Where the provider is to send the browser back. It must be registered there.
    pub redirect_uri: String,
}

/// The server remembers none of it, so any server can finish the login.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct BrowserLogin {
    /// Where to send the browser.
    pub url: String,
    /// Ignore a browser that comes back with any other.
    pub state: String,
    /// Keep it to yourself until you send it with the code.
    pub code_verifier: String,
}

/// What begins a login by a device code.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(example = json!({"provider": "company"}))]
pub(crate) struct DeviceLoginRequest {
    pub provider: Name,
}

/// A login that waits for a person to confirm a code.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct DeviceLogin {
    /// Where the person goes, on any device.
    pub url: String,
    /// What they type or confirm there.
    pub user_code: String,
    /// What to send to `/v1/logins` until they have.
    pub device_code: String,
    /// The seconds to wait before each try.
    pub interval: u64,
    /// The seconds until the codes are no longer good.
    pub expires_in: u64,
}
