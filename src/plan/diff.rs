//! The fields in which two states of an object differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::{Difference, MakesReleases};

/// Each difference repeats its path. So below a path this long, the values are compared whole.
const LONGEST_PATH_ENTERED: usize = 256;

/// A value as it is, and as the caller may see it. Redaction keeps every key, so the two run side by side.
#[derive(Clone, Copy)]
struct Side<'a> {
    real: &'a Value,
    shown: &'a Value,
}

pub(crate) fn of_values(from: &Value, to: &Value) -> Vec<Difference> {
    let mut diff = Vec::new();
    compare("", Side { real: from, shown: from }, Side { real: to, shown: to }, &mut diff);
    diff
}

/// With `hides_secrets`, a secret that changes is listed without its values.
pub(super) fn of_wishes<M: MakesReleases>(
    from: &M::Spec,
    to: &M::Spec,
    hides_secrets: bool,
) -> Vec<Difference> {
    let [from, to] = [from, to].map(|spec| {
        let rc = M::wish(spec).rc;
        let manifest = if hides_secrets { Arc::new(rc.manifest.redacted()) } else { rc.manifest };
        (json!(spec), json!(M::with_release_fields(spec, manifest, rc.node_selector, rc.requests)))
    });
    let [from, to] = [&from, &to].map(|(real, shown)| Side { real, shown });
    let mut diff = Vec::new();
    compare("", from, to, &mut diff);
    diff
}

fn compare(path: &str, from: Side<'_>, to: Side<'_>, diff: &mut Vec<Difference>) {
    let difference = |path, from: Side<'_>, to: Side<'_>| Difference {
        path,
        from: from.shown.clone(),
        to: to.shown.clone(),
        added: false,
        removed: false,
    };
    match (from.real, to.real) {
        (Value::Object(old), Value::Object(new)) if path.len() <= LONGEST_PATH_ENTERED => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                let [from, to] =
                    [from, to].map(|side| Side { real: &side.real[key], shown: &side.shown[key] });
                // A key that comes or goes is a change even if its value is null.
                if old.contains_key(key) == new.contains_key(key) {
                    compare(&path, from, to, diff);
                } else {
                    let added = new.contains_key(key);
                    diff.push(Difference { added, removed: !added, ..difference(path, from, to) });
                }
            }
        }
        (old, new) if old != new => diff.push(difference(path.to_owned(), from, to)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_key_over_many_leaves_makes_a_diff_no_larger_than_its_input() {
        let key = "k".repeat(120_000);
        let config = |value: u32| {
            let leaves: serde_json::Map<_, _> =
                (0..16_000).map(|leaf| (leaf.to_string(), json!(value))).collect();
            json!({"config": {&key: leaves}})
        };
        let diff = of_values(&config(1), &config(2));
        assert_eq!(diff.len(), 1);
        assert_eq!(diff[0].to, config(2)["config"][&key]);
    }

    #[test]
    fn a_null_that_is_removed_is_a_difference() {
        let diff = of_values(&json!({"config": {"a": null, "b": null}}), &json!({"config": {"b": null}}));
        assert_eq!(diff.iter().map(|difference| &difference.path).collect::<Vec<_>>(), ["config.a"]);
    }
}
