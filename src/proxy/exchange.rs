//! One request, from its headers to the end of its answer. However that comes, it is counted and logged once, as this is dropped.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::Place;
use super::access_log::Line;
use super::connection::Connection;
use super::headers;
use super::table::Found;
use super::upstream::{Upstream, Visit};
use crate::model::Time;

/// For a client that left before its answer began, as nginx logs it.
const CLIENT_LEFT: u16 = 499;

pub(super) struct Exchange {
    pub connection: Arc<Connection>,
    /// `None` if there are too many requests under way.
    pub place: Option<Place>,
    pub found: Option<Found>,
    pub visit: Option<Visit>,
    /// The last of the pods that refused it, if all did.
    pub refused_by: Option<Arc<Upstream>>,
    pub bytes: u64,
    /// The pod broke its answer off.
    pub was_cut_off: bool,
    pub has_doubtful_length: bool,
    began: Instant,
    /// Its status, and how long that took.
    answer: Option<(StatusCode, Duration)>,
    /// The method, host and path, if there is an access log. They are copies, or they would keep the whole buffer that they came in.
    asked: Option<(Method, Box<str>, Box<str>)>,
}

impl Exchange {
    pub fn begin(connection: Arc<Connection>, head: &Parts) -> Self {
        let began = Instant::now();
        let has_doubtful_length = {
            let mut activity = connection.activity.lock();
            let is_doubtful = headers::has_doubtful_length(&head.headers, &activity.head);
            activity.head.clear();
            activity.requests += 1;
            activity.moved_at = began;
            is_doubtful
        };
        let shared = connection.shared();
        Self {
            place: Place::take(shared, |shared| &shared.requests),
            asked: shared.access_log.as_ref().map(|_| {
                let host = headers::authority(head).and_then(|host| host.to_str().ok().map(Box::from));
                (head.method.clone(), host.unwrap_or_default(), head.uri.path().into())
            }),
            connection,
            found: None,
            visit: None,
            refused_by: None,
            bytes: 0,
            was_cut_off: false,
            has_doubtful_length,
            began,
            answer: None,
        }
    }

    /// A pod cannot answer before it has the request, so the time of an upload is not held against it.
    pub fn waiting_since(&self) -> Instant {
        self.connection
            .activity
            .lock()
            .uploaded_at
            .map_or(self.began, |uploaded_at| uploaded_at.max(self.began))
    }

    pub fn note_answer(&mut self, status: StatusCode) {
        self.answer = Some((status, self.waiting_since().elapsed()));
    }

    fn log(&self, status: u16, upstream: Option<&Upstream>, took: Duration) {
        let (Some(log), Some(asked)) = (&self.connection.shared().access_log, &self.asked) else { return };
        let (method, host, path) = asked;
        let line = Line {
            time: Time::from_unix_micros(
                SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64,
            ),
            client: self.connection.peer,
            method: method.as_str(),
            host,
            path,
            status,
            bytes: self.bytes,
            ms: took.as_micros() as f64 / 1000.0,
            route: self.found.as_ref().map(|found| &found.route.name),
            release: upstream.map(|upstream| upstream.tally.release.as_str()),
            node: upstream.map(|upstream| &upstream.node),
        };
        log.add(self.connection.worker, &line);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let now = Instant::now();
        let (status, time) =
            self.answer.map_or((CLIENT_LEFT, now - self.began), |(status, time)| (status.as_u16(), time));
        let status = if self.was_cut_off { StatusCode::BAD_GATEWAY.as_u16() } else { status };
        let upstream =
            self.visit.as_ref().map(|visit| &visit.0).or(self.refused_by.as_ref()).map(AsRef::as_ref);
        if let Some(Found { route, is_preview }) = &self.found {
            upstream
                .filter(|_| !is_preview)
                .map_or(&route.tally, |upstream| &upstream.tally)
                .count(status, time);
        }
        self.log(status, upstream, now - self.began);
        let mut activity = self.connection.activity.lock();
        activity.requests -= 1;
        activity.moved_at = now;
    }
}
