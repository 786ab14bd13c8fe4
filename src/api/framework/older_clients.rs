//! Keeping an older client's `PUT` from undoing settings that it does not know.
//!
//! Such a client drops those fields when it reads an object, so their absence from its body means nothing.

use axum::http::header::USER_AGENT;
use serde_json::json;

use super::call::Call;
use super::error::{ApiError, Code};
use super::resource::Patchable;
use crate::model::SoftwareVersion;
use crate::model::document::Document;
use crate::model::upgrade::{self, NewerField};

impl Call {
    /// The version of Rollfarm's own CLI, agent or Rust client, if that is what called.
    pub fn client_version(&self) -> Option<&str> {
        self.head.headers.get(USER_AGENT)?.to_str().ok()?.strip_prefix("rollfarm/")
    }
}

/// The body, with the settings of `present` that the caller is too old to know.
pub(crate) fn keep_newer_fields<K: Patchable>(
    call: &Call,
    present: &K,
    body: Document,
) -> Result<Document, ApiError> {
    let client = call.client_version().and_then(|text| text.parse().ok());
    let Some(client) = client.filter(|client| *client < SoftwareVersion::CURRENT) else { return Ok(body) };
    let writable = present.writable();
    let mut newer = upgrade::fields_newer_than(client, K::NAME, &json!(present));
    newer.retain(|field| writable.get(&field.path[0]).is_some());
    restore(body, newer)
}

fn restore(mut body: Document, newer: Vec<NewerField>) -> Result<Document, ApiError> {
    body.expand_yaml("manifest")?;
    for NewerField { since, path, value } in newer {
        if body.has_path(&path) {
            continue;
        }
        // The client has worked out the manifest's sha and shown its diff, and both would be wrong.
        if path[0] == "manifest" {
            let detail = format!(
                "This would drop {}, which this client is too old to know. Use Rollfarm {since} or newer.",
                path.join(".")
            );
            return Err(ApiError::new(Code::ClientTooOld, detail));
        }
        body.insert_at(&path, value.into());
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn restored(body: Value, path: &str) -> Result<Value, Code> {
        let path = path.split('.').map(str::to_owned).collect();
        let newer = NewerField { since: SoftwareVersion::CURRENT, path, value: json!("kept") };
        restore(body.into(), vec![newer]).map(|body| body.read().unwrap()).map_err(|error| error.code)
    }

    #[test]
    fn a_newer_setting_outside_the_manifest_is_kept_unless_the_body_has_it() {
        let kept = json!({"replicas": 2, "rollout": {"new": "kept"}});
        for body in [
            json!({"replicas": 2}),
            json!({"replicas": 2, "rollout": null}),
            json!({"replicas": 2, "rollout": {}}),
        ] {
            assert_eq!(restored(body, "rollout.new"), Ok(kept.clone()));
        }
        let own = json!({"rollout": {"new": "own"}});
        assert_eq!(restored(own.clone(), "rollout.new"), Ok(own));
    }

    #[test]
    fn a_newer_setting_of_a_list_item_is_kept_with_its_item_and_goes_with_it() {
        let stages = json!({"stages": [{"replicas": 1}]});
        assert_eq!(
            restored(stages.clone(), "stages.0.new"),
            Ok(json!({"stages": [{"replicas": 1, "new": "kept"}]}))
        );
        assert_eq!(restored(stages.clone(), "stages.1.new"), Ok(stages));
        assert_eq!(restored(json!({}), "stages.0.new"), Ok(json!({})));
    }

    #[test]
    fn dropping_a_newer_setting_inside_the_manifest_is_refused() {
        assert_eq!(restored(json!({"manifest": {"id": "web"}}), "manifest.new"), Err(Code::ClientTooOld));
        assert!(restored(json!({"manifest": "{id: web, new: own}"}), "manifest.new").is_ok());
    }
}
