//! The runs of a simulation: hooks, a task, one-off commands, and what the hosts do with them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use uuid::Uuid;

use super::checks;
use super::planted::PlantedFault;
use super::world::{Event, World};
use crate::model::{
    Cause, Deployment, Hook, Hooks, Meta, Run, RunId, RunPhase, RunReport, RunRequest, RunStart, Sha, Task,
    TaskSpec, TaskStatus, Txn,
};
use crate::plan::{release, runs};

pub(super) enum RunEvent {
    /// The agent's watch shows it the run, as it was some time ago.
    News(Arc<Run>),
    Ask(Uuid),
    Granted(Uuid),
    Exit,
    Report(RunReport),
}

/// What the hosts know, and what the checks know apart from anything that is stored.
#[derive(Default)]
pub(super) struct Runs {
    pub folders: BTreeMap<RunId, Folder>,
    /// Each run as its agent was first shown it.
    first_news: BTreeMap<RunId, Arc<Run>>,
    pub ever_started: HashSet<RunId>,
    pub live: BTreeMap<RunId, Arc<Run>>,
    /// The versions whose `before` hook has truly exited with 0.
    pub migrated: HashSet<Sha>,
    pub true_ends: HashMap<RunId, RunPhase>,
}

pub(super) struct Folder {
    pub agent: usize,
    ticket: Uuid,
    pub is_marked: bool,
    pub outcome: Option<RunPhase>,
}

impl World {
    pub fn hooks(&self) -> Hooks {
        let hook =
            |command: &str| Hook { command: vec![command.to_owned()], launchable: None, timeout: None };
        let (before, after) = (self.habits.has_runs, self.habits.has_runs && self.habits.has_after_hook);
        Hooks { before: before.then(|| hook("migrate")), after: after.then(|| hook("test")) }
    }

    pub fn request_run(&mut self) -> Option<()> {
        let name = "web".parse().unwrap();
        let request = if self.rng.bool() {
            RunRequest::of_task(name)
        } else {
            RunRequest::of_command(name, vec!["ls".to_owned()])
        };
        let id = self.id().into();
        self.request(runs::requested(&self.database.fleet, &request, id, "simulator", self.now.at).ok()?)
    }

    pub fn cancel_run(&mut self) -> Option<()> {
        let before = self.any::<Run>(|run| run.goes_on() || run.status.phase == RunPhase::Lost)?;
        self.replace(&before, runs::cancelled(&self.database.fleet, &before, self.now.at)?)
    }

    pub fn write_task(&mut self) -> Option<()> {
        let spec = TaskSpec {
            deployment: "web".parse().ok(),
            command: vec!["clean".to_owned()],
            schedule: Some(self.pick(&["*/5 * * * * *", "*/20 * * * * *"]).to_owned()),
            retries: self.pick(&[0, 2]),
            start_deadline: self.seconds(&[3, 60]),
            suspended: self.is_calm || self.rng.u8(..5) == 0,
            ..TaskSpec::default()
        };
        let before = self.database.fleet.tasks.values().next().cloned();
        let (meta, status) = before
            .as_ref()
            .map_or((Meta::new(self.now.at), TaskStatus::default()), |task| (task.meta, task.status.clone()));
        let mut task = Task {
            name: "web".parse().unwrap(),
            app: self.app.clone(),
            spec,
            meta,
            status,
            memo: Default::default(),
        };
        runs::task::reschedule(before.as_deref(), &mut task, self.now.at);
        let mut txn = Txn::default();
        txn.put(before.as_ref(), task);
        self.request(txn)
    }

    pub fn retry_by_force(&mut self) -> Option<()> {
        let deployment = self.any::<Deployment>(|_| true)?;
        let txn = release::write_off_lost(&self.database.fleet, &deployment, true).ok()?;
        self.request(txn);
        self.apply::<Deployment>(deployment.spec.clone(), Cause::Retry)
    }

    /// A host comes back with an empty disk, and a server that is behind shows it its runs as they once were.
    pub fn wipe_disk(&mut self) -> Option<()> {
        let agent = self.runs.folders.values().next_back()?.agent;
        let wiped: Vec<_> =
            self.runs.folders.extract_if(.., |_, folder| folder.agent == agent).map(|(id, _)| id).collect();
        for id in wiped {
            self.runs.live.remove(&id);
            self.take_news(agent, &self.runs.first_news[&id].clone());
        }
        self.send_runs(agent);
        Some(())
    }

    pub fn send_runs(&mut self, agent: usize) {
        let runs: Vec<_> = self.database.fleet.runs_on(&self.agents[agent].name).cloned().collect();
        runs.into_iter().for_each(|run| self.send_run(&run));
    }

    pub fn send_run(&mut self, run: &Arc<Run>) {
        if let Some(agent) =
            self.agents.iter().position(|agent| Some(&agent.name) == run.status.node.as_ref())
        {
            self.post(agent, run.id, RunEvent::News(run.clone()));
        }
    }

