//! What all stored objects have in common.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::Arc;

use imbl::OrdMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    App, Facets, Fleet, Labels, Node, NodeName, ParseError, Pod, PodKey, Rc, RcId, Revision, Roll, RollId,
    Sha, StoredManifest, Time, Version,
};

/// The fields that the server keeps on every object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Meta {
    pub version: Version,
    pub created_at: Time,
    /// When `version` last grew.
    pub updated_at: Time,
    /// The row's last write of any sort, status included. This is what a write is guarded by.
    #[serde(skip)]
    pub(crate) revision: Revision,
}

impl Meta {
    pub(crate) fn new(now: Time) -> Self {
        Self { version: Version::PENDING, created_at: now, updated_at: now, revision: Revision(0) }
    }

    /// Marks a change to a writable field: the write will give the object a new version.
    pub(crate) fn touch(&mut self, now: Time) {
        self.version = Version::PENDING;
        self.updated_at = now;
    }

    fn stamp(&mut self, revision: Revision) {
        self.revision = revision;
        self.version.stamp(revision);
    }
}

/// A kind of object that the API lists, gets and watches.
pub trait Kind: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its text is the object's path below the collection.
    type Key: Clone + Debug + Display + Ord + FromStr<Err = ParseError> + Send + Sync;
    /// The value of the `kind` field.
    const NAME: &'static str;
    /// The route below `/v1`.
    const COLLECTION: &'static str;

    fn key(&self) -> Self::Key;
    fn meta(&self) -> &Meta;
}

/// A kind as the server holds it.
pub(crate) trait Stored: Kind + PartialEq {
    fn table(fleet: &Fleet) -> &OrdMap<Self::Key, Arc<Self>>;
    fn record(this: Arc<Self>) -> Record;
    fn from_record(record: &Record) -> Option<&Arc<Self>>;
    fn facets(&self) -> Facets;
    /// Fills in everything that was left pending until the write had a revision.
    fn stamp(&mut self, revision: Revision);

    /// The part of the row that is stored but never served, as JSON.
    fn memo(&self) -> Option<String> {
        None
    }

    fn set_memo(&mut self, _json: &str) -> serde_json::Result<()> {
        Ok(())
    }
}

/// An object of any kind, as a watch of several kinds delivers it.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Object {
    Node(Box<Node>),
    Pod(Box<Pod>),
    Rc(Box<Rc>),
    Roll(Box<Roll>),
    /// A kind from a later release.
    #[serde(other)]
    Unrecognized,
}

/// A stored object of any kind.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Record {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Rc(Arc<Rc>),
    Roll(Arc<Roll>),
    Manifest(Arc<StoredManifest>),
}

/// What code that handles every kind alike needs of one.
pub(crate) trait Row {
    fn kind(&self) -> &'static str;
    fn key_text(&self) -> String;
    fn row_meta(&self) -> &Meta;
    fn row_facets(&self) -> Facets;
    fn json(&self) -> String;
    fn memo_json(&self) -> Option<String>;
}

impl<K: Stored> Row for K {
    fn kind(&self) -> &'static str {
        K::NAME
    }

    fn key_text(&self) -> String {
        self.key().to_string()
    }

    fn row_meta(&self) -> &Meta {
        self.meta()
    }

    fn row_facets(&self) -> Facets {
        self.facets()
    }

    fn json(&self) -> String {
        to_json(self)
    }

    fn memo_json(&self) -> Option<String> {
        self.memo()
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("model types have text keys and serialise without error")
}

impl Record {
    /// The kinds that can be watched. Manifests are not among them: they never change.
    pub const WATCHABLE: [&str; 4] = [Node::NAME, Pod::NAME, Rc::NAME, Roll::NAME];

    pub fn row(&self) -> &dyn Row {
        match self {
            Self::Node(node) => node.as_ref(),
            Self::Pod(pod) => pod.as_ref(),
            Self::Rc(rc) => rc.as_ref(),
            Self::Roll(roll) => roll.as_ref(),
            Self::Manifest(manifest) => manifest.as_ref(),
        }
    }

    pub fn stamp(&mut self, revision: Revision) {
        match self {
            Self::Node(node) => Arc::make_mut(node).stamp(revision),
            Self::Pod(pod) => Arc::make_mut(pod).stamp(revision),
            Self::Rc(rc) => Arc::make_mut(rc).stamp(revision),
            Self::Roll(roll) => Arc::make_mut(roll).stamp(revision),
            Self::Manifest(manifest) => Arc::make_mut(manifest).stamp(revision),
        }
    }

    /// Reads a row as it was written, with its pending parts still open. `None` for an unknown kind.
    pub fn decode(kind: &str, body: &str, memo: Option<&str>) -> Option<serde_json::Result<Self>> {
        fn decode_as<K: Stored>(body: &str, memo: Option<&str>) -> serde_json::Result<Record> {
            let mut object: K = serde_json::from_str(body)?;
            memo.map(|memo| object.set_memo(memo)).transpose()?;
            Ok(K::record(Arc::new(object)))
        }
        Some(match kind {
            Node::NAME => decode_as::<Node>(body, memo),
            Pod::NAME => decode_as::<Pod>(body, memo),
            Rc::NAME => decode_as::<Rc>(body, memo),
            Roll::NAME => decode_as::<Roll>(body, memo),
            StoredManifest::NAME => decode_as::<StoredManifest>(body, memo),
            _ => return None,
        })
    }
}

