//! The user's terminal while a command on another host has the use of it.

use std::io::{self, stdin, stdout};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use crate::model::TerminalSize;

/// For a terminal that does not know its own.
const USUAL_SIZE: TerminalSize = TerminalSize { rows: 24, columns: 80 };

/// Every key goes to the command, Ctrl-C too, until this is dropped.
pub struct RawTerminal {
    earlier: Termios,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let earlier = tcgetattr(stdin())?;
        let mut raw = earlier.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { earlier })
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.earlier);
    }
}

pub fn size() -> TerminalSize {
    let known = tcgetwinsize(stdout()).ok().filter(|size| size.ws_row > 0);
    known.map_or(USUAL_SIZE, |size| TerminalSize { rows: size.ws_row, columns: size.ws_col })
}
