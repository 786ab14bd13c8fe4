//! Walking over every field and enum value that a stored type can hold.
//!
//! The types' OpenAPI schemas already describe that, so no list of paths is kept by hand, and a type
//! that is used in one more place is found there too.

use std::collections::HashMap;

use serde_json::{Value, json};
use utoipa::ToSchema;

use super::Part;

/// One step from a JSON value to those inside it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::model) enum Step {
    Field(String),
    /// Every item of a list, or every value of a map.
    Each,
}

/// Is told of each part and of the path to it, and answers whether to look inside.
pub(in crate::model) type Visit<'a> = dyn FnMut(Part<'_>, &[Step]) -> bool + 'a;

pub(in crate::model) fn walk<T: ToSchema>(visit: &mut Visit<'_>) {
    let mut schemas = Vec::new();
    T::schemas(&mut schemas);
    let schemas = schemas.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    let mut walker = Walker { schemas: &schemas, visit, path: Vec::new(), open_types: Vec::new() };
    walker.walk(&T::name(), &json!(T::schema()));
}

struct Walker<'a, 'v> {
    schemas: &'a HashMap<String, Value>,
    visit: &'a mut Visit<'v>,
    path: Vec<Step>,
    /// The named types on the way here. One that holds itself is not entered again.
    open_types: Vec<&'a str>,
}

impl Walker<'_, '_> {
    /// `owner` is the nearest type with a name.
    fn walk(&mut self, owner: &str, schema: &Value) {
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            self.walk_named(name);
        }
        if !schema["type"].is_null() && schema["enum"].is_null() && schema["properties"].is_null() {
            let spelling = format!("{} {}", schema["type"], schema["pattern"].as_str().unwrap_or_default());
            (self.visit)(Part::Spelling(owner, spelling.trim_end()), &self.path);
        }
        for value in list("enum").filter_map(Value::as_str) {
            (self.visit)(Part::Value(owner, value), &self.path);
        }
        for alternative in list("allOf").chain(list("oneOf")).chain(list("anyOf")) {
            self.walk(owner, alternative);
        }
        for (field, inner) in schema["properties"].as_object().into_iter().flatten() {
            self.path.push(Step::Field(field.clone()));
            if (self.visit)(Part::Field(owner, field), &self.path) {
                self.walk(owner, inner);
            }
            self.path.pop();
        }
        let items = list("prefixItems").chain([&schema["items"], &schema["additionalProperties"]]);
        for item in items.filter(|item| item.is_object()) {
            self.path.push(Step::Each);
            self.walk(owner, item);
            self.path.pop();
        }
    }

    fn walk_named(&mut self, name: &str) {
        let (name, schema) =
            self.schemas.get_key_value(name).expect("a schema lists those that it refers to");
        if !self.open_types.contains(&name.as_str()) {
            self.open_types.push(name);
            self.walk(name, schema);
            self.open_types.pop();
        }
    }
}

/// The values in `json` that `path` leads to, each with the keys and indexes on the way to it.
pub(in crate::model) fn values_at<'a>(json: &'a Value, path: &[Step]) -> Vec<(Vec<String>, &'a Value)> {
    let mut found = vec![(Vec::new(), json)];
    for step in path {
        let mut next = Vec::new();
        for (keys, value) in found {
            let inside: Vec<(String, &Value)> = match (step, value) {
                (Step::Field(field), _) => {
                    Vec::from_iter(value.get(field).map(|inner| (field.clone(), inner)))
                }
                (Step::Each, Value::Object(map)) => {
                    map.iter().map(|(key, inner)| (key.clone(), inner)).collect()
                }
                (Step::Each, Value::Array(items)) => {
                    items.iter().enumerate().map(|(index, inner)| (index.to_string(), inner)).collect()
                }
                (Step::Each, _) => Vec::new(),
            };
            next.extend(inside.into_iter().map(|(key, inner)| ([&keys[..], &[key]].concat(), inner)));
        }
        found = next;
    }
    found
}
