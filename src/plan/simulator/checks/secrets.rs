//! The checks on secret values: who is given which, when a rotation starts, and what is said of it.

use super::{Verdict, require, wanted};
use crate::model::{
    Cause, DaemonSet, Deployment, Fleet, MakesReleases, Phase, Pod, Rc, ReasonCode, SecretRef, SecretUse,
    ValueId,
};
use crate::plan::secrets;
use crate::plan::simulator::world::World;

fn present(fleet: &Fleet, reference: &SecretRef) -> ValueId {
    fleet.secrets[&reference.secret].memo.present[&reference.key].value
}

/// Judges the write that has just been made on top of `before`.
pub(in crate::plan::simulator) fn check_write(world: &mut World, before: &Fleet) -> Verdict {
    let after = &world.database.fleet;
    for rc in after.rcs.values() {
        let is_whole = rc.memo.secrets.keys().eq(rc.spec.manifest.secret_refs())
            && rc.memo.secrets.values().all(|value| after.secret_values.contains_key(value));
        require!(is_whole, "values: RC {} needs one that is not stored", rc.id.short());
    }
    let pins = |fleet: &Fleet, pod: &Pod| Some(fleet.rcs.get(&pod.rc()?)?.memo.secrets.clone());
    for pod in after.pods.values().filter(|pod| pod.intent.is_some()) {
        let Some(was) = before.pod(&pod.node, &pod.app).filter(|was| was.intent == pod.intent) else {
            continue;
        };
        require!(
            pins(before, was) == pins(after, pod),
            "values: the pod on {} has others, with no restart",
            pod.node
        );
    }
    check_releases::<Deployment>(world, before)?;
    check_releases::<DaemonSet>(world, before)
}

fn check_releases<M: MakesReleases>(world: &mut World, before: &Fleet) -> Verdict {
    let after = world.database.fleet.clone();
    let Some(was) = M::table(before).values().next() else { return Ok(()) };
    let parent = M::parent(&was.key());
    let values = &mut world.values;
    let Some(object) = after.get::<M>(&was.key()) else {
        values.turned_back.retain(|(owner, _)| *owner != parent);
        values.on_trial.remove(&parent);
        return Ok(());
    };
    let (earlier, newest) = (&was.history().releases[0], &object.history().releases[0]);
    if earlier.cause != Cause::Apply && !earlier.outcome.is_finished() {
        let is_undone = newest.number != earlier.number && newest.cause == Cause::Rollback;
        let roll = &after.rolls[&earlier.roll].status;
        if is_undone || roll.failure.is_some() || roll.phase == Phase::Cancelled {
            let tried = before.rcs[&earlier.rc].memo.secrets.values();
            values.ever_failed.extend(tried.map(|value| (parent.clone(), *value)));
        }
        if roll.phase == Phase::RolledBack {
            let brought = values.on_trial.remove(&parent).into_iter().flatten();
            values.turned_back.extend(brought.map(|value| (parent.clone(), value)));
        }
    }
    if newest.number == earlier.number {
        return Ok(());
    }
    values.on_trial.remove(&parent);
    if newest.cause == Cause::Retry {
        values.turned_back.retain(|(owner, _)| *owner != parent);
    }
    let pins = &after.rcs[&newest.rc].memo.secrets;
    for (reference, &value) in pins.iter() {
        let present = present(&after, reference);
        let working =
            was.history().last_good().and_then(|good| before.rcs.get(&good.rc)?.memo.secrets.get(reference));
        let awaits_rotation = working.is_some_and(|working| *working != present)
            && after.setting_of(reference).is_some_and(|setting| setting.releases);
        if newest.cause == Cause::Rollback && awaits_rotation {
            require!(value != present, "values: a rollback brings a new {reference}");
            world.tally.note("a rollback that left a value to its rotation");
            continue;
        }
        let may_pass_over =
            newest.cause != Cause::Retry && values.ever_failed.contains(&(parent.clone(), present));
        require!(
            value == present || may_pass_over,
            "values: a {} release has an old {reference}",
            newest.cause
        );
        require!(
            !values.turned_back.contains(&(parent.clone(), value)),
            "values: {reference} failed, and is used again"
        );
        if value != present {
            world.tally.note("a release with the last working value");
        }
    }
    if newest.cause != Cause::Secret {
        return Ok(());
    }
    let good = after.rolls[&newest.roll].old_rc.and_then(|rc| before.rcs.get(&rc));
    let differs = |rc: &Rc, reference: &SecretRef, value: &ValueId| {
        rc.memo.secrets.get(reference).is_some_and(|old| old != value)
    };
    let brought = pins.iter().filter(|(reference, value)| {
        **value == present(&after, reference) && good.is_some_and(|rc| differs(rc, reference, value))
    });
    values.on_trial.insert(parent, brought.map(|(_, value)| *value).collect());

    require!(
        object.spec() == was.spec() && object.meta().version == was.meta().version,
        "rotation: it changed the wish"
    );
    require!(
        earlier.outcome.is_finished() || earlier.cause == Cause::Secret,
        "rotation: it took over another release"
    );
    require!(after.freeze_on(&world.app, world.now.at).is_none(), "freeze: a rotation began under it");
    if matches!(earlier.outcome, Phase::Succeeded | Phase::RolledBack) {
        let mut pods = wanted(before, &was.history().rcs);
        require!(
            pods.all(|pod| pod.is_to_run(&newest.sha)),
            "rotation: it releases a version that did not run"
        );
    }
    let has_passed_over = M::wish(object.spec()).rc.manifest.sha() != newest.sha;
    world.tally.note(if has_passed_over { "a rotation that passed over the wish" } else { "a rotation" });
    Ok(())
}

