//! The look-ups of runs, kept up to date with every change.

use std::sync::Arc;

use imbl::OrdMap;

use super::indexes::{HashMap, set_within};
use crate::model::{App, Fleet, Name, NodeName, Run, RunId};

type Runs = OrdMap<RunId, Arc<Run>>;

#[derive(Debug, Clone, Default)]
pub(super) struct RunIndex {
    by_node: HashMap<NodeName, Runs>,
    by_app: HashMap<App, Runs>,
    by_task: HashMap<Name, Runs>,
    hooks_by_deployment: HashMap<Name, Runs>,
    unfinished_by_node: HashMap<NodeName, Runs>,
    unfinished_by_app: HashMap<App, Runs>,
    /// The unfinished ones that have no node.
    pub unplaced: Runs,
}

impl RunIndex {
    pub fn update(&mut self, run: &Arc<Run>, delete: bool) {
        let kept = (!delete).then_some(run);
        let unfinished = kept.filter(|run| !run.status.phase.is_finished());
        set_within(&mut self.by_app, &run.app, &run.id, kept);
        set_within(&mut self.unfinished_by_app, &run.app, &run.id, unfinished);
        if let Some(node) = &run.status.node {
            set_within(&mut self.by_node, node, &run.id, kept);
            set_within(&mut self.unfinished_by_node, node, &run.id, unfinished);
        }
        if let Some(task) = &run.task {
            set_within(&mut self.by_task, task, &run.id, kept);
        }
        if let Some(deployment) = run.deployment.as_ref().filter(|_| run.hook.is_some()) {
            set_within(&mut self.hooks_by_deployment, deployment, &run.id, kept);
        }
        match unfinished.filter(|run| run.status.node.is_none()) {
            Some(run) => self.unplaced.insert(run.id, run.clone()),
            None => self.unplaced.remove(&run.id),
        };
    }
}

/// Each gives its runs in the order of their ids.
impl Fleet {
    pub fn runs_on(&self, node: &NodeName) -> impl Iterator<Item = &Arc<Run>> + use<'_> {
        each(self.indexes.runs.by_node.get(node))
    }

    pub fn runs_of_app(&self, app: &App) -> impl Iterator<Item = &Arc<Run>> + use<'_> {
        each(self.indexes.runs.by_app.get(app))
    }

    /// With those of any earlier task of that name.
    pub fn runs_of_task(&self, task: &Name) -> impl Iterator<Item = &Arc<Run>> + use<'_> {
        each(self.indexes.runs.by_task.get(task))
    }

    /// With those of any earlier deployment of that name, which may still be at work on the same data.
    pub fn hook_runs_of<'a>(
        &'a self,
        deployment: &Name,
        app: &'a App,
    ) -> impl Iterator<Item = &'a Arc<Run>> + use<'a> {
        each(self.indexes.runs.hooks_by_deployment.get(deployment)).filter(move |run| run.app == *app)
    }

    pub fn unfinished_runs_on(&self, node: &NodeName) -> impl Iterator<Item = &Arc<Run>> + use<'_> {
        each(self.indexes.runs.unfinished_by_node.get(node))
    }

    pub fn count_unfinished_runs_on(&self, node: &NodeName) -> usize {
        self.indexes.runs.unfinished_by_node.get(node).map_or(0, OrdMap::len)
    }

    pub fn count_unfinished_runs_of(&self, app: &App) -> usize {
        self.indexes.runs.unfinished_by_app.get(app).map_or(0, OrdMap::len)
    }

    pub fn unplaced_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.indexes.runs.unplaced.values()
    }
}

fn each(runs: Option<&Runs>) -> impl Iterator<Item = &Arc<Run>> {
    runs.into_iter().flat_map(OrdMap::values)
}
