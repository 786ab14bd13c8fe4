//! Routes about the server itself.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use utoipa::openapi::HttpMethod;

use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::limits::RequestClass;
use crate::api::framework::route::Route;
use crate::api::framework::{reply, rights};
use crate::model::{AgentCount, Info, Role, SoftwareVersion, Versions};

pub(super) fn routes() -> Vec<Route> {
    let text = || Some(("text/plain", <String as utoipa::PartialSchema>::schema()));
    vec![
        Route::new(HttpMethod::Get, "/v1/info", info)
            .named("server", "get_info", "Describe the cluster")
            .about("Its id and revision, this server's version and node timeout, and what the caller's token allows.")
            .open_to(&[Role::Deployer, Role::Releaser, Role::Viewer, Role::Node, Role::Join, Role::Proxy])
            .reply::<Info>(200, "The facts."),
        Route::new(HttpMethod::Get, "/v1/versions", versions)
            .named("server", "get_versions", "List the versions of the servers and the agents")
            .about("It shows how far an upgrade of Rollfarm has come.")
            .open_to(rights::READERS)
            .reply::<Versions>(200, "The versions."),
        Route::new(HttpMethod::Get, "/healthz", |_| async { Ok("ok\n".into_response()) })
            .named("server", "check_health", "Check that the process is alive")
            .about("It does not depend on the database, so a supervisor will not restart a server for an outage of Postgres.")
            .class(RequestClass::Vital)
            .reply_of(200, "It is alive.", text()),
        Route::new(HttpMethod::Get, "/readyz", ready)
            .named("server", "check_readiness", "Check that the server can answer")
            .about("For load balancers: it reads the database, and also fails while writes do, or once the server has begun to stop.")
            .class(RequestClass::Vital)
            .reply_of(200, "It is ready.", text())
            .errors(&[Code::DatabaseAway, Code::ShuttingDown]),
    ]
}

async fn info(call: Call) -> Result<Response, ApiError> {
    call.sync().await?;
    let api = &call.api;
    reply::json(&Info {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        cluster_id: api.feed.cluster_id(),
        revision: api.feed.view().revision,
        node_timeout: api.node_timeout,
        caller: call.caller.spec().clone(),
    })
}

async fn versions(call: Call) -> Result<Response, ApiError> {
    call.sync().await?;
    reply::json(&live_versions(&call).await?)
}

pub(super) async fn live_versions(call: &Call) -> Result<Versions, ApiError> {
    let _turn = call.api.database.turn_to_list_servers(call.caller.id()).await?;
    let servers = call.api.database.live_servers().await?;
    let fleet = call.api.feed.view();
    let mut nodes_by_version: BTreeMap<(SoftwareVersion, Option<&String>), u32> = BTreeMap::new();
    for node in fleet.nodes.values() {
        *nodes_by_version.entry((node.agent_version(), node.status.agent_version.as_ref())).or_default() += 1;
    }
    let agents = nodes_by_version
        .into_iter()
        .map(|((_, version), nodes)| AgentCount { version: version.cloned(), nodes });
    Ok(Versions { cluster_version: fleet.cluster_version.to_string(), servers, agents: agents.collect() })
}

async fn ready(Call { api, .. }: Call) -> Result<Response, ApiError> {
    if api.stopping.is_cancelled() {
        return Err(ApiError::shutting_down());
    }
    api.sync_for_stranger().await?;
    if api.database.takes_no_writes() {
        let detail =
            "This server cannot write to its database, whose disk may be full. Its log has the cause.";
        return Err(ApiError::new(Code::DatabaseAway, detail));
    }
    Ok("ok\n".into_response())
}
