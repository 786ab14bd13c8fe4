//! What a kind says about itself. Storage, watches, rights and the audit log all follow from that.
//!
//! Whatever a kind leaves unsaid takes the safe default: only an admin sees it, and the audit log
//! tells who changed it and nothing of what it holds.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::model::{Audited, Facets, Filter, Fleet, Meta, ParseError, Revision, Stored, ViewersSee};

/// Other crates cannot name this, so a later version may add to [`Kind`] and break nobody.
pub trait Sealed {}

impl<K: Stored> Sealed for K {}

/// A kind of object that the API lists, gets and watches. Only this crate can implement it.
pub trait Kind: Sealed + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its text is the object's path below the collection.
    type Key: Clone + Debug + Display + Ord + FromStr<Err = ParseError> + Send + Sync;
    /// The value of the `kind` field.
    const NAME: &'static str;
    /// The route below `/v1`.
    const COLLECTION: &'static str;

    fn key(&self) -> Self::Key;
    fn meta(&self) -> &Meta;
}

pub(in crate::model) type Candidates<'a, K> = Box<dyn Iterator<Item = &'a Arc<K>> + 'a>;

/// The part of a kind's declaration that only the server needs.
pub(crate) trait Declared: Kind + PartialEq + ToSchema {
    /// What the planners remember about one, which is stored and never served. `()` if nothing.
    type Memo: Serialize + DeserializeOwned + ToSchema;

    /// What a viewer sees of one, or a deployer of another app.
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Nothing;
    /// Whether a node's token reads those whose [`Facets::node`] is its node.
    const AGENTS_SEE_THEIR_OWN: bool = false;
    const IS_WATCHABLE: bool = true;

    fn facets(&self) -> Facets;
    fn meta_mut(&mut self) -> &mut Meta;

    /// What the audit log says of one that is created or deleted.
    fn audit_summary(&self) -> Option<String> {
        None
    }

    /// What the audit log says of a change within a field at the top, or within one such as `status.phase`.
    fn audit_of(_field: &str) -> Audited {
        Audited::Nothing
    }

    /// Fills in everything that was left pending until the write had a revision.
    fn stamp(&mut self, revision: Revision) {
        self.meta_mut().stamp(revision);
    }

    /// The objects after `after` that may match, in key order, if an index spares a scan of them all.
    fn indexed<'a>(_: &'a Fleet, _: &Filter, _after: Option<&'a Self::Key>) -> Option<Candidates<'a, Self>> {
        None
    }

    fn memo(&self) -> Option<&Self::Memo> {
        None
    }

    fn memo_mut(&mut self) -> Option<&mut Self::Memo> {
        None
    }
}
