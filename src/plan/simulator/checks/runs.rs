//! The checks on runs: promise 7, and what hooks and schedules promise on top of it.

use super::{Verdict, is_open, require};
use crate::model::{Cause, Fleet, HookPoint, ParentKind, Phase, Run, RunPhase};
use crate::plan::simulator::world::World;

/// Judges a process that is about to start.
pub(in crate::plan::simulator) fn check_start(world: &mut World, run: &Run) -> Verdict {
    require!(!world.runs.ever_started.contains(&run.id), "once: run {} starts again", run.id.short());
    world.tally.note("a run started");
    let stored = |other: &Run| &world.database.fleet.runs[&other.id];
    // An answer can be so slow that its run has been written off by the time that it starts.
    if run.hook.is_none() || run.memo.is_written_off {
        return Ok(());
    }
    let mut others = world.runs.live.values().filter(|other| other.hook.is_some());
    require!(others.all(|other| stored(other).memo.is_written_off), "hook: two run at once");
    Ok(())
}

/// Judges the write that has just been made on top of `before`.
pub(in crate::plan::simulator) fn check_write(world: &mut World, before: &Fleet) -> Verdict {
    let after = world.database.fleet.clone();
    for run in after.runs.values() {
        let was = before.runs.get(&run.id);
        if was.is_some_and(|was| was == run) {
            continue;
        }
        match (was.and_then(|was| was.status.node.as_ref()), &run.status.node) {
            (None, Some(node)) => {
                let node = &before.nodes[node];
                require!(
                    is_open(node)
                        && node.matches(&run.node_selector)
                        && world.habits.confinement.iter().all(|nodes| node.matches(nodes)),
                    "placement: a run went to {}",
                    node.name
                );
            }
            (had, has) => require!(had == has.as_ref(), "once: run {} changed node", run.id.short()),
        }
        if let Some(was) = was {
            check_phase(world, was, run)?;
        } else {
            check_new_run(world, run, before, &after)?;
        }
    }
    check_pods_and_rolls(world, before, &after)
}

fn check_phase(world: &mut World, was: &Run, run: &Run) -> Verdict {
    let (from, to) = (was.status.phase, run.status.phase);
    if from == to {
        return Ok(());
    }
    require!(!from.is_finished() || from == RunPhase::Lost, "shown: a run went from {from} to {to}");
    if to.is_finished() && to != RunPhase::Lost {
        let never_started = !world.runs.ever_started.contains(&run.id) && to != RunPhase::Succeeded;
        let is_true = never_started || world.runs.true_ends.get(&run.id) == Some(&to);
        require!(is_true, "shown: run {} is said to be {to}", run.id.short());
    }
    world.tally.note(if from == RunPhase::Lost {
        "a lost run found".to_owned()
    } else {
        format!("run {to}")
    });
    Ok(())
}

fn check_new_run(world: &mut World, run: &Run, before: &Fleet, after: &Fleet) -> Verdict {
    if run.attempt > 1 {
        let failed = after.runs.values().find(|failed| failed.status.retried_as == Some(run.id));
        require!(
            failed.is_some_and(|failed| failed.status.phase == RunPhase::Failed),
            "retry: of no known failure"
        );
        world.tally.note("a retry of a run");
    } else if run.scheduled_for.is_some() {
        require!(
            before.runs.values().all(|other| other.scheduled_for != run.scheduled_for),
            "slot: it has two runs"
        );
        let mut of_slots = before.runs.values().filter(|other| other.scheduled_for.is_some());
        // A lost one may have been found again since the step was planned.
        require!(
            of_slots.all(|other| other.status.phase != RunPhase::Pending),
            "slot: the last one's run goes on"
        );
        world.tally.note("a run of a slot");
    }
    let Some(roll) = run.memo.roll.map(|roll| &after.rolls[&roll]) else { return Ok(()) };
    require!(
        matches!(
            (roll.memo.cause, run.hook),
            (Some(Cause::Apply | Cause::Retry), _)
                | (Some(Cause::Restart | Cause::Secret), Some(HookPoint::After))
        ),
        "hook: for a {:?}",
        roll.memo.cause
    );
    let same_hook = before
        .runs
        .values()
        .filter(|other| (other.memo.first_try, other.hook) == (run.memo.first_try, run.hook));
    for other in same_hook.filter(|other| !other.memo.is_written_off) {
        let phase = other.status.phase;
        require!(
            matches!(phase, RunPhase::Failed | RunPhase::Cancelled),
            "hook: it runs again after one that is {phase}"
        );
    }
    Ok(())
}

fn check_pods_and_rolls(world: &mut World, before: &Fleet, after: &Fleet) -> Verdict {
    for rc in after
        .rcs
        .values()
        .filter(|rc| rc.owner.as_ref().is_some_and(|owner| owner.kind == ParentKind::Deployment))
    {
        let is_allowed =
            world.runs.migrated.contains(&rc.status.manifest_sha) || after.pods_of(rc.id).next().is_none();
        require!(is_allowed, "hook: a pod has a version that was never migrated");
    }
    for roll in after.rolls.values().filter(|roll| roll.status.phase == Phase::Succeeded && roll.replicas > 0)
    {
        let is_new = before.rolls.get(&roll.id).is_some_and(|was| was.status.phase != Phase::Succeeded);
        let Some(hooks) = roll.memo.hooks.as_ref().filter(|_| is_new && world.habits.has_after_hook) else {
            continue;
        };
        let mut tests = after
            .runs
            .values()
            .filter(|run| (run.memo.first_try, run.hook) == (Some(hooks.first_try), Some(HookPoint::After)));
        require!(
            tests.any(|run| run.status.phase == RunPhase::Succeeded),
            "hook: a release succeeded untested"
        );
        world.tally.note("a release passed its after hook");
    }
    Ok(())
}

/// Every run has ended, and shows what its host knows if that can be heard.
pub(super) fn check_at_rest(world: &World) -> Verdict {
    let fleet = &world.database.fleet;
    for run in fleet.runs.values() {
        require!(!run.goes_on(), "settling: run {} stays {}", run.id.short(), run.status.phase);
        let folder = world.runs.folders.get(&run.id).filter(|folder| world.agents[folder.agent].is_connected);
        let known = folder.and(world.runs.true_ends.get(&run.id)).filter(|end| **end != RunPhase::Lost);
        let is_witness = folder.is_some_and(|folder| folder.is_marked);
        require!(
            !is_witness || known.is_none_or(|end| *end == run.status.phase),
            "settling: a run stays lost"
        );
    }
    Ok(())
}
