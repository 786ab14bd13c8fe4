//! The client commands, run as a user runs them.

mod apply;
mod connecting;
mod contexts;
mod deploy;
mod failover;
mod health;
mod included;
mod objects;
mod operate;
mod other_versions;
mod pruning;
mod rolls;
mod variables;

use std::process::{Command, Stdio};

use crate::support::*;

/// A user with a folder of their own, pointed at a server.
struct Shell {
    sandbox: Sandbox,
    env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Shell {
    fn at(server: &Server) -> Self {
        Self::with(&[("ROLLFARM_SERVER", server.url()), ("ROLLFARM_TOKEN", server.token())])
    }

    fn with(env: &[(&'static str, &str)]) -> Self {
        Self {
            sandbox: Sandbox::new(),
            env: env.iter().map(|&(name, value)| (name, value.to_owned())).collect(),
        }
    }

    fn write(&self, file: &str, content: impl ToString) {
        std::fs::write(self.sandbox.path().join(file), content.to_string()).unwrap();
    }

    /// The arguments are split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.rollfarm();
        command.args(line.split(' ')).envs(self.env.iter().cloned());
        command
    }

    fn spawn(&self, line: &str) -> Process {
        Process::spawn(line, &mut self.command(line), &self.sandbox)
    }

    async fn run(&self, line: &str) -> Ran {
        Ran::of(self.spawn(line)).await
    }

    async fn run_into_closed_pipe(&self, line: &str) -> Ran {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = tokio::process::Command::from(self.command(line));
        let child = command.stdout(writer).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = in_time("it exits", child.wait_with_output()).await.unwrap();
        Ran {
            code: output.status.code(),
            stdout: String::new(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// The output of a command that must succeed.
    async fn ok(&self, line: &str) -> String {
        self.run(line).await.exits(0).stdout.trim_end().to_owned()
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} -o json")).await).unwrap()
    }
}

impl Ran {
    async fn of(mut process: Process) -> Self {
        Self { code: process.wait().await.code(), stdout: process.stdout(), stderr: process.stderr() }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    fn fails_with(self, code: i32, words: &str) {
        assert!(self.stderr.starts_with("error: ") && self.stdout.is_empty(), "{self:#?}");
        assert_has(&self.exits(code).stderr, &[words]);
    }
}

/// With each run of spaces as one, so that column widths do not matter.
fn squeezed(output: &str) -> String {
    let lines = output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_has(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} is not in:\n{output}");
    }
}
