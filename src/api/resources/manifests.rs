//! Manifests, which are read by their sha and written only as part of a wish.

use axum::response::Response;
use utoipa::openapi::HttpMethod;

use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::route::Route;
use crate::api::framework::{reply, resource, rights};
use crate::model::{Kind, Manifest, Rc, RcId, StoredManifest};

pub(super) fn routes() -> Vec<Route> {
    let route = Route::new(HttpMethod::Get, "/v1/manifests/{sha}", manifest)
        .named("manifests", "get_manifest", "Get a manifest by its sha")
        .about(
            "It comes in its canonical spelling, with defaults left out. A node reads only those that its pods and runs \
             are to run.",
        )
        .open_to(rights::READERS_AND_NODES)
        .reply::<Manifest>(200, "The manifest.")
        .errors(&[Code::NotFound]);
    vec![route]
}

async fn manifest(call: Call) -> Result<Response, ApiError> {
    let sha = call.key::<StoredManifest>()?;
    call.sync().await?;
    let fleet = call.api.feed.view();
    // A node's reports can claim any sha, and after a restore that can become an intent. So the RC must agree.
    let is_of_its_rc = |rc: Option<RcId>| {
        rc.and_then(|rc| fleet.rcs.get(&rc)).is_none_or(|rc| rc.status.manifest_sha == sha)
    };
    let is_to_run = |node| {
        fleet
            .pods_on(node)
            .flat_map(|pod| pod.intents())
            .any(|(intent, rc)| intent.sha == sha && is_of_its_rc(rc))
            || fleet.unfinished_runs_on(node).any(|run| run.manifest_sha == sha)
    };
    let node = call.caller.spec().node.as_ref();
    if let Some(node) = node.filter(|node| !is_to_run(node)) {
        return Err(rights::forbidden(format!("No pod of the node {node} is to run that manifest.")));
    }
    let rc = fleet.rc_running(&sha);
    let damage = match rc {
        Some(rc) => fleet.damage(Rc::NAME, &rc.id),
        None => fleet.damage(StoredManifest::NAME, &sha),
    };
    let manifest = match (damage, rc) {
        // One with fields that this version drops would no longer be the manifest that the sha names.
        (Some(damage), _) => return Err(damage.into()),
        (None, Some(rc)) => &rc.spec.manifest,
        (None, None) => &resource::find::<StoredManifest>(&fleet, &sha)?.manifest,
    };
    let may_read_secrets = node.is_some() || call.caller.spec().owns(&manifest.id);
    if may_read_secrets { reply::json(manifest) } else { reply::json(&manifest.redacted()) }
}
