//! What a roll is waiting for, and how to say it.

use super::flight::Flight;
use super::{Step, TARGET, actions, finish};
use crate::model::{OnFailure, Reason, ReasonCode, Time};
use crate::plan::fit::Ask;
use crate::plan::pod_set::Condition;
use crate::plan::{brake, explain};

/// How a pass ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Wait {
    Paused,
    Brake,
    Disabled,
    /// With the freeze's own explanation.
    Frozen(String),
    /// At a stage, until this time or until it is promoted.
    Hold(Option<Time>),
    /// The next pass has more to do at once.
    More,
    /// It failed in this pass. The next one acts on that.
    Turned,
    Delay(Time),
    /// For pods in flight.
    Flight,
    /// The target is short, and no way to add to it is open.
    NoWay,
    /// The target is whole, but the floor holds up the finish.
    Floor,
    Exits,
    Done,
}

impl Wait {
    /// Whether something outside the roll stops it, so that none of its clocks run.
    pub fn is_halt(&self) -> bool {
        matches!(self, Self::Paused | Self::Brake | Self::Disabled | Self::Frozen(_))
    }

    pub fn runs_the_clock(&self, flight: &Flight) -> bool {
        match self {
            Self::Paused | Self::Brake | Self::Disabled | Self::Frozen(_) | Self::Turned | Self::Done => {
                false
            }
            Self::Delay(_) | Self::Hold(_) | Self::Exits => flight.count() > 0,
            Self::More | Self::Flight | Self::NoWay | Self::Floor => true,
        }
    }
}

pub(super) fn reason(step: &Step<'_>, wait: &Wait, flight: &Flight) -> Reason {
    let in_flight =
        explain::worst(flight.members(step)).map(|(worst, others)| explain::waiting_on(worst, others));
    let blocker = match (wait, in_flight) {
        (Wait::Paused, _) => return actions::paused_reason(&step.roll),
        (Wait::Brake, _) => return brake::reason(step.pods.context.fleet),
        (Wait::Frozen(why), _) => return Reason::new(ReasonCode::Frozen, why),
        (Wait::Disabled, _) => {
            return Reason::new(ReasonCode::Disabled, "Its daemon set is disabled. Enable it to go on.");
        }
        (Wait::More, None) => Some(explain::more_to_move()),
        (Wait::Hold(until), None) => {
            let (stage, stages) = (step.roll.memo.stage + 1, step.roll.rollout.stages.len());
            let end = until.map_or("it is promoted".to_owned(), |until| {
                format!("{}, or until it is promoted", until.brief())
            });
            let (placed, goal) = (step.pods.size(TARGET), step.limits.goal);
            let message =
                format!("Holding with {placed} of {goal} pods new (hold {stage} of {stages}) until {end}.");
            Some(Reason::new(ReasonCode::Holding, message))
        }
        (Wait::Exits, in_flight) => explain::exits(finish::lingering(step)).or(in_flight),
        (_, Some(in_flight)) => Some(in_flight),
        (Wait::Delay(until), None) => {
            let message = format!("Waiting out roll_delay: the next step is at {}.", until.brief());
            Some(Reason::new(ReasonCode::RollDelay, message))
        }
        (Wait::Turned | Wait::Flight | Wait::NoWay | Wait::Floor | Wait::Done, None) => None,
    };
    let blocker = blocker.unwrap_or_else(|| obstruction(step));
    let Some(deadline) = step.roll.status.deadline else { return blocker };
    let verb = match step.roll.rollout.on_failure {
        _ if step.limits.is_rollback => "The rollback fails",
        OnFailure::Rollback if step.roll.old_rc.is_none() => "Fails",
        OnFailure::Rollback => "Rolls back",
        OnFailure::Pause | OnFailure::Unrecognized => "Pauses",
    };
    explain::then(blocker, &format!("{verb} at {} without progress.", deadline.brief()))
}

/// Why no step can be taken, though nothing is in flight.
pub(super) fn obstruction(step: &Step<'_>) -> Reason {
    let (pods, limits) = (&step.pods, step.limits);
    let members = || pods.all().map(|(_, placed)| placed);
    let short = limits.goal.saturating_sub(pods.size(TARGET));
    let could_replace_in_place = members().any(|placed| {
        placed.rc_index != TARGET
            && placed.node.is_ready()
            && pods.needs(TARGET).fits(placed.node, Ask::Replace)
    });
    let floor_is_reached =
        pods.available <= limits.floor && members().any(|placed| placed.rc_index != TARGET);

    if !pods.has_budget() {
        return explain::more_to_move();
    }
    if limits.has_nowhere {
        let message = format!(
            "No node can run it, so nothing is removed: {}. Mend the selector.",
            explain::census(pods, TARGET)
        );
        return Reason::new(ReasonCode::NoNodes, message);
    }
    if short > 0 && !could_replace_in_place && !(floor_is_reached && pods.has_free_node(TARGET)) {
        let message = format!(
            "{short} of {} pods {} no node: {}. Add or open a node, or lower replicas.",
            limits.goal,
            if short == 1 { "has" } else { "have" },
            explain::census(pods, TARGET)
        );
        return Reason::new(ReasonCode::NoNodes, message);
    }
    let standing = format!(
        "No more pods can be replaced, with {} available and a floor of {}",
        pods.available, limits.floor
    );
    if let Some((worst, others)) =
        explain::worst(members().filter(|placed| placed.condition != Condition::Available))
    {
        let way_out =
            if worst.condition == Condition::Down { " Mend that, or lower minimum_replicas." } else { "" };
        let message = format!("{standing}. {}{way_out}", explain::waiting_on(worst, others).message);
        return Reason::new(ReasonCode::Floor, message);
    }
    if let Some(exits) = explain::exits(pods.stopping.keys().copied()).filter(|_| pods.has_free_node(TARGET))
    {
        return exits;
    }
    let message = format!(
        "{standing}, and there is no spare node: {}. Add or open a node, or lower minimum_replicas.",
        explain::census(pods, TARGET)
    );
    Reason::new(ReasonCode::NoSpareNode, message)
}
