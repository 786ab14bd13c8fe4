//! A loopback proxy that can stop forwarding without closing, as a cut cable or a hung load balancer does.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::{Database, in_time};

/// Dropping it closes all its connections.
pub struct Proxy {
    address: SocketAddr,
    database: Option<Database>,
    link: watch::Sender<Link>,
    snag: Snag,
    task: JoinHandle<()>,
}

/// What to look for in a request, and who waits for it.
type Snag = Arc<Mutex<Option<(&'static str, oneshot::Sender<Caught>)>>>;

/// A request that the proxy has kept back, with its connection, which carries nothing more by itself.
pub struct Caught {
    request: Vec<u8>,
    _near: TcpStream,
    far: Box<dyn Stream>,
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
    Http1(SocketAddr),
    Unix(PathBuf),
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Proxy {
    pub async fn tcp(target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback());
        Self::start(Target::Tcp(target), None).await
    }

    /// It hangs up on HTTP/2, as most balancers do. So an agent's requests are plain text, and can be caught.
    pub async fn http1(target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback());
        Self::start(Target::Http1(target), None).await
    }

    pub async fn postgres(database: &Database) -> Self {
        Self::start(Target::Unix(database.socket()), Some(database.clone())).await
    }

    async fn start(target: Target, database: Option<Database>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (link, links) = watch::channel(Link::default());
        let snag = Snag::default();
        let shared = snag.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(forward(
                    near,
                    target.clone(),
                    *links.borrow(),
                    links.clone(),
                    shared.clone(),
                ));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, database, link, snag, task }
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

    /// Keeps back the first request from now on that holds `marker`.
    pub fn catch(&self, marker: &'static str) -> impl Future<Output = Caught> + use<> {
        let (sender, caught) = oneshot::channel();
        *self.snag.lock().unwrap() = Some((marker, sender));
        async { in_time("the proxy catches a request", caught).await.unwrap() }
    }
}

impl Caught {
    /// Sends it late, and waits for the answer to begin.
    pub async fn deliver(&mut self) {
        self.far.write_all(&self.request).await.unwrap();
        in_time("a late request is answered", self.far.read_u8()).await.unwrap();
    }

    /// Postgres then runs the call, and keeps its locks as it waits for the message that commits it.
    pub async fn deliver_all_but_the_commit(&mut self) {
        let call = self.request.strip_suffix(b"S\0\0\0\x04").expect("a call ends in a Sync message");
        self.far.write_all(call).await.unwrap();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(
    mut near: TcpStream,
    target: Target,
    at_start: Link,
    mut link: watch::Receiver<Link>,
    snag: Snag,
) {
    if at_start.is_silent {
        return std::future::pending().await;
    }
    let _ = near.set_nodelay(true);
    let mut first = [0; 4];
    if matches!(target, Target::Http1(_)) && near.peek(&mut first).await.is_ok() && first == *b"PRI " {
        return;
    }
    let Ok(mut far) = target.connect().await else { return };
    let caught = tokio::select! {
        biased;
        () = async { drop(link.wait_for(|link| link.cuts != at_start.cuts).await) } => {
            std::future::pending().await
        }
        caught = copy_until_caught(&mut near, &mut far, &snag) => caught,
    };
    if let Some((request, waiting)) = caught {
        let _ = waiting.send(Caught { request, _near: near, far });
    }
}

/// `None` once either side has closed.
async fn copy_until_caught(
    near: &mut TcpStream,
    far: &mut Box<dyn Stream>,
    snag: &Snag,
) -> Option<(Vec<u8>, oneshot::Sender<Caught>)> {
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.split(), tokio::io::split(far));
    let requests = async {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let count = from_near.read(&mut buffer).await.ok().filter(|count| *count > 0)?;
            let bytes = &buffer[..count];
            let holds = |marker: &str| bytes.windows(marker.len()).any(|part| part == marker.as_bytes());
            let sprung = snag.lock().unwrap().take_if(|(marker, _)| holds(marker));
            if let Some((_, waiting)) = sprung {
                return Some((bytes.to_vec(), waiting));
            }
            to_far.write_all(bytes).await.ok()?;
        }
    };
    tokio::select! {
        caught = requests => caught,
        _ = tokio::io::copy(&mut from_far, &mut to_near) => None,
    }
}

impl Target {
    async fn connect(&self) -> std::io::Result<Box<dyn Stream>> {
        match self {
            Self::Tcp(address) | Self::Http1(address) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
        }
    }
}
