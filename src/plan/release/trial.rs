//! Judging a version that runs outside a roll, though no roll has seen it work.
//!
//! That is so of a release that succeeded with no pods, and of one that failed with nothing to go
//! back to. Either becomes good once its pods have been healthy for as long as a roll would ask.

use crate::model::{
    DaemonSet, Deployment, Fleet, History, MakesReleases, Parent, ParentKind, Phase, Roll, Time, additions,
};
use crate::plan::{Context, Plan};

/// Notes whether the roll that has just succeeded for the release with this index had any pod to try.
pub(super) fn note_success(fleet: &Fleet, history: &mut History, index: usize, roll: &Roll) {
    let release = &history.releases[index];
    let has_run_before = history.releases[index + 1..]
        .iter()
        .any(|older| older.runs_the_same_as(&release.sha, &release.images) && older.is_good());
    if roll.replicas == 0 && !has_run_before && fleet.may_store(&additions::SEEN_TO_WORK) {
        history.releases[index].seen_to_work = Some(false);
    }
}

/// Marks the owner's newest release as good once a pass has nothing else to write, and asks to be woken for that.
pub(crate) fn judge(context: Context<'_>, parent: &Parent, plan: &mut Plan) {
    match parent.kind {
        ParentKind::Deployment => judge_kind::<Deployment>(context, parent, plan),
        ParentKind::DaemonSet => judge_kind::<DaemonSet>(context, parent, plan),
        ParentKind::Unrecognized => {}
    }
}

fn judge_kind<M: MakesReleases>(context: Context<'_>, parent: &Parent, plan: &mut Plan) {
    let Some(before) = context.fleet.get::<M>(&parent.name) else { return };
    let Some(passes_at) = passes_at(context, before.as_ref()) else { return };
    if passes_at > context.now.at || !plan.txn.is_empty() {
        let due = passes_at.max(context.now.at);
        plan.wake_at = Some(plan.wake_at.map_or(due, |earlier| earlier.min(due)));
        return;
    }
    let mut history = before.history().clone();
    let newest = &mut history.releases[0];
    newest.seen_to_work = (newest.outcome != Phase::Succeeded).then_some(true);
    plan.txn.put(Some(before), before.with_status_and_history(before.status().clone(), history));
}

/// When the newest release will have passed, if it is on trial and its pods stay as they are.
fn passes_at<M: MakesReleases>(context: Context<'_>, object: &M) -> Option<Time> {
    let fleet = context.fleet;
    let history = object.history();
    let newest = history.releases.first()?;
    let is_on_trial = newest.outcome.is_finished() && !newest.is_good() && history.rcs == [newest.rc];
    if !is_on_trial || !fleet.may_store(&additions::SEEN_TO_WORK) {
        return None;
    }
    let pods = fleet.pods_of(newest.rc).filter(|pod| pod.intent.is_some() && fleet.is_ready(&pod.node));
    let healthy_since: Vec<Time> =
        pods.map(|pod| pod.healthy_since.filter(|_| pod.is_to_run(&newest.sha))).collect::<Option<_>>()?;
    let all_healthy_since = healthy_since.into_iter().max()?.max(context.now.awake_since);
    Some(all_healthy_since + M::wish(object.spec()).rollout.min_healthy_time)
}