/// Each user runs the present values, or the secret's status gives the true cause.
pub(super) fn check_at_rest(world: &mut World) -> Verdict {
    let fleet = &world.database.fleet;
    let users =
        fleet.secrets.values().flat_map(|secret| secrets::status(fleet, secret, world.now.at).used_by);
    for user in users.filter(|user| user.kind != "rc") {
        let is_its = |rc: &Rc| rc.owner.as_ref().is_some_and(|owner| owner.kind.to_string() == user.kind);
        let rcs: Vec<_> = fleet.rcs.values().filter(|rc| is_its(rc)).collect();
        let is_unmigrated = |rc: &Rc| {
            let mut releases = fleet.deployments.values().flat_map(|one| &one.history.releases);
            rc.status.roll.is_none() && releases.any(|release| release.rc == rc.id && release.awaits_hook)
        };
        let pins = rcs.iter().filter(|rc| !is_unmigrated(rc)).flat_map(|rc| rc.memo.secrets.iter());
        let old: Vec<_> = pins
            .filter(|(reference, value)| **value != present(fleet, reference))
            .map(|(used, _)| used)
            .collect();
        let is_rolling = rcs.iter().any(|rc| rc.status.roll.is_some());
        let has_failed = |value| world.values.ever_failed.contains(&(rcs[0].owner.clone().unwrap(), value));
        let is_true = match (user.state, user.reason.as_ref().map(|reason| reason.code)) {
            (SecretUse::Current, _) => old.is_empty(),
            (SecretUse::Releasing, _) | (SecretUse::Waiting, Some(ReasonCode::Rolling)) => is_rolling,
            (SecretUse::Waiting, Some(ReasonCode::Frozen)) => {
                fleet.freeze_on(&world.app, world.now.at).is_some()
            }
            // A daemon set's floor can be too high for the nodes that are left.
            (SecretUse::Waiting, Some(ReasonCode::OldValue)) => user.kind == "daemon_set",
            (SecretUse::Failed, _) => fleet
                .secrets
                .values()
                .flat_map(|one| one.memo.present.values())
                .any(|set| has_failed(set.value)),
            // A release that stopped partway can leave an RC of a version which no rotation takes.
            (SecretUse::Outdated, _) => {
                rcs.len() > 1 || old.iter().all(|used| !fleet.setting_of(used).unwrap().releases)
            }
            _ => false,
        };
        require!(
            is_true,
            "settling: the {} is {} for the secret, with {:?}",
            user.kind,
            user.state,
            user.reason
        );
        world.tally.note(format!("a secret's user {}", user.state));
    }
    Ok(())
}
