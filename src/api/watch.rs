//! Watches, as server-sent events.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::Stream;
use utoipa::openapi::HttpMethod;

use super::call::Call;
use super::error::{ApiError, Code};
use super::route::{Param, Route, Shape};
use super::verbs::{self, APP, NODE, OWNER, SELECTOR};
use super::{Api, openapi, reply};
use crate::feed::{Watch, WatchError, WatchEvent, WatchRequest};
use crate::model::document::nearest;
use crate::model::{Filter, Record, Revision};

/// Half of the 10 s that readers are promised.
const LONGEST_PULSE: Duration = Duration::from_secs(5);
/// Events are sent in pieces of about this size, so a stalled reader holds little serialised text.
const CHUNK_BYTES: usize = 32 * 1024;
const LAST_EVENT_ID: &str = "Last-Event-ID";

pub(super) const PARAMS: [Param; 3] = [
    Param {
        name: "since",
        shape: Shape::Number,
        about: "Send every change after this revision, and not the present objects.",
    },
    Param {
        name: "coalesce",
        shape: Shape::Flag,
        about: "Let a slow reader skip to each object's newest state.",
    },
    Param { name: LAST_EVENT_ID, shape: Shape::Header, about: "The same as `since`, which it overrides." },
];
const KINDS: Param = Param {
    name: "kinds",
    shape: Shape::Text,
    about: "Any of `node`, `pod`, `rc`, `roll`, `deployment`, `daemon_set` and `freeze`, joined by commas. All by default.",
};

pub(super) fn routes() -> Vec<Route> {
    let route = Route::new(HttpMethod::Get, "/v1/watch", watch_kinds)
        .named("watch", "watch", "Watch several kinds in one stream")
        .about(
            "Server-sent events, each with one `data:` line. Without `since`, the stream opens with a `put` for each \
             present object and then `synced`. After that comes every change, in order, once. Changes and `synced` carry \
             `id: <revision>`; resume only from an `id`. An object that stops matching the filter is a `delete`. `synced` \
             comes again at least every 10 s. A stream that falls behind the history ends with `expired`.",
        )
        .params(&[KINDS, SELECTOR, NODE, APP, OWNER])
        .params(&PARAMS)
        .reply_of(200, "The stream. The schema is that of each `data:` line.", Some(("text/event-stream", openapi::event())))
        .errors(&[Code::HistoryGone, Code::UnreadableRow]);
    vec![route]
}

async fn watch_kinds(call: Call) -> Result<Response, ApiError> {
    let known = |name: &str| {
        Record::WATCHABLE.into_iter().find(|kind| *kind == name.trim()).ok_or_else(|| {
            let hint = nearest(name, &Record::WATCHABLE)
                .map(|kind| format!(" (did you mean {kind}?)"))
                .unwrap_or_default();
            ApiError::invalid(KINDS.name, format!("the kinds are {}{hint}", Record::WATCHABLE.join(", ")))
        })
    };
    let kinds = call
        .text(KINDS.name)
        .map_or(Ok(Record::WATCHABLE.to_vec()), |kinds| kinds.split(',').map(known).collect())?;
    stream(&call, verbs::filter(&call, kinds)?).await
}

pub(super) async fn stream(call: &Call, filter: Filter) -> Result<Response, ApiError> {
    let api = call.api.clone();
    // A browser that reconnects repeats the first URL, so the header is the newer of the two.
    let resumed = call.header(LAST_EVENT_ID)?.filter(|id| !id.is_empty()).map(str::parse::<u64>).transpose();
    let resumed = resumed.map_err(|_| ApiError::invalid(LAST_EVENT_ID, "expected the id of an event"))?;
    let since = resumed.or(call.number("since")?).map(Revision);
    let (coalesce, pulse) = (call.flag("coalesce")?, (api.node_timeout.duration() / 4).min(LONGEST_PULSE));

    api.feed.sync().await?;
    let warnings = verbs::omissions(&api.feed.view(), &filter)?;
    let watch = api.feed.watch(WatchRequest { filter, since, coalesce, pulse }).await.map_err(|error| match error {
        WatchError::Expired => ApiError::new(
            Code::HistoryGone,
            "History does not cover that revision. List again, or watch without since, to get the present state.",
        ),
        WatchError::Store(error) => error.into(),
    })?;
    // The second header keeps nginx from holding events back.
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok(reply::with_warnings((headers, Body::from_stream(events(api, watch))).into_response(), warnings))
}

/// Ends without a word when the reader should resume elsewhere: at a stop, or when cut off from the log.
fn events(api: Arc<Api>, mut watch: Watch) -> impl Stream<Item = Result<String, Infallible>> {
    async_stream::stream! {
        while let Some(next) = api.stopping.run_until_cancelled(watch.next()).await {
            let events = match next {
                Ok(events) if !api.feed.is_cut_off(api.patience()) => events,
                Ok(_) | Err(WatchError::Store(_)) => break,
                Err(WatchError::Expired) => {
                    yield Ok("data: {\"type\":\"expired\"}\n\n".to_owned());
                    break;
                }
            };
            let mut chunk = String::new();
            for event in events {
                if chunk.len() >= CHUNK_BYTES {
                    yield Ok(std::mem::take(&mut chunk));
                }
                write_event(&mut chunk, &event).ok();
            }
            yield Ok(chunk);
        }
    }
}

fn write_event(out: &mut String, event: &WatchEvent) -> std::fmt::Result {
    let data = |out: &mut String, action: &str, record: &Record, revision: Revision, json: &str| {
        let kind = record.row().kind();
        write!(
            out,
            "data: {{\"type\":\"{action}\",\"kind\":\"{kind}\",\"revision\":{revision},\"object\":{json}}}\n\n"
        )
    };
    match event {
        WatchEvent::Present(record) => {
            data(out, "put", record, record.row().row_meta().revision, &record.row().json())
        }
        WatchEvent::Change(change) => {
            let entry = &change.entry;
            writeln!(out, "id: {}", entry.revision)?;
            data(
                out,
                if change.is_delete { "delete" } else { "put" },
                &entry.record,
                entry.revision,
                entry.json(),
            )
        }
        WatchEvent::Synced(revision) => {
            write!(out, "id: {revision}\ndata: {{\"type\":\"synced\",\"revision\":{revision}}}\n\n")
        }
    }
}
