//! Which hooks a new release has to run.

use super::history;
use crate::model::{App, Cause, Deployment, Fleet, History, Hooks, Rc, Release, RollHooks, RollId, Run, Txn};
use crate::plan::{Refusal, runs};

/// `None` for a release that runs no hook. `new` is its RC.
pub(super) fn for_release(
    fleet: &Fleet,
    history: &mut History,
    (hooks, new): (&Hooks, &Rc),
    cause: Cause,
    roll: RollId,
) -> Option<Box<RollHooks>> {
    // A retry may find another image under a tag, whose migrations have yet to run.
    let may_be_another_image =
        new.spec.manifest.tagged_images().any(|image| !new.status.images.contains_key(image));
    if matches!(cause, Cause::Apply | Cause::Rollback) || (cause == Cause::Retry && may_be_another_image) {
        history.first_try = None;
    }
    let due = match cause {
        Cause::Apply => hooks.clone(),
        Cause::Retry if !history::is_wish_a_rollback(history) => hooks.clone(),
        // Its success would make the version good, so it takes over the test that the version has yet to pass.
        Cause::Restart | Cause::Secret if is_unproven_wish(history, new) => {
            Hooks { before: None, ..hooks.clone() }
        }
        _ => return None,
    };
    if due.is_empty() {
        return None;
    }
    Some(Box::new(RollHooks {
        due,
        first_try: *history.first_try.get_or_insert(roll),
        run: None,
        runs_made: 0,
        awaits_lost_run: false,
        jump: fleet.jumped_to,
    }))
}

fn is_unproven_wish(history: &History, new: &Rc) -> bool {
    let has_its_manifest =
        |release: &Release| release.runs_the_same_as(&new.status.manifest_sha, &new.status.images);
    history.first_try.is_some()
        && history.wished().is_some_and(has_its_manifest)
        && !history.releases.iter().any(|release| has_its_manifest(release) && release.is_good())
}

/// The part of a retry that deals with the deployment's lost hooks. Without `force`, one of them refuses it.
pub(crate) fn write_off_lost(fleet: &Fleet, deployment: &Deployment, force: bool) -> Result<Txn, Refusal> {
    let app: &App = &deployment.spec.manifest.id;
    let would_run_hooks =
        !deployment.spec.hooks.is_empty() && !history::is_wish_a_rollback(&deployment.history);
    let mut txn = Txn::default();
    for before in fleet.hook_runs_of(&deployment.name, app).filter(|run| run.is_lost_hook()) {
        if force {
            let mut run = Run::clone(before);
            run.memo.is_written_off = true;
            txn.put(Some(before), run);
        } else if would_run_hooks {
            return Err(Refusal::HookLost(format!(
                "The {} may have run, in whole or in part. {} Once you have checked, add ?force=true to run it again.",
                before.origin(),
                runs::in_words(before)
            )));
        }
    }
    Ok(txn)
}
