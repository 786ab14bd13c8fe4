//! Sending alerts to webhooks.
//!
//! The audit log is the queue, and a webhook's `delivered_through` its place in it. That moves only
//! after the receiver has accepted, so a takeover may repeat a notice and never loses one. Each
//! webhook has a task of its own, which nothing else waits for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::Farm;

use crate::backoff::Backoff;
use crate::http_client;
use crate::metrics::METRICS;
use crate::model::{
    Alert, App, AuditEvent, Guard, Kind, Lease, Name, Reason, ReasonCode, Time, Txn, Webhook, WebhookSpec,
    WebhookStatus,
};
use crate::store::{Lane, LoggedFaults, StoreError};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const TIME_TO_ACCEPT: Duration = Duration::from_secs(10);
const RETRIES: Backoff = Backoff::exact(Duration::from_secs(1), Duration::from_secs(30));

/// The body of a webhook's `POST`.
#[derive(Serialize)]
struct Notice<'a> {
    /// The same in every repeat of this notice, and in no other.
    key: String,
    cluster_id: Uuid,
    /// The same when it fires and when it clears.
    alert: &'a str,
    code: &'a str,
    state: &'a str,
    app: Option<&'a App>,
    at: Time,
    message: &'a str,
    /// Chat services show this field as it is.
    text: String,
}

pub(super) async fn run(farm: Arc<Farm>) {
    // The key changes with the webhook, which starts its task afresh. So a mended URL need not wait out a back-off.
    let mut tasks = HashMap::new();
    loop {
        let Some(lease) = farm.next_round(LOOK_EVERY).await else {
            tasks.clear();
            continue;
        };
        let mut earlier = std::mem::take(&mut tasks);
        for webhook in farm.feed.view().webhooks.values() {
            let key = (webhook.meta.version, lease.epoch);
            // A task that has panicked starts again.
            let running = earlier.remove(&key).filter(|task: &AbortOnDropHandle<()>| !task.is_finished());
            let task = running.unwrap_or_else(|| {
                AbortOnDropHandle::new(tokio::spawn(keep_delivering(
                    farm.clone(),
                    webhook.name.clone(),
                    lease,
                )))
            });
            tasks.insert(key, task);
        }
    }
}

async fn keep_delivering(farm: Arc<Farm>, name: Name, lease: Lease) {
    let mut retries = RETRIES;
    let mut logged_faults = LoggedFaults::default();
    loop {
        let Some(webhook) = farm.feed.view().webhooks.get(&name).cloned() else { return };
        match deliver(&farm, &webhook, lease).await {
            Ok(true) => {
                retries.reset();
                tokio::time::sleep(LOOK_EVERY).await;
            }
            Ok(false) => retries.wait().await,
            Err(error) => {
                if logged_faults.is_due(&error) {
                    tracing::warn!(webhook = %name, %error, "cannot look for alerts to send");
                }
                retries.wait().await;
            }
        }
    }
}

/// Sends what is due, in order, and stores how far that went. False if the receiver did not accept it all.
async fn deliver(farm: &Farm, before: &Arc<Webhook>, lease: Lease) -> Result<bool, StoreError> {
    // With no way to store how far it got, it would send the same notices again and again.
    if farm.feed.view().damage(Webhook::NAME, &before.name).is_some() {
        return Ok(false);
    }
    let mut status = WebhookStatus { reason: None, ..before.status.clone() };
    for event in farm.database.alert_events_after(status.delivered_through).await? {
        let sent = send(farm, &before.spec, &Notice::of(&event, farm.feed.cluster_id())).await;
        let outcome = if sent.is_ok() { "accepted" } else { "failed" };
        METRICS.webhook_deliveries.get_or_create(&[("outcome", outcome.to_owned())]).inc();
        if let Err(cause) = sent {
            let origin = before.spec.origin();
            let message = format!("{origin} {cause}. Alerts wait, and are sent in order once it accepts.");
            status.reason = Some(Reason::new(ReasonCode::DeliveryFailed, message));
            break;
        }
        status.delivered_through = event.id;
    }
    let is_done = status.reason.is_none();
    if status != before.status {
        if let Some(reason) = &status.reason {
            tracing::warn!(webhook = %before.name, "{}", reason.message);
        }
        let mut txn = Txn { guards: vec![Guard::Lease(lease)], ..Txn::default() };
        txn.put(Some(before), Webhook { status, ..Webhook::clone(before) });
        if !farm.feed.view().may_write(&txn) {
            return Ok(false);
        }
        farm.committer.commit(txn, Lane::Farms).await?;
        farm.feed.sync().await?;
    }
    Ok(is_done)
}

impl<'a> Notice<'a> {
    fn of(event: &'a AuditEvent, cluster_id: Uuid) -> Self {
        let code = event.name.split('.').next().unwrap_or_default();
        let heading = if event.action == Alert::RESOLVED { "Resolved." } else { "Alert:" };
        // A workload's words must not become a chat's links or mentions.
        let inert = event.detail.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        Self {
            key: format!("{cluster_id}/{}", event.id),
            cluster_id,
            alert: &event.name,
            code,
            state: &event.action,
            app: event.app.as_ref(),
            at: event.at,
            message: &event.detail,
            text: format!("{heading} {inert}"),
        }
    }
}

/// The error completes a sentence about the receiver. It never has the URL in it, which may be a credential.
async fn send(farm: &Farm, spec: &WebhookSpec, notice: &Notice<'_>) -> Result<(), String> {
    let url = reqwest::Url::parse(&spec.url).map_err(|_| "is no URL".to_owned())?;
    let client = http_client::for_url(&url, farm.settings.system_roots.as_deref()).timeout(TIME_TO_ACCEPT);
    let cause = |error: reqwest::Error| {
        if error.is_timeout() {
            format!("did not answer in {}s", TIME_TO_ACCEPT.as_secs())
        } else {
            format!("cannot be reached: {}", anyhow::Error::from(error.without_url()).root_cause())
        }
    };
    let mut request =
        client.build().map_err(cause)?.post(url).header("idempotency-key", &notice.key).json(notice);
    if let Some(token) = &spec.bearer_token {
        request = request.bearer_auth(token);
    }
    let status = request.send().await.map_err(cause)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("answered {status}")) }
}
