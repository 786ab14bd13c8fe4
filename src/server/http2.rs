//! One HTTP/2 connection, with the limits that its library lacks.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::http::header::DATE;
use axum::http::{HeaderValue, Request, Response};
use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http2;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::http::BUFFER_BYTES;
use crate::api::REQUEST_ID;

/// How a client that has no TLS to ask with opens such a connection.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0";
/// Requests at once. It is well above all that an agent can have open, so a heartbeat never waits for one to end.
const MAX_STREAMS: u32 = 256;
/// A reply is handed over in pieces of this size, so that a reader who takes none of it is noticed.
const PIECE_BYTES: usize = 16 * 1024;

/// Room for the headers that an agent repeats. With the usual 4 KiB, each connection would keep dozens of old tags.
const HEADER_TABLE_BYTES: u32 = 512;

/// Whose turn it is on a connection.
struct Turns {
    /// The requests that wait for this server: for its answer, or for more of a stream.
    ours: usize,
    /// When the last of those stopped waiting.
    theirs_since: Instant,
}

/// Counts in `ours` until it is dropped.
struct OurTurn(Arc<Mutex<Turns>>);

/// The body of a reply, which notes when it has nothing to send yet.
struct Paced {
    body: Body,
    unsent: Bytes,
    turns: Arc<Mutex<Turns>>,
    waiting: Option<OurTurn>,
}

/// It says goodbye at `stop`, or after the first request unless it is to `keep_alive`. It drops a client that for
/// `patience` has neither sent a request nor taken any of a reply, unless some request waits for the server.
pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: impl Service<
        Request<Incoming>,
        Response = Response<Body>,
        Error = Infallible,
        Future: Send + 'static,
    >,
    patience: Duration,
    keep_alive: bool,
    stop: &CancellationToken,
) {
    let turns = Arc::new(Mutex::new(Turns { ours: 0, theirs_since: Instant::now() }));
    let closing = stop.child_token();
    let service = service_fn(|request| {
        let (turn, answering) = (OurTurn::begin(&turns), service.call(request));
        if !keep_alive {
            closing.cancel();
        }
        async move {
            let paced = |body| Paced { body, unsent: Bytes::new(), turns: turn.0.clone(), waiting: None };
            answering.await.map(|response| unremembered(response).map(paced))
        }
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.max_concurrent_streams(if keep_alive { MAX_STREAMS } else { 1 });
    http.max_header_list_size(BUFFER_BYTES as u32).max_send_buf_size(PIECE_BYTES);
    http.header_table_size(HEADER_TABLE_BYTES).auto_date_header(false);
    let mut serving = pin!(http.serve_connection(TokioIo::new(stream), service));
    let mut neglected = pin!(neglected(&turns, patience));
    tokio::select! {
        biased;
        _ = &mut serving => return,
        () = &mut neglected => return,
        () = closing.cancelled() => serving.as_mut().graceful_shutdown(),
    }
    tokio::select! {
        _ = serving => {}
        () = neglected => {}
    }
}

/// Adds the date, and keeps it and the request's id out of the connection's table of headers, where no later reply would use them.
fn unremembered(mut response: Response<Body>) -> Response<Body> {
    let headers = response.headers_mut();
    headers.extend(
        HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now())).ok().map(|now| (DATE, now)),
    );
    for name in [DATE, REQUEST_ID] {
        headers.get_mut(name).into_iter().for_each(|value| value.set_sensitive(true));
    }
    response
}

async fn neglected(turns: &Mutex<Turns>, patience: Duration) {
    loop {
        let since = {
            let turns = turns.lock();
            if turns.ours > 0 { Instant::now() } else { turns.theirs_since }
        };
        if since.elapsed() >= patience {
            return;
        }
        sleep_until(since + patience).await;
    }
}

impl OurTurn {
    fn begin(turns: &Arc<Mutex<Turns>>) -> Self {
        turns.lock().ours += 1;
        Self(turns.clone())
    }
}

impl Drop for OurTurn {
    fn drop(&mut self) {
        let mut turns = self.0.lock();
        turns.ours -= 1;
        turns.theirs_since = Instant::now();
    }
}

impl hyper::body::Body for Paced {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = &mut *self;
        this.waiting.get_or_insert_with(|| OurTurn::begin(&this.turns));
        if this.unsent.is_empty() {
            match ready!(Pin::new(&mut this.body).poll_frame(context))
                .map(|frame| frame.map(Frame::into_data))
            {
                Some(Ok(data)) => this.unsent = data.unwrap_or_default(),
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            }
        }
        this.waiting = None;
        Poll::Ready(Some(Ok(Frame::data(this.unsent.split_to(this.unsent.len().min(PIECE_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::default, |rest| SizeHint::with_exact(rest + self.unsent.len() as u64))
    }
}
