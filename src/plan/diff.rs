//! The fields in which two states of an object differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::{Difference, MakesReleases};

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
        (json!(spec), json!(M::with_release_fields(spec, manifest, rc.node_selector)))
    });
    let [from, to] = [&from, &to].map(|(real, shown)| Side { real, shown });
    let mut diff = Vec::new();
    compare("", from, to, &mut diff);
    diff
}

fn compare(path: &str, from: Side<'_>, to: Side<'_>, diff: &mut Vec<Difference>) {
    if let (Value::Object(old), Value::Object(new)) = (from.real, to.real) {
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let [from, to] = [from, to].map(|side| Side { real: &side.real[key], shown: &side.shown[key] });
            compare(&path, from, to, diff);
        }
    } else if from.real != to.real {
        diff.push(Difference { path: path.to_owned(), from: from.shown.clone(), to: to.shown.clone() });
    }
}
