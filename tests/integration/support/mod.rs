//! The harness. It needs no set-up, and leaves no process or folder behind.
//!
//! ```ignore
//! let server = Server::start().await;                        // on a database of its own
//! let fleet = FakeFleet::start(&server, 3).await;            // n1, n2 and n3 answer their intents
//! let rc = server.settled_rc(rc(&manifest("web", "v1"), 3)).await;
//! server.patch(&path_of(&rc), json!({"replicas": -1})).await.problem(422, "invalid");
//! ```
//!
//! Tests speak raw JSON rather than the crate's types, so that renaming a field breaks them.

// A toolbox: not every tool has a user at all times.
#![allow(dead_code, unused_imports)]

mod agent;
mod api;
mod artifacts;
mod builders;
mod fake_nodes;
mod farms;
mod history;
mod hold;
mod images;
mod issuer;
mod load;
mod podman;
mod postgres;
// The server's own source, so that tests find PostgreSQL, and the user to run it as, the way it does.
#[path = "../../../src/postgres/mod.rs"]
mod postgres_source;
mod process;
mod proxy;
mod proxy_process;
mod python;
mod rolling;
mod sandbox;
mod secret_keys;
mod server;
mod shell;
mod terminal;
mod waiting;
mod watch;

pub use agent::{Agent, Answer, ask, http_pod, http_service, script, script_pod};
pub use api::{Api, Call, Reply};
pub use artifacts::{FileServer, hoist_pod, tarball};
pub use builders::{
    With, assert_has, id_of, manifest, path_of, rc, rc_path, roll, sha_of, text, texts, time,
};
pub use fake_nodes::{Conduct, FakeFleet, FakeNode};
pub use farms::{FarmPair, Fault};
pub use history::PodHistory;
pub use hold::CommitHold;
pub use images::{Access, Registry, root_with};
pub use issuer::{Issuer, unsigned_jwt};
pub use load::Load;
pub use podman::{ContainerHost, Podman};
pub use postgres::{Database, Postgres, programs};
pub(crate) use postgres_source::Account;
pub use process::{Process, is_running, send_signal};
pub use proxy::Proxy;
pub use proxy_process::ProxyProcess;
pub use python::python_tool;
pub use rolling::{Rolling, v1, v2};
pub use rustix::process::Signal;
pub use sandbox::Sandbox;
pub use secret_keys::{key_file, server_with_key};
pub use serde_json::{Value, json};
pub use server::Server;
pub use shell::{Ran, Shell, squeezed};
pub use terminal::Terminal;
pub use waiting::{PATIENCE, eventually, in_time};
pub use watch::{Event, Watch};
