//! How every write request is carried out.
//!
//! A handler gives a function that decides from a view. The first try uses the view as it is, since
//! the guards catch whatever is stale, so an uncontended write is one round trip. An answer that
//! commits nothing (an error, a change that changes nothing, a dry run) has no guards behind it,
//! and is given only from a view that has been synced.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, MutexGuard};

use super::call::Call;
use super::error::{ApiError, Code};
use super::route::{Param, Shape};
use super::{audit, reply};
use crate::model::{Fleet, Now, Receipt, Record, Revision, Stored, Txn};
use crate::store::{Lane, Outcome};

/// Guards fail only when someone else has made progress, so this is reached only under a flood.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_IDEMPOTENCY_KEY: usize = 255;

pub(crate) const DRY_RUN: Param = Param {
    name: "dry_run",
    shape: Shape::Flag,
    about: "Check the request and give its answer, but change nothing.",
};
pub(crate) const IF_MATCH: Param = Param {
    name: "If-Match",
    shape: Shape::Header,
    about: "Write only if the object is at this `ETag`, such as `\"790\"`.",
};
pub(crate) const IDEMPOTENCY_KEY: Param = Param {
    name: "Idempotency-Key",
    shape: Shape::Header,
    about: "Any unique text. For 24 hours, the same request with the same key is answered again and not carried out again.",
};

/// Makes this server's writers of one object take turns. Racing would only have all but one refused.
pub(crate) struct Turns {
    hasher: RandomState,
    locks: Vec<Mutex<()>>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { hasher: RandomState::new(), locks: (0..4096).map(|_| Mutex::new(())).collect() }
    }
}

impl Turns {
    async fn take(&self, key: &str) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(key) as usize % self.locks.len()].lock().await
    }
}

/// What a handler has decided to do.
pub(crate) struct Decision {
    /// Its last write is the object that the request is about.
    txn: Txn,
    /// That object as it is now, if it exists.
    present: Option<Record>,
    warnings: Vec<String>,
}

impl Decision {
    pub fn create(txn: Txn) -> Self {
        Self { txn, present: None, warnings: Vec::new() }
    }

    /// Creates one object, and writes nothing else.
    pub fn insert<K: Stored>(object: K) -> Self {
        let mut txn = Txn::default();
        txn.put(None, object);
        Self::create(txn)
    }

    pub fn change<K: Stored>(present: &Arc<K>, txn: Txn) -> Self {
        Self { txn, present: Some(K::record(present.clone())), warnings: Vec::new() }
    }

