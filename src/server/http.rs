//! Accepting connections. `axum::serve` sets neither a header time-out nor `TCP_NODELAY`.

use std::io;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

/// Also how long an idle connection is kept, so it is above the idle limit of common proxies.
const HEADER_TIME_LIMIT: Duration = Duration::from_secs(75);
/// How long a stop waits for requests that are under way. A reader that has stalled would never finish.
const DRAIN_LIMIT: Duration = Duration::from_secs(5);
/// After a restart every agent connects at once.
const BACKLOG: u32 = 8192;
/// Bounds both a request's headers and what is buffered for a reader that has stalled.
const BUFFER_BYTES: usize = 128 * 1024;

pub(super) async fn bind(address: &str) -> io::Result<TcpListener> {
    let address = tokio::net::lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(super) async fn serve(listener: TcpListener, router: Router, stop: CancellationToken) {
    let graceful = GracefulShutdown::new();
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME_LIMIT).max_buf_size(BUFFER_BYTES);
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => {
                stream.set_nodelay(true).ok();
                let connection =
                    builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
                tokio::spawn(graceful.watch(connection));
            }
            Err(error) => {
                // Usually out of file descriptors, which only time can mend.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    tokio::time::timeout(DRAIN_LIMIT, graceful.shutdown()).await.ok();
}
