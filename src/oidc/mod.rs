//! The servers' side of OpenID Connect: from a proof of identity to checked claims.
//!
//! An issuer is another party's server, reached on behalf of callers who have no token. So each request to one has
//! limits on its time and size, and each issuer has turns of its own, which keeps a slow one from holding up the rest.

mod flows;
mod issuer;
mod published;
mod signatures;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

pub(crate) use self::flows::Flows;
use self::issuer::Issuer;
use crate::model::{Claims, FieldError, IdentityProviderSpec};

/// Twice the number of providers that a cluster may have.
const MAX_ISSUERS: usize = 200;

/// Why there are no claims. Each text is a clause that names the cause.
#[derive(Debug, Clone)]
pub(crate) enum Failure {
    /// The ID token is not to be believed.
    BadToken(String),
    /// The provider would not take a code, or the person said no.
    Declined(String),
    /// The provider is down or slow, or its answer is of no use.
    Broken(String),
    Invalid(FieldError),
    /// Nobody has confirmed the device code yet.
    Pending,
    /// As `Pending`, and the provider wants to be asked less often.
    SlowDown,
    /// The issuer's turns are all taken.
    Busy,
}

/// What one server knows of the issuers, by their URLs.
#[derive(Default)]
pub(crate) struct Issuers(Mutex<HashMap<String, Arc<Issuer>>>);

impl Issuers {
    pub fn of(&self, provider: &IdentityProviderSpec) -> Arc<Issuer> {
        let (url, mut known) = (provider.bare_issuer(), self.0.lock());
        // Only so many providers can exist at once, so most of these have been deleted.
        if known.len() >= MAX_ISSUERS {
            known.clear();
        }
        known.entry(url.to_owned()).or_insert_with(|| Arc::new(Issuer::new(url))).clone()
    }
}

/// Whether the token says that it is for this provider. That picks a provider, and proves nothing.
pub(crate) fn is_addressed_to(id_token: &str, provider: &IdentityProviderSpec) -> bool {
    jsonwebtoken::dangerous::insecure_decode_claims::<Claims>(id_token).is_ok_and(|claims| {
        let is_of_issuer =
            claims.text("iss").is_some_and(|iss| iss.trim_end_matches('/') == provider.bare_issuer());
        is_of_issuer && claims.meet(&[("aud".to_owned(), json!(provider.audiences()))].into())
    })
}

/// A person's token must have been given to Rollfarm, and not merely name it. A pipeline's is always given to another.
pub(crate) fn check_party(claims: &Claims, provider: &IdentityProviderSpec) -> Result<(), Failure> {
    let is_for_pipelines = claims.meet(&[("aud".to_owned(), json!(provider.audience))].into());
    match claims.text("azp") {
        Some(party) if !is_for_pipelines && Some(party) != provider.client_id.as_deref() => {
            Err(Failure::BadToken(format!("it was given to another client, {party:.100}")))
        }
        _ => Ok(()),
    }
}
