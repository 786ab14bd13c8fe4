//! A pseudo-terminal for a command.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::agent::user::User;
use crate::model::TerminalSize;

/// Ctrl-D, since a terminal cannot be closed for writing alone.
pub const END_OF_INPUT: &[u8] = b"\x04";

/// The agent's side.
pub struct Terminal(OwnedFd);

impl Terminal {
    /// Also returns the command's side.
    pub fn open(size: TerminalSize, user: &User) -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags)?;
        unlockpt(&ours)?;
        let theirs = ioctl_tiocgptpeer(&ours, flags)?;
        if !user.is_own() {
            fchown(&theirs, Some(user.uid), None)?;
        }
        // Without this, erasing a character of several bytes erases one byte.
        let mut modes = tcgetattr(&theirs)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        let terminal = Self(ours);
        terminal.resize(size);
        Ok((terminal, theirs))
    }

    pub fn resize(&self, TerminalSize { rows, columns }: TerminalSize) {
        // It fails only once the command has gone.
        let _ = tcsetwinsize(&self.0, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
    }

    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.0.try_clone()
    }
}
