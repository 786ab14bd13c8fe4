//! The reason that an object has when no live farm will run it.
//!
//! That reason cannot be stored, since there is no farm to write it. Reads add it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::api::Api;
use crate::model::{Fleet, Reason, ReasonCode, Selector};
use crate::plan::Controller;
use crate::store::StoreError;

/// About as long as a farm takes to notice another.
const FRESH_FOR: Duration = Duration::from_millis(250);
/// Up to this age they are still used while they are read again, so that a busy server's reads never wait.
const USABLE_FOR: Duration = Duration::from_millis(500);

/// The live farms' selectors, as last read.
#[derive(Default)]
pub(crate) struct LiveFarms {
    cached: parking_lot::Mutex<Option<(Instant, Arc<[Selector]>)>>,
    reading: Arc<Mutex<()>>,
}

impl LiveFarms {
    fn younger_than(&self, age: Duration) -> Option<Arc<[Selector]>> {
        self.cached
            .lock()
            .as_ref()
            .filter(|(at, _)| at.elapsed() < age)
            .map(|(_, selectors)| selectors.clone())
    }
}

impl Api {
    pub(crate) async fn farm_selectors(self: &Arc<Self>) -> Result<Arc<[Selector]>, StoreError> {
        if let Some(selectors) = self.live_farms.younger_than(FRESH_FOR) {
            return Ok(selectors);
        }
        let Some(selectors) = self.live_farms.younger_than(USABLE_FOR) else {
            return self.read_farms(self.live_farms.reading.clone().lock_owned().await).await;
        };
        if let Ok(turn) = self.live_farms.reading.clone().try_lock_owned() {
            let api = self.clone();
            tokio::spawn(async move { api.read_farms(turn).await });
        }
        Ok(selectors)
    }

    async fn read_farms(&self, _turn: OwnedMutexGuard<()>) -> Result<Arc<[Selector]>, StoreError> {
        if let Some(selectors) = self.live_farms.younger_than(FRESH_FOR) {
            return Ok(selectors);
        }
        let selectors: Arc<[Selector]> =
            self.database.farms().await?.into_iter().map(|farm| farm.selector).collect();
        *self.live_farms.cached.lock() = Some((Instant::now(), selectors.clone()));
        Ok(selectors)
    }
}

pub(crate) fn reason(fleet: &Fleet, controller: &Controller, farms: &[Selector]) -> Option<Reason> {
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
