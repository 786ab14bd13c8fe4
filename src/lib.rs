//! Rollfarm keeps services running on a fleet of hosts and changes their versions without an outage.
//!
//! The crate is mainly the `rollfarm` binary. What other Rust programs can use is the typed
//! [`client`] and the [`model`] that it speaks.

mod agent;
mod cli;
pub mod client;
mod command;
mod demo;
mod logging;
pub mod model;
// Public only so that the integration tests find PostgreSQL the way the server does.
#[doc(hidden)]
pub mod postgres;

#[doc(hidden)]
pub use command::run;
