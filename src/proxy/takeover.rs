//! Passing the listening sockets from one proxy to the next, so that no connection is refused in between.
//!
//! Each proxy listens on a Unix socket in its data folder. A successor connects, is sent the sockets, and begins to
//! accept on them. Only when it says so does the first one stop, so a successor that fails changes nothing.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;

use super::listeners::{Purpose, Sockets};

const SOCKET: &str = "proxy.sock";
/// Follows the last of the sockets, and is the successor's word that it has taken over.
const DONE: u8 = 0;
const PATIENCE: Duration = Duration::from_secs(10);

/// The proxy that ran on this folder when this one started, if any did.
pub(super) struct Predecessor {
    folder: File,
    stream: Option<UnixStream>,
}

pub(super) struct Successors(UnixListener);

/// The path of a Unix socket is at most 107 bytes, which a data folder's may be past.
fn within(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

impl Predecessor {
    pub fn ask(data_dir: &Path) -> Result<(Self, Sockets)> {
        let folder = File::open(data_dir).with_context(|| format!("cannot open {}", data_dir.display()))?;
        let stream = UnixStream::connect(within(&folder, SOCKET)).ok();
        let sockets = stream.as_ref().map(receive).transpose();
        let sockets = sockets.with_context(|| {
            format!("the proxy that runs on {} does not hand its sockets over", data_dir.display())
        })?;
        Ok((Self { folder, stream }, sockets.unwrap_or_default()))
    }

    /// Takes its place in the folder, and tells it to stop. `announce` comes in between, so that whatever watches the two never finds neither.
    pub fn replace(self, announce: impl FnOnce()) -> Result<Successors> {
        let draft = within(&self.folder, &format!("{SOCKET}.{}", std::process::id()));
        let listen = || {
            std::fs::remove_file(&draft).ok();
            let listener = UnixListener::bind(&draft)?;
            std::fs::set_permissions(&draft, PermissionsExt::from_mode(0o600))?;
            std::fs::rename(&draft, within(&self.folder, SOCKET)).map(|()| listener)
        };
        let listener = listen().context("cannot make a socket in its data folder")?;
        announce();
        // It may have ended meanwhile.
        if let Some(mut stream) = self.stream {
            stream.write_all(&[DONE]).ok();
        }
        Ok(Successors(listener))
    }
}

impl Successors {
    pub async fn until_one_takes_over(&self, sockets: impl Fn() -> io::Result<Sockets>) {
        loop {
            let hand_over = async {
                let (stream, _) = self.0.accept().await?;
                let (stream, sockets) = (stream.into_std()?, sockets()?);
                let stream =
                    tokio::task::spawn_blocking(move || send(&stream, &sockets).map(|()| stream)).await??;
                tokio::time::timeout(PATIENCE, tokio::net::UnixStream::from_std(stream)?.read_u8()).await?
            };
            match hand_over.await {
                Ok(_) => return,
                Err(error) => tracing::warn!("a new proxy has not taken over, so this one goes on: {error}"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Each message is one byte that says what the socket with it is for.
fn send(mut stream: &UnixStream, sockets: &Sockets) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_write_timeout(Some(PATIENCE))?;
    for (purpose, socket) in sockets {
        let (mut space, files) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [socket.as_fd()]);
        let mut attachment = SendAncillaryBuffer::new(&mut space);
        attachment.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(stream, &[IoSlice::new(&[*purpose as u8])], &mut attachment, SendFlags::NOSIGNAL)?;
    }
    stream.write_all(&[DONE])?;
    stream.set_nonblocking(true)
}

/// A proxy that is on its way out hangs up, and has none to give.
fn receive(stream: &UnixStream) -> io::Result<Sockets> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut sockets = Vec::new();
    loop {
        let (mut byte, mut space) = ([DONE], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut attachment = RecvAncillaryBuffer::new(&mut space);
        match recvmsg(stream, &mut [IoSliceMut::new(&mut byte)], &mut attachment, RecvFlags::CMSG_CLOEXEC) {
            Err(rustix::io::Errno::CONNRESET) => return Ok(sockets),
            received => received?,
        };
        let Some(RecvAncillaryMessage::ScmRights(mut files)) = attachment.drain().next() else {
            return Ok(sockets);
        };
        let purpose = Purpose::ALL.into_iter().find(|purpose| *purpose as u8 == byte[0]);
        sockets.extend(purpose.zip(files.next().map(TcpListener::from)));
    }
}

/// Starts whatever is now at the path of this proxy's binary, with the same options.
pub(super) fn start_successor(binary: &Path) {
    match tokio::process::Command::new(binary).args(std::env::args_os().skip(1)).spawn() {
        Ok(child) => tracing::info!(pid = child.id(), "started a new proxy"),
        Err(error) => tracing::error!("cannot start {}: {error}", binary.display()),
    }
}
