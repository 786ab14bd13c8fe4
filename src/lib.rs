//! Rollfarm keeps services running on a fleet of hosts and changes their versions without an outage.
//!
//! The crate is mainly the `rollfarm` binary. What other Rust programs can use is the typed
//! [`client`] and the [`model`] that it speaks.

mod agent;
mod api;
mod backoff;
mod cli;
pub mod client;
mod command;
mod demo;
mod farm;
mod feed;
mod http_client;
mod logging;
mod metrics;
pub mod model;
mod plan;
mod postgres;
mod server;
mod store;

#[doc(hidden)]
pub use command::run;
