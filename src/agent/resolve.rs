//! Turning a manifest into a [`Recipe`] for this host.
//!
//! Every default is settled here, so a supervisor needs to know nothing about manifests.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::launchable::{self, Runnable, Runtime, Site};
use super::pod_context::check_command_size;
use super::pod_dir::PodDir;
use super::prepare::Host;
use super::recipe::{
    Cgroup, Check, FileContent, Limits, NODE_ADDRESS, Probe, Program, Recipe, Script, ScriptKind,
};
use super::secrets::Secrets;
use super::sides::Side;
use super::user::User;
use crate::model::{
    self, Digests, Intent, Launchable, Manifest, PodFile, RestartPolicy, Size, Span, StatusCheck,
};

const DEFAULT_SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SCRIPT_TIMEOUT: Span = Span::from_secs(60);
/// `bin/post-activate` may build or migrate something, so it gets longer.
const POST_ACTIVATE_TIMEOUT: Span = Span::from_secs(600);

const LONGEST_GRACE_PERIOD_SECONDS: u32 = 86_400;
/// Each entry point has a copy of its launchable's `env`, and the agent reads the recipe at every look.
const MAX_PROGRAMS_BYTES: usize = 4 << 20;

pub struct Resolver<'a> {
    pub host: &'a Host,
    pub dir: &'a PodDir,
    pub manifest: &'a Manifest,
    /// The unpacked artifacts and the records of images, by launchable.
    pub installs: &'a BTreeMap<String, PathBuf>,
}

