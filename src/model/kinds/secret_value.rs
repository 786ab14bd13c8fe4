//! One value of a secret, encrypted. The server keeps these for itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Declared, Facets, Kind, Meta, SecretRef, ValueId};

/// It is kept while it is its key's present value, or an RC or a release needs it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct SecretValue {
    pub id: ValueId,
    pub reference: SecretRef,
    /// The id of the key that it is encrypted with.
    pub key_id: String,
    /// The nonce and the ciphertext, in base64.
    #[schema(value_type = String)]
    pub sealed: Arc<str>,
    #[serde(flatten)]
    pub meta: Meta,
}

impl Kind for SecretValue {
    type Key = ValueId;
    const NAME: &'static str = "secret_value";
    const COLLECTION: &'static str = "secret-values";

    fn key(&self) -> ValueId {
        self.id
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for SecretValue {
    type Memo = ();
    const IS_WATCHABLE: bool = false;

    fn facets(&self) -> Facets {
        Facets::default()
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
