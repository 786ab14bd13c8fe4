//! Telling systemd which process is the proxy, which changes when one takes over from another.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// Does nothing outside a unit of `Type=notify`.
pub(super) fn tell_ready() {
    let Ok(socket) = std::env::var("NOTIFY_SOCKET") else { return };
    let tell = || {
        let address = socket
            .strip_prefix('@')
            .map_or_else(|| SocketAddr::from_pathname(&socket), SocketAddr::from_abstract_name)?;
        UnixDatagram::unbound()?
            .send_to_addr(format!("MAINPID={}\nREADY=1\n", std::process::id()).as_bytes(), &address)
    };
    if let Err(error) = tell() {
        tracing::warn!(%error, "cannot tell systemd that it is ready");
    }
}
