//! Labels, in Kubernetes' grammar.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use super::names::{MAX_HOST_NAME, check_word, is_word};
use super::text::{ParseError, quoted, text_type};

pub(in crate::model) const MAX_LABEL_PART: usize = 63;
/// Labels are copied into every pod's row and every event about it.
const MAX_LABELS: usize = 256;

/// A set of valid labels. Cloning is cheap, since thousands of pods share their RC's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels(Option<Arc<BTreeMap<String, String>>>);

/// The key of a label: a name, with an optional DNS prefix and `/` before it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelKey(String);

text_type!(LabelKey, "The key of a label.", "zone");

impl LabelKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for LabelKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for LabelKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        check_key(text).map(|()| Self(text.to_owned()))
    }
}

fn check_key(key: &str) -> Result<(), ParseError> {
    let Some((prefix, name)) = key.split_once('/') else {
        return check_word(key, "label key", MAX_LABEL_PART);
    };
    let is_dns_label = |part: &str| {
        is_word(part, MAX_HOST_NAME) && !part.bytes().any(|byte| byte == b'_' || byte.is_ascii_uppercase())
    };
    if prefix.len() > MAX_HOST_NAME || !prefix.split('.').all(is_dns_label) {
        return Err(ParseError(format!(
            "{} is not a valid label key: the part before '/' must be a lower-case DNS name",
            quoted(key)
        )));
    }
    check_word(name, "name after a label's prefix", MAX_LABEL_PART)
}

pub(in crate::model) fn check_value(value: &str, max_len: usize) -> Result<(), ParseError> {
    if value.is_empty() { Ok(()) } else { check_word(value, "label value", max_len) }
}

impl Labels {
    /// Checks each key and value. Of two pairs with one key, the later wins.
    pub fn from_pairs<K, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Result<Self, ParseError>
    where
        K: Into<String>,
        V: Into<String>,
    {
        Self::checked(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// Parses `KEY=VALUE`, as a command line gives a label.
    pub(crate) fn pair(text: &str) -> Result<(String, String), ParseError> {
        let (key, value) =
            text.split_once('=').ok_or_else(|| ParseError("write a label as KEY=VALUE".to_owned()))?;
        Self::from_pairs([(key, value)]).map(|_| (key.to_owned(), value.to_owned()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.as_ref()?.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|map| map.iter()).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub(crate) fn includes(&self, other: &Labels) -> bool {
        other.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    /// These labels without the keys of `dropped`, and with all of `added`.
    pub(crate) fn replacing(&self, dropped: &Labels, added: &Labels) -> Labels {
        let mut kept = self.iter().filter(|(key, _)| dropped.get(key).is_none()).peekable();
        if kept.peek().is_none() {
            return added.clone();
        }
        let pairs = kept.chain(added.iter()).map(|(key, value)| (key.to_owned(), value.to_owned()));
        Self(Some(Arc::new(pairs.collect())))
    }

    /// Apart from parsing, because a pod's own labels and its RC's together may pass the limit.
    pub(crate) fn check_count(&self, field: &str) -> Result<(), crate::model::FieldError> {
        match self.iter().count() {
            0..=MAX_LABELS => Ok(()),
            count => Err(crate::model::FieldError::new(
                field,
                format!("{count} labels are too many: the limit is {MAX_LABELS}"),
            )),
        }
    }

    fn checked(map: BTreeMap<String, String>) -> Result<Self, ParseError> {
        for (key, value) in &map {
            check_key(key)?;
            check_value(value, MAX_LABEL_PART)
                .map_err(|error| ParseError(format!("label {key}: {error}")))?;
        }
        Ok(Self((!map.is_empty()).then(|| Arc::new(map))))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (key, value)) in self.iter().enumerate() {
            write!(f, "{}{key}={value}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::checked(BTreeMap::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl utoipa::PartialSchema for Labels {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .additional_properties(Some(ObjectBuilder::new().schema_type(Type::String)))
            .description(Some(
                "Up to 256 labels. A key is a name with an optional `dns.prefix/`. Names and values are up to 63 \
                 letters, digits, `-`, `_` and `.`; a value may be empty.",
            ))
            .examples([serde_json::json!({"role": "web", "zone": "a"})])
            .into()
    }
}

impl utoipa::ToSchema for Labels {}
