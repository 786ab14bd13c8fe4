//! The checks on each release as it starts: a restart takes what runs, and every way back leads to what has worked.

use super::{Verdict, require, wanted};
use crate::model::{Cause, Fleet, MakesReleases, Name, Phase};
use crate::plan::simulator::world::World;

/// Judges a request that has just been committed on top of `before`.
pub(in crate::plan::simulator) fn check<M: MakesReleases>(
    world: &mut World,
    name: &Name,
    cause: Cause,
    before: &Fleet,
) -> Verdict {
    let after = world.database.fleet.clone();
    let (Some(was), Some(object)) = (before.get::<M>(name), after.get::<M>(name)) else { return Ok(()) };
    if was.status().release == object.status().release {
        return Ok(());
    }
    let roll = &after.rolls[&object.status().roll];
    let released = &after.rcs[&roll.new_rc.unwrap()];
    let sha = &released.status.manifest_sha;
    let wished = M::wish(was.spec()).rc;

    // While an older server is live, nothing can record that a release had no pods.
    if !world.habits.begins_with_old_server {
        let automatic = roll.old_rc.map(|rc| &after.rcs[&rc].status.manifest_sha);
        for way_back in automatic.into_iter().chain((cause == Cause::Rollback).then_some(sha)) {
            require!(
                world.ever_passed.contains(way_back),
                "going back: {} has never worked",
                way_back.short()
            );
        }
    }
    if cause == Cause::Rollback {
        let is_same = wished.manifest.sha() == *sha && wished.node_selector == released.spec.node_selector;
        let newest = &was.history().releases[0];
        let undoes_rotation = newest.cause == Cause::Secret && !newest.outcome.is_finished();
        require!(!is_same || undoes_rotation, "going back: the rollback is to the present version");
        world.tally.note("a rollback by command");
    }
    if cause == Cause::Restart {
        require!(object.spec() == was.spec(), "restart: it changed the wish");
        let pods: Vec<_> = wanted(before, &was.history().rcs).collect();
        let shas = || pods.iter().map(|pod| &pod.intent.as_ref().unwrap().sha);
        let has_one_healthy_version = pods.iter().all(|pod| pod.healthy && pod.owner == pods[0].owner)
            && was.status().phase.is_finished();
        if has_one_healthy_version || matches!(was.status().phase, Phase::Succeeded | Phase::RolledBack) {
            require!(
                shas().all(|runs| runs == sha),
                "restart: it releases {}, which did not run",
                sha.short()
            );
        }
        if wished.manifest.sha() != *sha {
            world.tally.note("a restart that passed over the wish");
        }
    }
    Ok(())
}
