//! The live farms.

use axum::response::Response;
use utoipa::openapi::HttpMethod;

use crate::api::framework::call::Call;
use crate::api::framework::error::ApiError;
use crate::api::framework::route::Route;
use crate::api::framework::{rights, verbs};
use crate::model::Farm;

pub(super) fn routes() -> Vec<Route> {
    let route = Route::new(HttpMethod::Get, "/v1/farms", list)
        .named("farms", "list_farms", "List the live farms")
        .about(
            "Each server that runs controllers, with its version, its selector and the shards that it holds.",
        )
        .open_to(rights::READERS)
        .params(&verbs::PAGING)
        .reply_list::<Farm>("One page.");
    vec![route]
}

async fn list(call: Call) -> Result<Response, ApiError> {
    call.sync().await?;
    let _turn = call.api.database.turn_to_list_servers(call.caller.id()).await?;
    let items = call.api.database.farms().await?;
    verbs::page(&call, items, |farm| format!("{} {}", farm.name, farm.joined_at))
}