impl Resolver<'_> {
    pub fn resolve(&self, intent: Intent, user: User, secrets: Secrets) -> Result<Recipe> {
        let variables = [
            ("POD_ID", self.manifest.id.to_string()),
            ("POD_HOME", self.dir.home().display().to_string()),
            ("CONFIG_PATH", self.dir.config_file().display().to_string()),
            (NODE_ADDRESS, self.host.address.to_string()),
        ];
        let mut recipe = Recipe {
            intent,
            user,
            port: self.manifest.status.port,
            check: None,
            variables: variables.map(|(name, value)| (name.to_owned(), value)).into(),
            search_path: std::env::var("PATH").unwrap_or_else(|_| DEFAULT_SEARCH_PATH.to_owned()),
            shutdown_delay: self.manifest.shutdown_delay,
            programs: BTreeMap::new(),
            scripts: Vec::new(),
            cgroup: self.cgroup(),
            old_address: None,
            files: self
                .manifest
                .files
                .iter()
                .map(|(path, file)| (path.clone(), FileContent::of(file)))
                .collect(),
            secrets,
            once: None,
            digests: Digests::new(),
        };
        if !recipe.files.is_empty() {
            recipe.variables.insert("FILES_DIR".to_owned(), self.dir.files().display().to_string());
        }
        // A check's command runs as the first launchable does.
        let mut template_for_checks = None;
        let mut programs_bytes = 0;
        for (name, launchable) in &self.manifest.launchables {
            let about = || format!("the artifact of {name}");
            let runnable = launchable::prepare(name, launchable, self.install(name)).with_context(about)?;
            let site = Site {
                dir: self.dir,
                manifest: self.manifest,
                user: &recipe.user,
                install: self.install(name),
            };
            let runtime = launchable::runtime(name, launchable, &site)
                .with_context(|| format!("the launchable {name}"))?;
            let template = self.template(name, launchable, &runtime);
            programs_bytes += serde_json::to_vec(&template)?.len() * runnable.entry_points.len();
            ensure!(
                programs_bytes <= MAX_PROGRAMS_BYTES,
                "its programs, each with a copy of its env, take over {} MiB: use fewer entry points, or \
                 move values to config",
                MAX_PROGRAMS_BYTES >> 20
            );
            self.add(&mut recipe, launchable, runnable, &template).with_context(about)?;
            template_for_checks.get_or_insert(template);
        }
        recipe.check = self.check(&recipe, template_for_checks.unwrap_or_default());
        self.check_command_sizes(&recipe)?;
        Ok(recipe)
    }

    fn check_command_sizes(&self, recipe: &Recipe) -> Result<()> {
        for (name, program) in &recipe.programs {
            check_command_size(self.dir, recipe, program)
                .with_context(|| format!("the command of {name}"))?;
        }
        if let Some(Check { probe: Probe::Command(program), .. }) = &recipe.check {
            check_command_size(self.dir, recipe, program).context("the check's command")?;
        }
        Ok(())
    }

    fn add(
        &self,
        recipe: &mut Recipe,
        launchable: &Launchable,
        runnable: Runnable,
        template: &Program,
    ) -> Result<()> {
        for entry_point in runnable.entry_points {
            let mut env = entry_point.variables;
            env.extend(template.env.clone());
            let program = Program {
                command: entry_point.command,
                args: launchable.args.clone(),
                env,
                stop_signal: launchable.stop_signal,
                stop_main_only: launchable.stop_main_only,
                ..template.clone()
            };
            let clash = recipe.programs.insert(entry_point.name.clone(), program);
            ensure!(clash.is_none(), "two programs would be called {}: rename one", entry_point.name);
        }
        for (hook, command) in runnable.scripts {
            let program = Program { command, ..template.clone() };
            recipe.scripts.push(Script { hook, program, timeout: self.timeout_of(hook) });
        }
        Ok(())
    }

    fn install(&self, launchable: &str) -> Option<&Path> {
        self.installs.get(launchable).map(PathBuf::as_path)
    }

    /// What a launchable's programs, scripts and check have in common. It has no command.
    fn template(&self, name: &str, launchable: &Launchable, runtime: &Runtime) -> Program {
        let mut env = BTreeMap::new();
        if launchable::gets_limit_files(name, launchable) {
            env = launchable::limit_files::variables(self.dir);
        }
        env.extend(launchable.env.clone());
        Program {
            launchable: name.to_owned(),
            runtime: runtime.clone(),
            install: self.install(name).map(Path::to_owned),
            env,
            secret_env: launchable.secret_env.clone(),
            restart: launchable.restart_policy != RestartPolicy::Never,
            stop_timeout: launchable.restart_timeout_or_default(),
            ..Program::default()
        }
    }

    fn timeout_of(&self, hook: ScriptKind) -> Span {
        match (hook, self.manifest.termination_grace_period) {
            (ScriptKind::PostActivate, _) => POST_ACTIVATE_TIMEOUT,
            (ScriptKind::Enable, _) | (ScriptKind::Disable, 0) => SCRIPT_TIMEOUT,
            (ScriptKind::Disable, seconds) => Span::from_secs(seconds.min(LONGEST_GRACE_PERIOD_SECONDS)),
        }
    }

    fn check(&self, recipe: &Recipe, template: Program) -> Option<Check> {
        let status = &self.manifest.status;
        if !status.checks_anything() && !recipe.programs.values().any(|program| program.runtime.starts_late())
        {
            return None;
        }
        let host = if status.localhost_only { Ipv4Addr::LOCALHOST.into() } else { self.host.address };
        let probe = if !status.checks_anything() {
            Probe::Started
        } else if !status.command.is_empty() {
            Probe::Command(Program { command: status.command.clone(), ..template })
        } else if status.tcp {
            Probe::Tcp { host }
        } else {
            let path = status.path.as_deref().unwrap_or(StatusCheck::DEFAULT_PATH).to_owned();
            Probe::Http { https: !status.http, host, path, headers: status.headers.clone() }
        };
        Some(Check {
            probe,
            interval: status.interval.unwrap_or(StatusCheck::DEFAULT_INTERVAL),
            timeout: status.timeout.unwrap_or(StatusCheck::DEFAULT_TIMEOUT),
            failure_threshold: status.failure_threshold.unwrap_or(1),
            success_threshold: status.success_threshold.unwrap_or(1),
            restart_after: status.restart_after,
        })
    }

    fn cgroup(&self) -> Option<Cgroup> {
        let launchables =
            self.manifest.launchables.iter().filter(|(name, one)| !launchable::applies_own_limits(name, one));
        let side = if self.dir.side() == Side::Second { "@beside" } else { "" };
        let cgroup = Cgroup {
            // It has the node's name in it, because several agents can share a machine.
            path: self.host.rules.cgroup.join(format!("{}@{}{side}", self.manifest.id, self.host.node)),
            pod: Limits::of(&self.manifest.resource_limits.cgroup),
            launchables: launchables
                .map(|(name, launchable)| (name.clone(), Limits::of(&launchable.cgroup)))
                .collect(),
        };
        let has_limits =
            cgroup.launchables.values().chain([&cgroup.pod]).any(|limits| *limits != Limits::default());
        let has_only_containers = cgroup.launchables.is_empty() && !self.manifest.launchables.is_empty();
        (has_limits && !has_only_containers).then_some(cgroup)
    }
}

impl FileContent {
    fn of(file: &PodFile) -> Self {
        let text = file.text.clone().unwrap_or_default();
        match &file.secret {
            Some(reference) => Self::Secret(reference.clone()),
            None if file.fill_in => Self::Template(text),
            None => Self::Text(text),
        }
    }
}

impl Limits {
    pub fn of(cgroup: &model::Cgroup) -> Self {
        Self {
            cpus: Some(cgroup.cpus).filter(|cpus| *cpus > 0),
            memory_bytes: cgroup.memory.as_ref().and_then(|text| text.parse().ok()).map(|Size(bytes)| bytes),
        }
    }
}
