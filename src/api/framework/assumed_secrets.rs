//! Checking a document that refers to a secret which the same `apply` is yet to send.

use std::sync::Arc;

use super::call::Call;
use super::error::ApiError;
use super::route::{Param, ParamType};
use crate::model::{Fleet, SecretRef, Time};
use crate::plan::secrets;

/// As many as a manifest can refer to.
const MAX_ASSUMED: usize = 200;

pub(crate) const ASSUME_SECRETS: Param = Param {
    name: "assume_secrets",
    of_type: ParamType::Text,
    about: "In a dry run or a plan, references to take as set and open to the app, such as `shop-db/url,shop-db/user`.",
};

/// The view, with the secrets that the request assumes. Nothing that is decided from it may be committed.
pub(crate) fn view(call: &Call, now: Time) -> Result<Arc<Fleet>, ApiError> {
    let mut fleet = call.api.feed.view();
    let Some(text) = call.text(ASSUME_SECRETS.name).filter(|text| !text.is_empty()) else { return Ok(fleet) };
    let references =
        text.split(',').take(MAX_ASSUMED).map(str::parse::<SecretRef>).collect::<Result<Vec<_>, _>>();
    let references = references.map_err(|error| ApiError::invalid(ASSUME_SECRETS.name, error))?;
    secrets::assume_set(Arc::make_mut(&mut fleet), &references, now);
    Ok(fleet)
}
