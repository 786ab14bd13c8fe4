//! Who may call the API.

use axum::http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::{ApiError, Code};

/// The hashes of the tokens that may do everything.
pub(crate) struct AdminTokens(pub Vec<Vec<u8>>);

pub(crate) fn token_hash(token: &str) -> Vec<u8> {
    Sha256::digest(token).to_vec()
}

impl AdminTokens {
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let credentials =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            let detail = "Send the header Authorization: Bearer TOKEN. On the server's host, `rollfarm token` prints one.";
            return Err(ApiError::new(Code::Unauthorized, detail));
        };
        let hash = token_hash(token.trim());
        match self.0.iter().any(|known| known.ct_eq(&hash).into()) {
            true => Ok(()),
            false => Err(ApiError::new(Code::Unauthorized, "This server does not know that token.")),
        }
    }
}
