//! The intent that is to run next, and the tries to get it ready.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

use super::prepare::{Preparation, Prepared, Setback};
use super::recipe::Recipe;
use crate::backoff::Backoff;
use crate::model::Intent;

const RETRIES: Backoff = Backoff::exact(Duration::from_millis(250), Duration::from_secs(10));
/// After a try that fetched an artifact, the pause is at least this many times as long as the try took.
/// Otherwise a fleet that fetches a large, wrong artifact would keep its file server busy for good.
const REST_PER_EFFORT: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(300);

pub struct Successor {
    preparation: Preparation,
    pub prepared: Option<Arc<Prepared>>,
    setback: Option<Setback>,
    attempt: BoxFuture<'static, Result<Prepared, Setback>>,
    attempt_began: Instant,
    backoff: Backoff,
}

impl Successor {
    pub fn new(preparation: Preparation) -> Self {
        let attempt = preparation.clone().attempt().boxed();
        Self {
            preparation,
            prepared: None,
            setback: None,
            attempt,
            attempt_began: Instant::now(),
            backoff: RETRIES,
        }
    }

    pub fn intent(&self) -> &Intent {
        &self.preparation.intent
    }

    /// Whether its secrets and digests are known to be those of `recipe`.
    pub fn has_the_inputs_of(&self, recipe: &Recipe) -> bool {
        let Preparation { secrets, digests, .. } = &self.preparation;
        secrets.get() == Some(&recipe.secrets)
            && (recipe.digests.is_empty() || digests.get() == Some(&recipe.digests))
    }

    /// Why it is not ready yet, if that is known. A failure is reported until a try succeeds.
    pub fn setback(&self) -> Option<Setback> {
        let activity = || self.preparation.activity.lock().clone().map(Setback::Delayed);
        match &self.setback {
            _ if self.prepared.is_some() => None,
            Some(failure @ Setback::Failed(_)) => Some(failure.clone()),
            delay @ (Some(Setback::Delayed(_)) | None) => activity().or_else(|| delay.clone()),
        }
    }

    /// Cancel-safe. Never returns once it is prepared.
    pub async fn finish_attempt(&mut self) {
        if self.prepared.is_some() {
            return std::future::pending().await;
        }
        match (&mut self.attempt).await {
            Ok(prepared) => self.prepared = Some(Arc::new(prepared)),
            Err(setback) => {
                let downloaded = self.preparation.activity.lock().take().is_some();
                let effort = if downloaded { self.attempt_began.elapsed() } else { Duration::ZERO };
                let rest = (effort * REST_PER_EFFORT).min(LONGEST_REST);
                let due = Instant::now() + self.backoff.next_pause().max(rest);
                let again = self.preparation.clone();
                self.attempt = sleep_until(due).then(|()| again.attempt()).boxed();
                self.attempt_began = due;
                self.setback = Some(setback);
            }
        }
    }
}
