//! The commands that act on a cluster. They reach it through the client alone.
//!
//! Results go to standard output, and progress and warnings to standard error. Both go through
//! `terminal`, since much of what is printed was written by other users or by workloads.

mod connect;
mod describe;
mod exit;
mod get;
mod input;
mod kinds;
mod label;
mod output;
mod progress;
mod rc;
mod release;
mod release_progress;
mod roll;
mod table;
mod terminal;
mod watch;
mod write;

use std::process::ExitCode;

use connect::Connection;
pub(crate) use exit::report;
pub(crate) use kinds::table_of;
pub(crate) use progress::{account, follow};
pub(crate) use terminal::{note, say};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List objects, or show one
    Get(Connected<get::Get>),
    /// Show one object in full, with its pods and what holds it up
    Describe(Connected<describe::Describe>),
    /// Print the present objects, then each change as it happens
    Watch(Connected<watch::Watch>),
    /// Set or remove an object's labels
    Label(Connected<label::Label>),
    /// Create and change replication controllers, which keep pods running
    Rc(Connected<rc::RcArgs>),
    /// Move an app's pods to a new version without an outage
    Roll(Connected<roll::RollArgs>),
    /// Print the token that the other commands would use
    Token(Connection),
}

#[derive(clap::Args)]
pub(crate) struct Connected<T: clap::Args> {
    #[command(flatten)]
    args: T,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Get(get) => get.args.run(&get.connection.client()?).await?,
            Self::Describe(describe) => describe.args.run(&describe.connection.client()?).await?,
            Self::Watch(watch) => watch.args.run(&watch.connection.client()?).await?,
            Self::Label(label) => label.args.run(&label.connection.client()?).await?,
            Self::Rc(rc) => rc.args.run(&rc.connection.client()?).await?,
            Self::Roll(roll) => return roll.args.run(&roll.connection.client()?).await,
            Self::Token(connection) => say(connection.token()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
