//! Objects as the server sent them.
//!
//! The model's types drop the fields that a later version of Rollfarm added, and turn its new enum
//! values into `Unrecognized`. That does no harm to a table. But whatever is printed for a program, or
//! is written back to the server, must come from the server's own JSON, or it would undo settings.

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::client::Releases;
use crate::model::document::{SERVER_FIELDS, fields_of};
use crate::model::{Kind, Meta, Sealed};

/// The fields that say which object it is, and whose. They are not settings.
const IDENTITY_FIELDS: [&str; 4] = ["kind", "name", "id", "owner"];

/// A value together with the JSON that it was read from, which is what it serialises as.
#[derive(Debug, Clone)]
pub struct Verbatim<T> {
    value: T,
    json: Box<RawValue>,
}

impl<T> Verbatim<T> {
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Adds to `body`, which was made from a `Spec`, this object's settings that `Spec` has no field for.
    pub fn copy_settings_unknown_to<Spec: DeserializeOwned>(
        &self,
        body: &mut Value,
    ) -> serde_json::Result<()> {
        let known = [fields_of::<Spec>(), &SERVER_FIELDS, &IDENTITY_FIELDS].concat();
        let fields: Map<String, Value> = serde_json::from_str(self.json.get())?;
        for (name, value) in fields {
            if !known.contains(&name.as_str()) {
                body[name] = value;
            }
        }
        Ok(())
    }
}

impl<T> std::ops::Deref for Verbatim<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Serialize for Verbatim<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Verbatim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let value = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        Ok(Self { value, json })
    }
}

impl<K: Kind> Sealed for Verbatim<K> {}

impl<K: Kind> Kind for Verbatim<K> {
    type Key = K::Key;
    const NAME: &'static str = K::NAME;
    const COLLECTION: &'static str = K::COLLECTION;

    fn key(&self) -> K::Key {
        self.value.key()
    }

    fn meta(&self) -> &Meta {
        self.value.meta()
    }
}

impl<K: Releases> Releases for Verbatim<K> {}

/// An object without the fields that the server keeps for itself. The rest stay unread, and in their order.
pub struct WithoutServerFields(Vec<(String, Box<RawValue>)>);

impl Serialize for WithoutServerFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for WithoutServerFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for WithoutServerFields {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = fields.next_entry::<String, _>()? {
            if !SERVER_FIELDS.contains(&name.as_str()) {
                self.0.push((name, value));
            }
        }
        Ok(self)
    }
}
