//! The servers, their database, the links on both sides of each server, and two of Rollfarm's proxies.

use tokio::sync::{Mutex, RwLock};

use super::witness;
use crate::support::*;

pub const SERVERS: [&str; 3] = ["s1", "s2", "s3"];

pub struct Cluster {
    pub servers: Vec<ProxiedServer>,
    pub edges: Vec<Edge>,
    pub database: Database,
    pub postgres: Mutex<Postgres>,
    /// Read while a server starts, and written to crash Postgres. A server whose database goes in
    /// the midst of its first load exits, and leaves the retry to whatever started it.
    pub starting: RwLock<()>,
}

pub struct ProxiedServer {
    pub name: &'static str,
    /// Held for the length of a fault, so that each server has one at a time.
    pub server: Mutex<Server>,
    /// Leads through `to_clients`.
    pub api: Api,
    pub to_clients: Proxy,
    pub to_postgres: Proxy,
}

/// A `rollfarm proxy`.
pub struct Edge {
    pub name: &'static str,
    pub process: Mutex<ProxyProcess>,
    pub client: Api,
}

impl Cluster {
    pub async fn start() -> Self {
        let postgres = Postgres::start().await;
        let database = postgres.new_database().await;
        witness::install(&database).await;
        let mut servers = Vec::new();
        for name in SERVERS {
            servers.push(ProxiedServer::start(&database, name, &["--node-timeout", "6s"]).await);
        }
        let (urls, mut edges) =
            (Vec::from_iter(servers.iter().map(|server| server.api.url())).join(","), Vec::new());
        for name in ["p1", "p2"] {
            let process = ProxyProcess::with(&servers[0].api, &["--server", &urls, "--name", name]).await;
            let client = Api::new(&format!("http://{}", process.http), "none");
            edges.push(Edge { name, process: Mutex::new(process), client });
        }
        Self { servers, edges, database, postgres: Mutex::new(postgres), starting: RwLock::default() }
    }
}

impl ProxiedServer {
    /// It logs in under its own name, which is how the witness and the faults tell servers apart.
    pub async fn start(database: &Database, name: &'static str, args: &[&str]) -> Self {
        witness::execute(database, &format!("CREATE ROLE {name} LOGIN SUPERUSER")).await;
        let to_postgres = Proxy::postgres(database).await;
        let url = format!("postgres://{name}@{}/{}?sslmode=disable", to_postgres.address(), database.name());
        let token = format!("the-admin-token-of-{}-in-{}", database.name(), std::process::id());
        let sandbox = Sandbox::new();
        let mut command = sandbox.rollfarm();
        // The checkers replay the whole log.
        command.args(["serve", "--database-url", &url, "--name", name, "--history", "30d"]).args(args);
        command.env("ROLLFARM_ADMIN_TOKEN", &token);
        let server = Server::run(command, &sandbox, &token).await;
        let to_clients = Proxy::tcp(server.address().parse().unwrap()).await;
        let api = Api::new(&format!("http://{}", to_clients.address()), &token);
        Self { name, server: Mutex::new(server), api, to_clients, to_postgres }
    }
}
