//! Podman with a storage of its own, and an agent that uses it.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use rustix::process::{Resource, getrlimit};

use super::{Agent, Api, Process, Ran, Sandbox};

/// Dropping it removes its containers.
pub struct Podman {
    pub sandbox: Sandbox,
}

impl Podman {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        let dir = sandbox.join("podman");
        let files = getrlimit(Resource::Nofile).maximum.unwrap_or(4096);
        // These work where there is no systemd and no cgroup v2, and change none of the host's firewall rules.
        let settings = format!(
            r#"
            [containers]
            netns = "slirp4netns"
            default_ulimits = ["nofile={files}:{files}", "nproc=1000:1000"]
            [network]
            network_config_dir = "{dir}/networks"
            [engine]
            cgroup_manager = "cgroupfs"
            runtime = "runc"
            events_logger = "none"
            lock_type = "file"
            network_cmd_options = ["allow_host_loopback=true"]
            tmp_dir = "{dir}/tmp"
            "#
        );
        let storage = format!(
            r#"
            [storage]
            driver = "overlay"
            graphroot = "{dir}/root"
            runroot = "{dir}/run"
            [storage.options.overlay]
            skip_mount_home = "true"
            "#
        );
        fs::create_dir_all(format!("{dir}/networks")).unwrap();
        for (name, text) in [("containers", &*settings), ("storage", &storage), ("registries", "")] {
            fs::write(format!("{dir}/{name}.conf"), text).unwrap();
        }
        Self { sandbox }
    }

    /// As its host's operator would, for a registry without TLS.
    pub fn allow_plain_http(&self, registry: &str) {
        let rule = format!("[[registry]]\nlocation = \"{registry}\"\ninsecure = true\n");
        fs::write(self.sandbox.join("podman/registries.conf"), rule).unwrap();
    }

    pub fn configure(&self, command: &mut Command) {
        for (variable, name) in
            [("CONF", "containers"), ("STORAGE_CONF", "storage"), ("REGISTRIES_CONF", "registries")]
        {
            command.env(format!("CONTAINERS_{variable}"), self.sandbox.join(&format!("podman/{name}.conf")));
        }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command("podman");
        self.configure(command.args(args));
        command
    }

    /// The lines that it prints. It must succeed.
    pub async fn call(&self, args: &[&str]) -> Vec<String> {
        let ran = Ran::of(Process::spawn("podman", &mut self.command(args), &self.sandbox)).await;
        ran.exits(0).stdout.lines().map(str::to_owned).collect()
    }

    /// The ids of all, whether they run or not.
    pub async fn containers(&self) -> Vec<String> {
        self.call(&["ps", "--all", "--quiet"]).await
    }

    pub fn mounts(&self) -> Vec<String> {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        mounts.lines().filter(|line| line.contains(&self.sandbox.join("podman"))).map(str::to_owned).collect()
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.command(&["rm", "--all", "--force", "--time=0"]).output().ok();
    }
}

/// It derefs to its [`Agent`].
pub struct ContainerHost {
    agent: Agent,
    pub podman: Podman,
}

impl ContainerHost {
    /// `prepare` may add to the agent's command.
    pub async fn start(server: &Api, node: &str, podman: Podman, prepare: impl FnOnce(&mut Command)) -> Self {
        let mut command = Agent::command(podman.sandbox.rollfarm(), &podman.sandbox, server, node);
        podman.configure(command.args(["--address", "127.0.0.1"]));
        prepare(&mut command);
        let agent = Agent::run(command, &podman.sandbox, node);
        server.until(&format!("/v1/nodes/{node}"), |node| node["status"]["agent_version"].is_string()).await;
        Self { agent, podman }
    }
}

impl Deref for ContainerHost {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl DerefMut for ContainerHost {
    fn deref_mut(&mut self) -> &mut Agent {
        &mut self.agent
    }
}
