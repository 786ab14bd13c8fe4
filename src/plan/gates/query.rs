//! A gate on the answers to a query. One answer may be a blip, so a verdict takes several in a row.

use super::Verdict;
use crate::model::{Fleet, Gate, GateState, Number, QueryEvidence, RcId, Roll};

const ANSWERS_IN_A_ROW: usize = 3;

/// Apps and shas hold nothing that PromQL would read as more than text.
pub(crate) fn filled_in(fleet: &Fleet, roll: &Roll, query: &str) -> String {
    let sha = |rc: Option<RcId>| {
        rc.and_then(|id| fleet.rcs.get(&id)).map(|rc| rc.status.manifest_sha.to_string()).unwrap_or_default()
    };
    let values = [roll.app.to_string(), sha(roll.new_rc), sha(roll.old_rc)];
    Gate::VARIABLES
        .iter()
        .zip(values)
        .fold(query.to_owned(), |query, (name, value)| query.replace(name, &value))
}

pub(super) fn weigh(evidence: &mut QueryEvidence, answer: Result<Number, String>) {
    match answer {
        Ok(value) => {
            evidence.trouble = None;
            evidence.answers.push(value);
            evidence.answers.drain(..evidence.answers.len().saturating_sub(ANSWERS_IN_A_ROW));
        }
        Err(trouble) => *evidence = QueryEvidence { answers: Vec::new(), trouble: Some(trouble) },
    }
}

pub(super) fn judge(evidence: &QueryEvidence, gate: &Gate) -> Verdict {
    let answers = &evidence.answers;
    if answers.is_empty() {
        return (
            GateState::Waiting,
            evidence.trouble.clone().unwrap_or("its query has not been answered yet".to_owned()),
        );
    }
    let is_within = |value: &&Number| {
        gate.min.is_none_or(|min| **value >= min) && gate.max.is_none_or(|max| **value <= max)
    };
    let bounds =
        [gate.min.map(|min| format!("at least {min}")), gate.max.map(|max| format!("at most {max}"))];
    let shown: Vec<_> = answers
        .iter()
        .map(|value| format!("{:.4e}", value.get()).parse().unwrap_or(value.get()).to_string())
        .collect();
    let figures = format!(
        "its query gave {}, and must give {}",
        shown.join(", "),
        Vec::from_iter(bounds.into_iter().flatten()).join(" and ")
    );
    match (answers.len() == ANSWERS_IN_A_ROW).then(|| answers.iter().filter(is_within).count()) {
        Some(ANSWERS_IN_A_ROW) => (GateState::Passed, figures),
        Some(0) => (GateState::Failed, figures),
        Some(_) | None => {
            (GateState::Waiting, format!("{figures}; a verdict takes {ANSWERS_IN_A_ROW} alike in a row"))
        }
    }
}
