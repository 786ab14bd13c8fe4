//! The command line's top level, which hands over to one of the programs in the binary.

use std::process::ExitCode;

use clap::Parser;

/// Keeps services running on a fleet of hosts and changes their versions without an outage
#[derive(Parser)]
#[command(name = "rollfarm", version)]
struct Rollfarm {}

/// Runs the binary.
pub fn run() -> ExitCode {
    Rollfarm::parse();
    ExitCode::SUCCESS
}
