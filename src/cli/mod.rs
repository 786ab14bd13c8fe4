//! The commands that act on a cluster. They reach it through the client alone.

mod connect;

use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the token that the other commands would use
    Token(connect::Connection),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Token(connection) => writeln!(std::io::stdout(), "{}", connection.token()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints an error with its causes, and gives the exit code for it.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