impl Kind for Node {
    type Key = NodeName;
    const NAME: &'static str = "node";
    const COLLECTION: &'static str = "nodes";

    fn key(&self) -> NodeName {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Stored for Node {
    fn table(fleet: &Fleet) -> &OrdMap<NodeName, Arc<Self>> {
        &fleet.nodes
    }

    fn record(this: Arc<Self>) -> Record {
        Record::Node(this)
    }

    fn from_record(record: &Record) -> Option<&Arc<Self>> {
        if let Record::Node(node) = record { Some(node) } else { None }
    }

    fn facets(&self) -> Facets {
        Facets { labels: self.spec.labels.clone(), node: Some(self.name.clone()), app: None, owner: None }
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
    }

    fn memo(&self) -> Option<String> {
        Some(to_json(&self.memo))
    }

    fn set_memo(&mut self, json: &str) -> serde_json::Result<()> {
        serde_json::from_str(json).map(|memo| self.memo = memo)
    }
}

impl Kind for Pod {
    type Key = PodKey;
    const NAME: &'static str = "pod";
    const COLLECTION: &'static str = "pods";

    fn key(&self) -> PodKey {
        PodKey { node: self.node.clone(), app: self.app.clone() }
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Stored for Pod {
    fn table(fleet: &Fleet) -> &OrdMap<PodKey, Arc<Self>> {
        &fleet.pods
    }

    fn record(this: Arc<Self>) -> Record {
        Record::Pod(this)
    }

    fn from_record(record: &Record) -> Option<&Arc<Self>> {
        if let Record::Pod(pod) = record { Some(pod) } else { None }
    }

    fn facets(&self) -> Facets {
        Facets { node: Some(self.node.clone()), owner: self.owner, ..of_app(&self.app, &self.labels) }
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
        if let Some(intent) = &mut self.intent {
            intent.serial.stamp(revision);
        }
    }

    fn memo(&self) -> Option<String> {
        Some(to_json(&self.memo))
    }

    fn set_memo(&mut self, json: &str) -> serde_json::Result<()> {
        serde_json::from_str(json).map(|memo| self.memo = memo)
    }
}

impl Kind for Rc {
    type Key = RcId;
    const NAME: &'static str = "rc";
    const COLLECTION: &'static str = "rcs";

    fn key(&self) -> RcId {
        self.id
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Stored for Rc {
    fn table(fleet: &Fleet) -> &OrdMap<RcId, Arc<Self>> {
        &fleet.rcs
    }

    fn record(this: Arc<Self>) -> Record {
        Record::Rc(this)
    }

    fn from_record(record: &Record) -> Option<&Arc<Self>> {
        if let Record::Rc(rc) = record { Some(rc) } else { None }
    }

    fn facets(&self) -> Facets {
        of_app(self.app(), &self.spec.labels)
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
        self.status.stamp(self.meta.version);
    }

    fn memo(&self) -> Option<String> {
        Some(to_json(&self.memo))
    }

    fn set_memo(&mut self, json: &str) -> serde_json::Result<()> {
        serde_json::from_str(json).map(|memo| self.memo = memo)
    }
}

impl Kind for Roll {
    type Key = RollId;
    const NAME: &'static str = "roll";
    const COLLECTION: &'static str = "rolls";

    fn key(&self) -> RollId {
        self.id
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Stored for Roll {
    fn table(fleet: &Fleet) -> &OrdMap<RollId, Arc<Self>> {
        &fleet.rolls
    }

    fn record(this: Arc<Self>) -> Record {
        Record::Roll(this)
    }

    fn from_record(record: &Record) -> Option<&Arc<Self>> {
        if let Record::Roll(roll) = record { Some(roll) } else { None }
    }

    fn facets(&self) -> Facets {
        of_app(&self.app, &self.labels)
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
    }

    fn memo(&self) -> Option<String> {
        Some(to_json(&self.memo))
    }

    fn set_memo(&mut self, json: &str) -> serde_json::Result<()> {
        serde_json::from_str(json).map(|memo| self.memo = memo)
    }
}

impl Kind for StoredManifest {
    type Key = Sha;
    const NAME: &'static str = "manifest";
    const COLLECTION: &'static str = "manifests";

    fn key(&self) -> Sha {
        self.sha.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Stored for StoredManifest {
    fn table(fleet: &Fleet) -> &OrdMap<Sha, Arc<Self>> {
        &fleet.manifests
    }

    fn record(this: Arc<Self>) -> Record {
        Record::Manifest(this)
    }

    fn from_record(record: &Record) -> Option<&Arc<Self>> {
        if let Record::Manifest(manifest) = record { Some(manifest) } else { None }
    }

    fn facets(&self) -> Facets {
        of_app(&self.manifest.id, &Labels::default())
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
    }
}

fn of_app(app: &App, labels: &Labels) -> Facets {
    Facets { labels: labels.clone(), node: None, app: Some(app.clone()), owner: None }
}
