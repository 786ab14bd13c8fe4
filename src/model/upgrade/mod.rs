//! Keeping what is new from the servers, agents and clients that are too old for it.
//!
//! People upgrade one server at a time, and hosts over weeks. An older server treats a row with
//! something that it does not know as damaged, and an older agent would run a pod without its new
//! setting. So the rule is that nothing is stored that a live server could not read and write back,
//! and nothing is asked of an agent that it cannot do.
//!
//! [`additions`] lists what each version added. This module finds those additions in rows and
//! manifests; the write path and the planners act on what it finds.

pub(crate) mod additions;
pub(super) mod shape;
#[cfg(test)]
mod tests;
mod version;

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use serde_json::{Value, json};
use utoipa::ToSchema;

pub(crate) use version::SoftwareVersion;

use self::shape::Step;
use crate::model::{self, AuditEvent, Declared, Fleet, Kind, Manifest, Record, Txn, for_each_stored_kind};

/// Something that can be stored, and the version that brought it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Addition {
    pub since: SoftwareVersion,
    part: Part<'static>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part<'a> {
    /// By its `Kind::NAME`.
    Kind(&'a str),
    /// A type, and one of its fields.
    Field(&'a str, &'a str),
    /// An enum, and one of its values.
    Value(&'a str, &'a str),
}

/// Where in some JSON an addition can stand.
struct Place {
    addition: Addition,
    path: Vec<Step>,
}

/// The places in the two columns of a kind's rows.
struct RowPlaces {
    body: Vec<Place>,
    memo: Vec<Place>,
}

macro_rules! find_places {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        static PLACES_BY_KIND: LazyLock<HashMap<&str, RowPlaces>> = LazyLock::new(|| HashMap::from([
            $((model::$kind::NAME, RowPlaces::of::<model::$kind, <model::$kind as Declared>::Memo>(additions::ALL)),)*
            (AuditEvent::KIND, RowPlaces::of::<AuditEvent, ()>(additions::ALL)),
        ]));
    };
}
for_each_stored_kind!(find_places);

impl RowPlaces {
    fn of<Body: ToSchema, Memo: ToSchema>(additions: &[Addition]) -> Self {
        Self { body: places_in::<Body>(additions), memo: places_in::<Memo>(additions) }
    }
}

fn places_in<T: ToSchema>(additions: &[Addition]) -> Vec<Place> {
    let mut places = Vec::new();
    shape::walk::<T>(&mut |part, path| {
        let declared = additions.iter().filter(|addition| addition.part == part);
        places.extend(declared.map(|&addition| Place { addition, path: path.to_vec() }));
        true
    });
    places
}

impl Place {
    fn is_used_in(&self, json: &Value) -> bool {
        shape::values_at(json, &self.path).into_iter().any(|(_, found)| match self.addition.part {
            Part::Value(_, value) => found == value,
            Part::Field(..) | Part::Kind(_) => true,
        })
    }
}

/// The first of the places that is newer than `version` and that the JSON uses.
fn first_used(places: &[Place], version: SoftwareVersion, json: &str) -> Option<Addition> {
    // Most rows do not hold the word at all, and are spared the parsing.
    let mut candidates = places
        .iter()
        .filter(|place| place.addition.since > version && json.contains(place.addition.part.name()))
        .peekable();
    candidates.peek()?;
    let parsed: Value = serde_json::from_str(json).ok()?;
    candidates.find(|place| place.is_used_in(&parsed)).map(|place| place.addition)
}

impl Record {
    /// Something in it that a server of this version does not know.
    pub(crate) fn first_addition_after(&self, version: SoftwareVersion) -> Option<Addition> {
        if version >= SoftwareVersion::CURRENT {
            return None;
        }
        let row = self.row();
        let new_kind = additions::ALL.iter().find(|addition| addition.part == Part::Kind(row.kind()));
        let places = &PLACES_BY_KIND[row.kind()];
        (new_kind.copied().filter(|addition| addition.since > version))
            .or_else(|| first_used(&places.body, version, &row.json()))
            .or_else(|| first_used(&places.memo, version, &row.memo_json()?))
    }
}

impl Txn {
    pub(crate) fn first_addition_after(&self, version: SoftwareVersion) -> Option<Addition> {
        self.writes.iter().find_map(|write| write.after.first_addition_after(version))
    }
}

impl Fleet {
    pub(crate) fn may_store(&self, addition: &Addition) -> bool {
        addition.since <= self.cluster_version
    }
}

impl Manifest {
    /// The oldest version of the agent that understands all of it.
    pub(crate) fn oldest_agent(&self) -> SoftwareVersion {
        static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| places_in::<Manifest>(additions::ALL));
        let json = json!(self);
        let used = PLACES.iter().filter(|place| place.is_used_in(&json));
        used.map(|place| place.addition.since).max().unwrap_or(SoftwareVersion::FIRST)
    }
}

/// A field of an object that a client is too old to know.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NewerField {
    pub since: SoftwareVersion,
    /// The keys and list indexes that lead to it.
    pub path: Vec<String>,
    pub value: Value,
}

/// The fields that are set in `object`, which is of this kind, and that came after the client's version.
pub(crate) fn fields_newer_than(client: SoftwareVersion, kind: &str, object: &Value) -> Vec<NewerField> {
    newer_fields(&PLACES_BY_KIND[kind].body, client, object)
}

fn newer_fields(places: &[Place], client: SoftwareVersion, object: &Value) -> Vec<NewerField> {
    let mut fields = Vec::new();
    for Place { addition: Addition { since, part }, path } in places {
        if *since > client && matches!(part, Part::Field(..)) {
            let set = shape::values_at(object, path).into_iter();
            fields.extend(set.map(|(path, value)| NewerField { since: *since, path, value: value.clone() }));
        }
    }
    fields
}

impl<'a> Part<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Kind(name) | Self::Field(_, name) | Self::Value(_, name) => name,
        }
    }
}

impl fmt::Display for Addition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            Part::Kind(kind) => write!(f, "the kind {kind}"),
            Part::Field(_, field) => write!(f, "the field {field}"),
            Part::Value(_, value) => write!(f, "the value {value}"),
        }
    }
}
