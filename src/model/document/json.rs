//! JSON into a [`Document`].
//!
//! Each level is read as raw slices of the input, which is what gives the exact text of a number
//! and the line of a value.

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Document, Entry, MAX_DEPTH, Unreadable};

pub(super) fn parse(text: &str) -> Result<Document, Unreadable> {
    let root: &RawValue = serde_json::from_str(text)?;
    Lines { text, offset: 0, line: 1, values: 0 }.build(root, 0)
}

/// Values that follow one another, as `jq` writes them.
pub(super) fn parse_all(text: &str) -> Result<Vec<Document>, Unreadable> {
    let mut lines = Lines { text, offset: 0, line: 1, values: 0 };
    let roots = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    roots.map(|root| lines.build(root?, 0)).collect()
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Syntax(error.to_string())
    }
}

/// Counts lines while values are visited in the order of the text.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
    values: usize,
}

impl Lines<'_> {
    fn build(&mut self, raw: &RawValue, depth: usize) -> Result<Document, Unreadable> {
        if depth == 0 {
            self.values = 0;
        }
        Unreadable::count_value(&mut self.values)?;
        let text = raw.get();
        match text.as_bytes().first() {
            Some(b'{' | b'[') if depth == MAX_DEPTH => Err(Unreadable::too_deep()),
            Some(b'{') => {
                let mut entries = Vec::new();
                for (key, raw) in serde_json::Deserializer::from_str(text).deserialize_map(Pairs)? {
                    let line = Some(self.line_of(raw));
                    let value = self.build(raw, depth + 1).map_err(|error| error.under(&key))?;
                    entries.push(Entry { key, is_key_plain: false, line, value });
                }
                Document::map(entries)
            }
            Some(b'[') => {
                let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().enumerate();
                let items = items.map(|(index, raw)| {
                    self.build(raw, depth + 1).map_err(|error| error.under(&format!("[{index}]")))
                });
                items.collect::<Result<_, _>>().map(Document::List)
            }
            Some(b'"') => Ok(Document::Text(serde_json::from_str(text)?)),
            Some(b'n') => Ok(Document::Null),
            _ => Ok(Document::Plain(text.to_owned())),
        }
    }

    fn line_of(&mut self, raw: &RawValue) -> usize {
        let offset = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}

/// Reads an object without merging repeated keys, as a map would.
struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