    fn post(&mut self, agent: usize, id: RunId, event: RunEvent) {
        let lag = self.lag();
        self.schedule(lag, Event::Run(agent, id, event));
    }

    pub fn handle_run_event(&mut self, agent: usize, id: RunId, event: RunEvent) {
        match event {
            RunEvent::Exit => {
                let outcome = self.pick(&[RunPhase::Failed, RunPhase::Lost]);
                let outcome = if self.rng.u8(..4) == 0 { outcome } else { RunPhase::Succeeded };
                self.end_process(id, outcome);
            }
            _ if !self.agents[agent].is_connected => {}
            RunEvent::News(run) => self.take_news(agent, &run),
            RunEvent::Ask(ticket) => self.answer_request_to_start(agent, id, ticket),
            RunEvent::Granted(ticket) => self.start_process(agent, id, ticket),
            RunEvent::Report(report) => {
                let fleet = &self.database.fleet;
                self.write(runs::agent::report(fleet, &fleet.runs[&id], &report, self.now.at));
            }
        }
    }

    fn take_news(&mut self, agent: usize, run: &Arc<Run>) {
        self.runs.first_news.entry(run.id).or_insert_with(|| run.clone());
        let (id, phase) = (run.id, run.status.phase);
        if phase == RunPhase::Pending && !self.runs.folders.contains_key(&id) {
            let folder = Folder { agent, ticket: self.id(), is_marked: false, outcome: None };
            self.runs.folders.insert(id, folder);
        }
        match self.runs.folders.get_mut(&id) {
            _ if phase.is_finished() && phase != RunPhase::Lost => {}
            None => self.report_run(agent, id, RunPhase::Lost),
            Some(Folder { outcome: Some(outcome), .. }) => {
                let outcome = *outcome;
                self.report_run(agent, id, outcome);
            }
            Some(Folder { is_marked: true, .. }) if run.cancel_requested => {
                self.end_process(id, RunPhase::Cancelled)
            }
            Some(Folder { is_marked: true, .. }) => self.report_run(agent, id, RunPhase::Running),
            Some(Folder { ticket, .. }) => {
                let ticket = *ticket;
                self.post(agent, id, RunEvent::Ask(ticket));
            }
        }
    }

    fn answer_request_to_start(&mut self, agent: usize, id: RunId, ticket: Uuid) {
        let fleet = &self.database.fleet;
        let run = &fleet.runs[&id];
        let takes_any_ticket = self.planted == Some(PlantedFault::AllowsAnyTicket);
        let judged = run.memo.ticket.filter(|_| takes_any_ticket).unwrap_or(ticket);
        if let Some(txn) = runs::agent::start(fleet, run, RunStart { ticket: judged }, self.now.at) {
            self.write(txn);
            self.post(agent, id, RunEvent::Granted(ticket));
        } else if let Some(folder) =
            self.runs.folders.get_mut(&id).filter(|folder| folder.ticket == ticket && !folder.is_marked)
        {
            folder.outcome = Some(RunPhase::Failed);
            self.report_run(agent, id, RunPhase::Failed);
        }
    }

    fn start_process(&mut self, agent: usize, id: RunId, ticket: Uuid) {
        let ignores_mark = self.planted == Some(PlantedFault::IgnoresTheMark);
        let may_start = |folder: &&mut Folder| {
            folder.ticket == ticket && folder.outcome.is_none() && (!folder.is_marked || ignores_mark)
        };
        let Some(folder) = self.runs.folders.get_mut(&id).filter(may_start) else { return };
        folder.is_marked = true;
        let run = self.database.fleet.runs[&id].clone();
        let verdict = checks::runs::check_start(self, &run);
        self.judge(verdict);
        self.runs.ever_started.insert(id);
        self.runs.live.insert(id, run);
        let takes = self.seconds(&[0, 1, 1, 8, 40]);
        self.schedule(takes, Event::Run(agent, id, RunEvent::Exit));
    }

    fn end_process(&mut self, id: RunId, outcome: RunPhase) {
        let Some(run) = self.runs.live.remove(&id) else { return };
        if outcome == RunPhase::Succeeded && run.command == ["migrate"] {
            self.runs.migrated.insert(run.manifest_sha.clone());
        }
        self.runs.true_ends.insert(id, outcome);
        let folder = self.runs.folders.get_mut(&id).expect("a wipe ends the processes too");
        folder.outcome = Some(outcome);
        let agent = folder.agent;
        self.report_run(agent, id, outcome);
    }

    fn report_run(&mut self, agent: usize, id: RunId, phase: RunPhase) {
        let ticket = self.runs.folders.get(&id).map(|folder| folder.ticket);
        self.post(agent, id, RunEvent::Report(RunReport { ticket, phase, ..RunReport::default() }));
    }
}
