//! What the agent and a supervisor tell each other: a [`Run`] one way, its [`Status`] the other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::process::ProcessId;
use super::user::User;
use crate::model::{Intent, Port, Span};

/// One intent, resolved for this host. It needs no server, and no release's idea of a manifest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub intent: Intent,
    pub user: User,
    pub port: Option<Port>,
    pub check: Check,
    /// The pod's own variables, which `${...}` can name. The supervisor adds `PORT`.
    pub variables: BTreeMap<String, String>,
    /// The `PATH` that programs get.
    pub search_path: String,
    pub programs: BTreeMap<String, Program>,
}

/// Where the health check goes, if the pod has a port.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub https: bool,
    pub host: std::net::IpAddr,
    pub path: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub restart: bool,
    /// The time between TERM and KILL.
    pub stop_timeout: Span,
}

/// What a supervisor last did. While the file exists, processes of the pod may.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub boot_id: String,
    pub supervisor: ProcessId,
    pub port: Option<u16>,
    pub restarts: u32,
    pub programs: BTreeMap<String, ProgramStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramStatus {
    pub condition: Condition,
    pub process: Option<ProcessId>,
    /// Whether it has ever been started under this intent.
    pub has_run: bool,
    /// How it last ended or failed to start, as a clause that follows its name.
    pub last_end: Option<String>,
}

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// It exited with code 0 and is not to be restarted.
    Done,
    Running,
    Starting,
    Restarting,
    Failed,
}

impl Status {
    /// The value of `POD_INSTANCE`, which marks this supervisor's processes if it dies.
    pub fn instance(&self) -> String {
        format!("{}-{}", self.supervisor.pid, self.supervisor.started)
    }

    /// Takes note of deaths that the supervisor has not written down, as on a full disk.
    pub fn verify(&mut self) {
        for program in self.programs.values_mut() {
            if program.condition == Condition::Running && !program.process.is_some_and(ProcessId::is_alive) {
                program.condition = Condition::Restarting;
                program.last_end = Some("exited".to_owned());
            }
        }
    }
}

#[cfg(test)]
pub mod samples {
    use super::*;

    /// As format 1 wrote them. Hosts hold such files across upgrades: add samples, never edit these.
    const RUN: &str = r#"{
        "format": 1,
        "intent": {"sha": "0e1fe112ce2828a85d400f21603ff6dab4e5db6a399c45d85e911f8d775593a1", "serial": 41},
        "user": {"name": "web", "uid": 1001, "gid": 1001, "groups": [1001], "home": "/home/web"},
        "port": "auto",
        "check": {"https": false, "host": "127.0.0.1", "path": "/"},
        "variables": {"POD_ID": "web", "NODE_ADDRESS": "127.0.0.1"},
        "search_path": "/bin",
        "programs": {"server": {"command": ["serve", "${PORT}"], "env": {}, "restart": true, "stop_timeout": "1m"}}
    }"#;
    const STATUS: &str = r#"{
        "format": 1,
        "boot_id": "b",
        "supervisor": {"pid": 100, "started": 5},
        "port": 8080,
        "restarts": 0,
        "programs": {
            "server": {"condition": "running", "process": {"pid": 101, "started": 6}, "has_run": true, "last_end": null}
        }
    }"#;

    pub fn run() -> Run {
        serde_json::from_str(RUN).unwrap()
    }

    pub fn status() -> Status {
        serde_json::from_str(STATUS).unwrap()
    }

    #[test]
    fn files_of_the_first_format_still_open() {
        assert_eq!(run().port, Some(Port::Auto));
        assert_eq!(status().programs["server"].condition, Condition::Running);
    }
}
