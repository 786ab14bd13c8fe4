//! Which hooks a new release has to run.

use super::history;
use crate::model::{App, Cause, Deployment, Fleet, History, Hooks, RollHooks, RollId, Run, Txn};
use crate::plan::{Refusal, runs};

/// `None` for a release that runs no hook: one that goes back, or takes what runs already.
pub(super) fn for_release(
    fleet: &Fleet,
    history: &mut History,
    hooks: &Hooks,
    cause: Cause,
    roll: RollId,
) -> Option<Box<RollHooks>> {
    match cause {
        Cause::Apply | Cause::Rollback => history.first_try = None,
        Cause::Retry if !history::is_wish_a_rollback(history) => {}
        _ => return None,
    }
    if hooks.is_empty() || cause == Cause::Rollback {
        return None;
    }
    Some(Box::new(RollHooks {
        due: hooks.clone(),
        first_try: *history.first_try.get_or_insert(roll),
        run: None,
        runs_made: 0,
        awaits_lost_run: false,
        jump: fleet.jumped_to,
    }))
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
