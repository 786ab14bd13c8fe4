//! The live farms, and the reason that an object has when none of them will run it.
//!
//! That reason cannot be stored, since there is no farm to write it. Reads add it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::Response;
use tokio::sync::Mutex;
use utoipa::openapi::HttpMethod;

use super::call::Call;
use super::error::ApiError;
use super::route::Route;
use super::verbs;
use crate::model::{Farm, Fleet, Reason, ReasonCode, Selector};
use crate::plan::Controller;
use crate::store::{Database, StoreError};

/// About as long as a farm takes to notice another.
const FRESH_FOR: Duration = Duration::from_millis(250);

/// The live farms' selectors, as last read.
#[derive(Default)]
pub(super) struct LiveFarms(Mutex<Option<(Instant, Arc<[Selector]>)>>);

impl LiveFarms {
    pub async fn selectors(&self, database: &Database) -> Result<Arc<[Selector]>, StoreError> {
        let mut cached = self.0.lock().await;
        if let Some((_, selectors)) = cached.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return Ok(selectors.clone());
        }
        let selectors: Arc<[Selector]> =
            database.farms().await?.into_iter().map(|farm| farm.selector).collect();
        *cached = Some((Instant::now(), selectors.clone()));
        Ok(selectors)
    }
}

pub(super) fn lack(fleet: &Fleet, controller: &Controller, farms: &[Selector]) -> Option<Reason> {
    let labels = controller.labels(fleet);
    if farms.iter().any(|farm| labels.iter().all(|labels| farm.matches(labels))) {
        return None;
    }
    let message = match (farms, controller) {
        ([], _) => "No server is running farms. Start one without --no-farms.",
        (_, Controller::Rc(_)) => {
            "No live server's --farm-selector matches its labels. Start one that does, or change the labels."
        }
        (_, Controller::Roll(_)) => {
            "No live server's --farm-selector matches the labels of both the roll's RCs. Start one that does, or change the labels."
        }
    };
    Some(Reason::new(ReasonCode::NoFarm, message))
}

pub(super) fn routes() -> Vec<Route> {
    let route = Route::new(HttpMethod::Get, "/v1/farms", list)
        .named("farms", "list_farms", "List the live farms")
        .about("Each server that runs controllers, with its selector and the shards that it holds.")
        .params(&verbs::PAGING)
        .reply_list::<Farm>("One page.");
    vec![route]
}

async fn list(call: Call) -> Result<Response, ApiError> {
    call.api.feed.sync().await?;
    let items = call.api.database.farms().await?;
    verbs::page(&call, items, |farm| format!("{} {}", farm.name, farm.joined_at))
}
