//! A loopback proxy that can stop forwarding without closing, as a cut cable or a hung load balancer does.

use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::Database;

/// Dropping it closes all its connections.
pub struct Proxy {
    address: SocketAddr,
    database: Option<Database>,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    is_silent: bool,
    /// Counted, so that a connection cannot miss a short cut.
    cuts: u64,
}

#[derive(Clone)]
enum Target {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Proxy {
    pub async fn tcp(target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback());
        Self::start(Target::Tcp(target), None).await
    }

    pub async fn postgres(database: &Database) -> Self {
        Self::start(Target::Unix(database.socket()), Some(database.clone())).await
    }

    async fn start(target: Target, database: Option<Database>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (link, links) = watch::channel(Link::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(forward(near, target.clone(), *links.borrow(), links.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, database, link, task }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn database_url(&self) -> String {
        self.database.as_ref().expect("this proxy does not lead to Postgres").url_at(self.address)
    }

    /// No connection, old or new, carries anything more, not even the other side's close.
    pub fn go_silent(&self) {
        self.link.send_modify(|link| *link = Link { is_silent: true, cuts: link.cuts + 1 });
    }

    /// New connections work again. Those that went silent stay so.
    pub fn restore(&self) {
        self.link.send_modify(|link| link.is_silent = false);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(mut near: TcpStream, target: Target, at_start: Link, mut link: watch::Receiver<Link>) {
    if at_start.is_silent {
        return std::future::pending().await;
    }
    let _ = near.set_nodelay(true);
    let Ok(mut far) = target.connect().await else { return };
    tokio::select! {
        biased;
        () = async { drop(link.wait_for(|link| link.cuts != at_start.cuts).await) } => {}
        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return,
    }
    std::future::pending().await
}

impl Target {
    async fn connect(&self) -> std::io::Result<Box<dyn Stream>> {
        match self {
            Self::Tcp(address) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
        }
    }
}
