//! The two bodies that hold secret values in the clear: what a person writes, and what an agent is given.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};

use crate::model::document::{Document, fields_of};
use crate::model::{FieldError, Labels, Name, SecretRef, SecretSpec};

/// A value in the clear. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SecretBytes(Vec<u8>);

/// The values of one pod, for one of its intents.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct PodSecrets {
    /// By `name/key`, in base64.
    #[schema(value_type = BTreeMap<String, String>)]
    pub values: BTreeMap<SecretRef, SecretBytes>,
}

/// A secret as it is written.
#[derive(ToSchema)]
#[schema(example = json!({"apps": ["shop*"], "values": {"password": "correct horse"}}))]
#[expect(dead_code, reason = "it only describes the body, which is read in two parts")]
pub(crate) struct SecretRequest {
    /// The apps that may use it, in which `*` stands for any text and `?` for one character.
    apps: Vec<String>,
    #[schema(schema_with = values_schema, required = false)]
    values: (),
    #[schema(required = false)]
    labels: Labels,
}

fn values_schema() -> RefOr<Schema> {
    let text = || ObjectBuilder::new().schema_type(Type::String);
    let binary = ObjectBuilder::new().property("base64", text()).required("base64");
    let value: Schema = OneOfBuilder::new().item(text()).item(binary).into();
    let about =
        "By key: text, or `{\"base64\": ...}` for any bytes. A `PUT` without it keeps the present values.";
    ObjectBuilder::new().additional_properties(Some(RefOr::T(value))).description(Some(about)).into()
}

/// The `values` of a body. `None` stands for a null, which removes the key.
#[derive(Debug, Clone, Default)]
pub(crate) struct ValueChanges(pub BTreeMap<SecretRef, Option<SecretBytes>>);

impl SecretBytes {
    /// Linux starts no program with a variable of over 128 KiB.
    pub const MAX_BYTES: usize = 100 * 1024;

    pub fn new(bytes: Vec<u8>) -> Result<Self, FieldError> {
        if bytes.len() > Self::MAX_BYTES {
            return Err(FieldError::new("", format!("a value is at most {} KiB", Self::MAX_BYTES >> 10)));
        }
        Ok(Self(bytes))
    }

    pub fn expose(&self) -> &[u8] {
        &self.0
    }

    fn from_base64(text: &str) -> Result<Self, FieldError> {
        // The `base64` command breaks its lines.
        let digits: String = text.split_ascii_whitespace().collect();
        Self::new(BASE64_STANDARD.decode(digits).map_err(|_| FieldError::new("", "this is not base64"))?)
    }

    fn read(value: &Document) -> Result<Self, FieldError> {
        match value.get("base64") {
            Some(digits) if value.expect_fields(&["base64"]).is_ok() => {
                Self::from_base64(&digits.read::<String>()?)
            }
            _ => Self::new(value.read::<String>()?.into_bytes()),
        }
    }
}

impl ValueChanges {
    pub const MAX_KEYS: usize = 200;

    /// Takes `values` out of a body, which is left with the fields of a [`SecretSpec`].
    pub fn take_from(body: &mut Document, secret: &Name) -> Result<Option<Self>, FieldError> {
        body.expect_fields(&[fields_of::<SecretSpec>(), &["values"]].concat())?;
        let part = body.split_off(&["values"]);
        let Some(values) = part.get("values").filter(|values| **values != Document::Null) else {
            return Ok(None);
        };
        let keys: BTreeMap<String, serde::de::IgnoredAny> =
            values.read().map_err(|error| error.under("values"))?;
        if keys.len() > Self::MAX_KEYS {
            return Err(Self::too_many_keys());
        }
        let change = |key: &String| {
            let reference =
                SecretRef::new(secret.clone(), key).map_err(|error| FieldError::new("values", error))?;
            let value = values.get(key).filter(|value| **value != Document::Null).map(SecretBytes::read);
            Ok((reference, value.transpose().map_err(|error| error.under(&format!("values.{key}")))?))
        };
        keys.keys().map(change).collect::<Result<_, _>>().map(|changes| Some(Self(changes)))
    }

    pub fn too_many_keys() -> FieldError {
        FieldError::new("values", format!("a secret has at most {} keys", Self::MAX_KEYS))
    }
}

impl fmt::Debug for SecretBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretBytes(..)")
    }
}

impl Serialize for SecretBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for SecretBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_base64(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
