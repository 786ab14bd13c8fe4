//! The plan of a release, of a drain and of a rebalance, each against what happens when it is carried out.

use std::collections::BTreeSet;

use super::{Crowd, NODE_TIMEOUT, Verdict};
use crate::model::{App, Deployment, DrainOptions, DrainRequest, Fleet, Move, NodeName, Scheduling, Span};
use crate::plan::{drain, rebalance, release};

type Places = BTreeSet<(App, NodeName)>;

/// Under every deadline, so that what is blocked stays as it is.
const MOMENT: Span = Span::from_secs(1);

pub(super) fn check(crowd: &mut Crowd) -> Verdict {
    for node in Vec::from_iter(crowd.hosts.keys().cloned()) {
        crowd.set_scheduling(&node, Scheduling::Open, DrainOptions::default())?;
    }
    for check in [of_rebalance, of_release, of_drain, of_rebalance, of_release] {
        crowd.settle(Span::from_secs(1000))?;
        check(crowd)?;
    }
    Ok(())
}

fn places(fleet: &Fleet) -> Places {
    let wanted = fleet.pods.values().filter(|pod| pod.intent.is_some());
    wanted.map(|pod| (pod.app.clone(), pod.node.clone())).collect()
}

/// A plan does not foresee what an app that it is not about does with the room that is freed.
fn is_another_waiting(fleet: &Fleet, planned: &[&App]) -> bool {
    fleet
        .rcs
        .values()
        .any(|rc| !planned.contains(&rc.app()) && (rc.status.reason.is_some() || rc.status.roll.is_some()))
}

fn make(moves: &[Move], places: &mut Places) {
    for Move { app, from, to } in moves {
        places.remove(&(app.clone(), from.clone()));
        places.insert((app.clone(), to.clone()));
    }
}

fn compare(crowd: &mut Crowd, what: &str, planned: &Places) -> Verdict {
    let real = places(crowd.fleet());
    if real != *planned {
        let differences = Vec::from_iter(real.symmetric_difference(planned));
        return Err(format!("plan: that of {what} is wrong about {differences:?}"));
    }
    crowd.tally.note(format!("an exact plan of {what}"));
    Ok(())
}

fn of_release(crowd: &mut Crowd) -> Verdict {
    let spec = crowd.changed_wish(false);
    let app = spec.manifest.id.clone();
    if is_another_waiting(crowd.fleet(), &[&app]) {
        return Ok(());
    }
    let name = app.as_str().parse().unwrap();
    let request = crowd.request::<Deployment>(&name, spec.clone());
    let preview = release::preview(crowd.fleet(), request, NODE_TIMEOUT, false).unwrap();
    let mut planned = places(crowd.fleet());
    for wave in &preview.waves {
        planned.retain(|(of, node)| *of != app || !wave.remove.contains(node));
        planned.extend(wave.add.iter().map(|node| (app.clone(), node.clone())));
    }

    let request = crowd.request::<Deployment>(&name, spec);
    crowd.write(release::apply(crowd.fleet(), request).unwrap())?;
    crowd.settle(MOMENT)?;

    let blocked = preview.blocked.map(|reason| reason.code);
    let reason = &crowd.fleet().deployments[&name].status.reason;
    if blocked != reason.as_ref().map(|reason| reason.code) {
        return Err(format!("plan: it foresaw {blocked:?} for {app}, which says {reason:?}"));
    }
    compare(crowd, if blocked.is_some() { "a blocked release" } else { "a release" }, &planned)
}

fn of_drain(crowd: &mut Crowd) -> Verdict {
    let (node, options) = (crowd.any_node(), crowd.drain_options());
    if is_another_waiting(crowd.fleet(), &[]) {
        return Ok(());
    }
    let request = DrainRequest { nodes: vec![node.clone()], drain: options.clone() };
    let plan = drain::forecast(crowd.fleet(), &request, crowd.now, NODE_TIMEOUT).unwrap();
    let mut planned = places(crowd.fleet());
    make(&plan.moves, &mut planned);
    planned.retain(|(app, node)| !plan.stops.iter().any(|stop| stop.app == *app && stop.node == *node));
    planned.extend(plan.stops.iter().filter_map(|stop| Some((stop.app.clone(), stop.restarts_on.clone()?))));

    crowd.set_scheduling(&node, Scheduling::Draining, options)?;
    crowd.settle(MOMENT)?;

    let reason = drain::reason(crowd.fleet(), &crowd.fleet().nodes[&node]);
    if reason.is_some() == plan.blocked.is_empty() {
        return Err(format!("plan: it foresaw {:?} for the drain, which says {reason:?}", plan.blocked));
    }
    compare(crowd, if reason.is_some() { "a blocked drain" } else { "a drain" }, &planned)?;
    crowd.set_scheduling(&node, Scheduling::Open, DrainOptions::default())
}

fn of_rebalance(crowd: &mut Crowd) -> Verdict {
    let deployment = crowd.any_deployment();
    let Ok((plan, txn)) = rebalance::plan(crowd.fleet(), &deployment, &[], crowd.now) else { return Ok(()) };
    if is_another_waiting(crowd.fleet(), &[]) || plan.moves.is_empty() {
        return Ok(());
    }
    let mut planned = places(crowd.fleet());
    make(&plan.moves, &mut planned);

    crowd.write(txn)?;
    crowd.settle(MOMENT)?;

    crowd.tally.note("a pod rebalanced");
    let (second, _) =
        rebalance::plan(crowd.fleet(), &crowd.fleet().deployments[&deployment.name], &[], crowd.now).unwrap();
    if !second.moves.is_empty() {
        return Err(format!("rebalance: after {:?}, a second would make {:?}", plan.moves, second.moves));
    }
    compare(crowd, "a rebalance", &planned)
}
