//! The upstream, and nginx and HAProxy set up to do what the proxy does: keep connections, and say who the client is.

use std::fs;
use std::process::Command;

use super::TLS_HOST;
use super::support::*;

/// The benchmark has a network of its own, so any port is free.
pub const UPSTREAM_PORT: u16 = 7000;
pub const ANSWER: &str = "Hello from the upstream, which does nothing else.";
const LOAD_CORE: &str = "0";
const OWN_CORE: &str = "1";

#[derive(Clone)]
pub struct Contestant {
    pub name: &'static str,
    pub pid: u32,
    pub http: String,
    pub https: String,
}

pub struct Peer {
    pub contestant: Contestant,
    _process: Process,
}

impl Contestant {
    pub fn of(proxy: &ProxyProcess) -> Self {
        Self {
            name: "Rollfarm",
            pid: proxy.process.pid(),
            http: proxy.http.clone(),
            https: proxy.https.clone(),
        }
    }

    pub fn url(&self, is_tls: bool) -> String {
        if is_tls {
            self.https.replace("127.0.0.1", &format!("https://{TLS_HOST}"))
        } else {
            format!("http://{}", self.http)
        }
    }
}

impl Peer {
    fn listening_at(name: &'static str, port: u16, process: Process) -> Self {
        let [http, https] = [port, port + 1].map(|port| format!("127.0.0.1:{port}"));
        Self { contestant: Contestant { name, pid: process.pid(), http, https }, _process: process }
    }
}

fn on_core(sandbox: &Sandbox, core: &str, program: &str) -> Command {
    let mut command = sandbox.command("taskset");
    command.args(["-c", core, program]).env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
    command
}

pub fn on_own_core(sandbox: &Sandbox, program: &str) -> Command {
    on_core(sandbox, OWN_CORE, program)
}

pub fn on_load_core(sandbox: &Sandbox, program: &str) -> Command {
    on_core(sandbox, LOAD_CORE, program)
}

/// As one process, with `http` as the rest of that block.
fn start_nginx(sandbox: &Sandbox, core: &str, name: &str, http: &str) -> Process {
    let config = format!(
        "daemon off; master_process off; pid {name}.pid; events {{ worker_connections 8192; }}
        http {{
            access_log off; keepalive_requests 1000000000;
            client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
            {http}
        }}"
    );
    fs::write(sandbox.join(name), config).unwrap();
    let mut command = on_core(sandbox, core, "nginx");
    Process::spawn(name, command.args(["-e", "stderr", "-p", &sandbox.join(""), "-c", name]), sandbox)
}

pub fn upstream(sandbox: &Sandbox) -> Process {
    let server =
        format!("server {{ listen 127.0.0.1:{UPSTREAM_PORT} backlog=4096; return 200 '{ANSWER}'; }}");
    start_nginx(sandbox, LOAD_CORE, "upstream", &server)
}

pub fn nginx(sandbox: &Sandbox, pem: &[String; 2]) -> Peer {
    fs::write(sandbox.join("nginx.pem"), pem.concat()).unwrap();
    let http = format!(
        r#"upstream app {{ server 127.0.0.1:{UPSTREAM_PORT}; keepalive 1024; keepalive_requests 1000000000; }}
        server {{
            listen 127.0.0.1:7010; listen 127.0.0.1:7011 ssl;
            ssl_certificate nginx.pem; ssl_certificate_key nginx.pem; ssl_protocols TLSv1.3;
            location / {{
                proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection "";
                proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Host $http_host;
                proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;
            }}
        }}"#
    );
    Peer::listening_at("nginx", 7010, start_nginx(sandbox, OWN_CORE, "nginx", &http))
}

pub fn haproxy(sandbox: &Sandbox, pem: &[String; 2]) -> Peer {
    fs::write(sandbox.join("haproxy.pem"), pem.concat()).unwrap();
    let config = format!(
        "global
            nbthread 1
            maxconn 4000
        listen app
            mode http
            bind 127.0.0.1:7020
            bind 127.0.0.1:7021 ssl crt haproxy.pem
            timeout client 60s
            timeout connect 2s
            timeout server 60s
            http-reuse always
            http-request set-header X-Forwarded-For %[src]
            http-request set-header X-Forwarded-Host %[req.hdr(host)]
            http-request set-header X-Forwarded-Proto %[ssl_fc,iif(https,http)]
            server only 127.0.0.1:{UPSTREAM_PORT}
"
    );
    fs::write(sandbox.join("haproxy.cfg"), config).unwrap();
    let process = Process::spawn(
        "HAProxy",
        on_own_core(sandbox, "haproxy").args(["-db", "-f", "haproxy.cfg"]),
        sandbox,
    );
    Peer::listening_at("HAProxy", 7020, process)
}
