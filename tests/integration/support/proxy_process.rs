//! `rollfarm proxy`, as a real process.

use std::process::Command;

use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Api, Call, Process, Sandbox, eventually, in_time, json};

const READY: &str = "listening on ";
const LISTENERS: [&str; 3] = ["ROLLFARM_PROXY_HTTP", "ROLLFARM_PROXY_HTTPS", "ROLLFARM_PROXY_METRICS"];

/// It has a token of the role `proxy`, and listens on free ports. Each address is `127.0.0.1:PORT`.
pub struct ProxyProcess {
    pub process: Process,
    pub sandbox: Sandbox,
    pub http: String,
    pub https: String,
    pub metrics: String,
    client: Api,
    command: Command,
}

impl ProxyProcess {
    /// The host that [`ProxyProcess::get`] asks for.
    pub const HOST: &str = "web.test";

    pub async fn start(server: &Api) -> Self {
        Self::with(server, &[]).await
    }

    pub async fn with(server: &Api, args: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let mut command = Self::command(sandbox.rollfarm(), &sandbox, server).await;
        command.args(args);
        Self::run(command, &sandbox).await
    }

    /// Makes `binary` a proxy on the sandbox's data folder.
    pub async fn command(mut binary: Command, sandbox: &Sandbox, server: &Api) -> Command {
        let granted = server.grant(json!({"name": "edge", "role": "proxy"})).await;
        binary.args(["proxy", "--data-dir", &sandbox.join("proxy")]);
        binary.env("ROLLFARM_SERVER", server.url()).env("ROLLFARM_TOKEN", granted.token());
        binary.envs(LISTENERS.map(|name| (name, "127.0.0.1:0")));
        binary
    }

    pub async fn run(mut command: Command, sandbox: &Sandbox) -> Self {
        let mut process = Process::spawn("the proxy", &mut command, sandbox);
        let line = process.line_after(READY).await.expect("the proxy exited as it was starting");
        let mut addresses = line.split(", ").filter_map(|part| Some(part.split_once("://")?.1.to_owned()));
        let [http, https, metrics] = LISTENERS.map(|_| addresses.next().unwrap());
        command.envs(LISTENERS.into_iter().zip([&http, &https, &metrics]));
        let client = Api::new(&format!("http://{http}"), "none");
        Self { process, sandbox: sandbox.clone(), http, https, metrics, client, command }
    }

    /// The same command again, on the same ports. Returns the process that it had, which may still be running.
    pub async fn start_again(&mut self) -> Process {
        let start = async || {
            let mut process = Process::spawn("the proxy", &mut self.command, &self.sandbox);
            let ready = process.line_after(READY).await;
            // Some other test's outgoing connection may have a port for a moment.
            assert!(
                ready.is_some() || process.stderr().contains("Address already in use"),
                "the proxy exited"
            );
            ready.map(|_| process)
        };
        let process = eventually("the proxy has its ports again", start).await;
        std::mem::replace(&mut self.process, process)
    }

    pub fn call(&self, method: Method, path: &str) -> Call {
        self.client.call(method, path).without_header("authorization").header("host", Self::HOST)
    }

    pub fn get(&self, path: &str) -> Call {
        self.call(Method::GET, path)
    }

    /// Waits until a request for `/` gets this text.
    pub async fn until_answer(&self, wanted: &str) {
        let is_it = async || self.get("/").try_send().await.ok().filter(|reply| reply.text == wanted);
        eventually(&format!("the proxy answers {wanted:?}"), is_it).await;
    }

    /// Sends these very bytes, and reads until the proxy closes.
    pub async fn exchange(&self, request: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.http).await.unwrap(), Vec::new());
        // It may answer and close before it has read it all.
        stream.write_all(request.as_bytes()).await.ok();
        in_time("the proxy closes", stream.read_to_end(&mut reply)).await.ok();
        String::from_utf8_lossy(&reply).into_owned()
    }

    /// The sum of the samples whose name and labels begin with `rollfarm_proxy_` and then `series`.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = Api::new(&format!("http://{}", self.metrics), "none").get("/metrics").await.text;
        let samples = text.lines().filter(|line| line.starts_with(&format!("rollfarm_proxy_{series}")));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}
