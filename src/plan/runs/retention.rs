//! Dropping old runs. An agent removes a run's folder once its row is gone.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::{Fleet, Run, Span, Time, Txn};

/// Of one task, of one deployment's hooks, or of its one-off commands. Every server keeps them in memory.
const KEPT_OF_EACH: usize = 20;
/// Whoever started a run has this long to read its outcome, however many follow it.
const KEPT_AT_LEAST: Span = Span::from_secs(600);

pub(in crate::plan) fn old_runs(fleet: &Fleet, keep_for: Span, now: Time) -> Vec<Txn> {
    let ended = fleet.runs.values().filter(|run| !run.goes_on());
    let mut ended: Vec<_> = ended.filter_map(|run| Some((run.status.finished_at?, run))).collect();
    ended.sort_by_key(|(finished_at, _)| Reverse(*finished_at));
    let mut seen = HashMap::new();
    let mut deletions = Vec::new();
    for (finished_at, run) in ended {
        let newer: &mut usize = seen.entry((&run.task, &run.deployment, run.hook.is_some())).or_default();
        let age = now - finished_at;
        if (age > keep_for || (*newer >= KEPT_OF_EACH && age > KEPT_AT_LEAST))
            && !is_needed_by_release(fleet, run)
        {
            deletions.push(Txn::deleting(run));
        }
        *newer += 1;
    }
    deletions
}

/// Whether a release or its retry decides by this run whether to run a hook.
pub(crate) fn is_needed_by_release(fleet: &Fleet, run: &Run) -> bool {
    let deployment = run.deployment.as_ref().and_then(|name| fleet.deployments.get(name));
    deployment.is_some_and(|deployment| {
        run.is_lost_hook()
            || (run.memo.first_try.is_some() && run.memo.first_try == deployment.history.first_try)
    })
}