    /// Replaces an object, and calls `touch` to raise its version if that changes anything.
    pub fn revise<K: Stored>(before: &Arc<K>, mut after: K, touch: impl FnOnce(&mut K)) -> Self {
        if after != **before {
            touch(&mut after);
        }
        let mut txn = Txn::default();
        txn.update(before, after);
        Self::change(before, txn)
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    /// Refuses what the caller has no right to, and what would overwrite a row that this release cannot keep whole.
    fn allowed(self, call: &Call, fleet: &Fleet) -> Result<Self, ApiError> {
        self.present.iter().try_for_each(|present| call.caller.check_may_change(present))?;
        self.txn.writes.iter().try_for_each(|write| call.caller.check_write(write))?;
        fleet.damage_written_by(&self.txn).map_or(Ok(self), |damage| Err(damage.into()))
    }

    /// The object as the reply will show it, before it has a revision.
    fn subject(&self) -> Result<Record, ApiError> {
        let written = self.txn.writes.last().map(|write| &write.after);
        written
            .or(self.present.as_ref())
            .cloned()
            .ok_or_else(|| ApiError::internal("a decision has no subject"))
    }

    fn status(&self) -> StatusCode {
        match (self.txn.writes.last(), &self.present) {
            (Some(write), _) if write.delete => StatusCode::NO_CONTENT,
            (_, Some(_)) => StatusCode::OK,
            (_, None) => StatusCode::CREATED,
        }
    }
}

/// What came of a request.
pub(crate) struct Written {
    status: StatusCode,
    /// The object that the reply shows.
    pub object: Record,
    /// False for a dry run, and for a change that changes nothing.
    pub is_stored: bool,
    warnings: Vec<String>,
}

pub(crate) async fn write(
    call: &Call,
    decide: impl Fn(&Fleet, Now) -> Result<Decision, ApiError>,
) -> Result<Response, ApiError> {
    Ok(carry_out(call, decide).await?.answer(call))
}

pub(crate) async fn carry_out(
    call: &Call,
    decide: impl Fn(&Fleet, Now) -> Result<Decision, ApiError>,
) -> Result<Written, ApiError> {
    let contended = || {
        ApiError::new(
            Code::Contended,
            "What this depends on kept changing, or the database is slow. Check, then try again.",
        )
    };
    tokio::time::timeout(TIME_LIMIT, until_decided(call, decide)).await.map_err(|_| contended())?
}

async fn until_decided(
    call: &Call,
    decide: impl Fn(&Fleet, Now) -> Result<Decision, ApiError>,
) -> Result<Written, ApiError> {
    let (api, is_dry_run) = (&call.api, call.flag(DRY_RUN.name)?);
    let idempotency = idempotency(call)?.filter(|_| !is_dry_run);
    let _turn = match call.key.as_str() {
        "" => None,
        key => Some(api.turns.take(key).await),
    };
    let mut is_synced = false;
    loop {
        let now = api.database.clock().now();
        let decision = {
            let fleet = api.feed.view();
            decide(&fleet, now).and_then(|decision| decision.allowed(call, &fleet))
        };
        match decision {
            Ok(mut decision) if !is_dry_run && (!decision.txn.is_empty() || idempotency.is_some()) => {
                let (status, subject) = (decision.status(), decision.subject()?);
                let receipt = |(key, fingerprint)| Receipt { key, fingerprint, reply: subject.clone() };
                decision.txn.receipt = idempotency.clone().map(receipt);
                decision.txn.add_events(audit::events(call, &decision.txn.writes, now.at));
                call.caller.guard_against_revocation(&mut decision.txn);
                // Ours would be a second reference, and stamping would then have to copy the row.
                let unchanged = decision.txn.writes.is_empty().then_some(subject);
                if let Outcome::Done { last, .. } = api.committer.commit(decision.txn, Lane::Users).await? {
                    let object =
                        last.or(unchanged).ok_or_else(|| ApiError::internal("a write left no object"))?;
                    return Ok(Written { status, object, is_stored: true, warnings: decision.warnings });
                }
            }
            Ok(decision) if is_synced => {
                let mut object = decision.subject()?;
                // A dry run makes no version, so it shows the present one, or 0 for a new object.
                object.stamp(Revision(
                    decision.present.as_ref().map_or(0, |present| present.row().row_meta().version.0),
                ));
                return Ok(Written {
                    status: decision.status(),
                    object,
                    is_stored: false,
                    warnings: decision.warnings,
                });
            }
            Err(refusal) if is_synced => return Err(refusal),
            Ok(_) | Err(_) => {}
        }
        call.sync().await?;
        is_synced = true;
        if let Some((key, fingerprint)) = &idempotency
            && let Some((first_fingerprint, object)) = api.database.receipt(key).await?
        {
            if first_fingerprint != *fingerprint {
                let detail = "This Idempotency-Key was used for a different request. Use a new key for each new request.";
                return Err(ApiError::new(Code::IdempotencyKeyReused, detail));
            }
            let status = if call.key.is_empty() { StatusCode::CREATED } else { StatusCode::OK };
            return Ok(Written { status, object, is_stored: true, warnings: Vec::new() });
        }
    }
}

impl Written {
    pub fn answer(self, call: &Call) -> Response {
        let Self { status, object, is_stored, warnings } = self;
        if status == StatusCode::NO_CONTENT {
            return reply::with_warnings(status.into_response(), warnings);
        }
        let row = object.row();
        let mut response = reply::with_etag(reply::json_text(status, row.json()), row.row_meta().version);
        if status == StatusCode::CREATED && is_stored {
            let collection = call.head.uri.path().split('/').nth(2).unwrap_or_default();
            let location = HeaderValue::try_from(format!("/v1/{collection}/{}", row.key_text()));
            response.headers_mut().extend(location.ok().map(|location| (header::LOCATION, location)));
        }
        reply::with_warnings(response, warnings)
    }
}

/// Of a `POST` that has a key: hashes of the key and of the request.
fn idempotency(call: &Call) -> Result<Option<(String, String)>, ApiError> {
    let Some(key) =
        call.header(IDEMPOTENCY_KEY.name)?.filter(|_| call.head.method == axum::http::Method::POST)
    else {
        return Ok(None);
    };
    if !(1..=MAX_IDEMPOTENCY_KEY).contains(&key.len()) {
        return Err(ApiError::invalid(
            IDEMPOTENCY_KEY.name,
            format!("must be 1 to {MAX_IDEMPOTENCY_KEY} characters"),
        ));
    }
    let request = Sha256::new().chain_update(call.head.uri.path()).chain_update([0]).chain_update(&call.body);
    // Each token has keys of its own, so none can be given another's reply.
    let caller = call.caller.id().map(|id| id.to_string()).unwrap_or_default();
    let key = Sha256::new().chain_update(caller).chain_update([0]).chain_update(key);
    Ok(Some((hex::encode(key.finalize()), hex::encode(request.finalize()))))
}
