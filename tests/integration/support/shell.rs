//! Client commands, run as a user runs them.

use std::process::{Command, Stdio};

use super::{Process, Sandbox, Server, Value, in_time};

/// A user with a folder of their own, pointed at a server.
pub struct Shell {
    pub sandbox: Sandbox,
    pub env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn at(server: &Server) -> Self {
        Self::with(&[("ROLLFARM_SERVER", server.url()), ("ROLLFARM_TOKEN", server.token())])
    }

    pub fn with(env: &[(&'static str, &str)]) -> Self {
        Self {
            sandbox: Sandbox::new(),
            env: env.iter().map(|&(name, value)| (name, value.to_owned())).collect(),
        }
    }

    pub fn write(&self, file: &str, content: impl ToString) {
        std::fs::write(self.sandbox.path().join(file), content.to_string()).unwrap();
    }

    /// The arguments are split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.rollfarm();
        command.args(line.split(' ')).envs(self.env.iter().cloned());
        command
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(line, &mut self.command(line), &self.sandbox)
    }

    pub async fn run(&self, line: &str) -> Ran {
        Ran::of(self.spawn(line)).await
    }

    pub async fn run_into_closed_pipe(&self, line: &str) -> Ran {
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
    pub async fn ok(&self, line: &str) -> String {
        self.run(line).await.exits(0).stdout.trim_end().to_owned()
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} -o json")).await).unwrap()
    }
}

impl Ran {
    pub async fn of(mut process: Process) -> Self {
        Self { code: process.wait().await.code(), stdout: process.stdout(), stderr: process.stderr() }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails_with(self, code: i32, words: &str) {
        assert!(self.stderr.starts_with("error: ") && self.stdout.is_empty(), "{self:#?}");
        assert!(self.stderr.contains(words), "{words:?} is not in {self:#?}");
        self.exits(code);
    }

    /// On either output, wherever its lines are broken.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let said = squeezed(&format!("{} {}", self.stdout, self.stderr).replace('\n', " "));
        assert!(said.contains(words), "{words:?} is not in {self:#?}");
        self
    }
}

/// With each run of spaces as one, so that column widths do not matter.
pub fn squeezed(output: &str) -> String {
    let lines = output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.collect::<Vec<_>>().join("\n")
}
