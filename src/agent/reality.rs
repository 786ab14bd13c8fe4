//! What to report of a slot. Pure, and steady: the same situation gives the same words.

use super::health::{Checked, Subject, Verdict};
use super::pod::Sight;
use super::prepare::Setback;
use super::run::{Condition, Run, Status};
use crate::model::{App, Health, Intent, PodReport, PodState};

/// A program that takes a while to crash is in a crash loop too.
const RUNS_WITHOUT_A_PASS_IN_A_LOOP: u32 = 3;

type Summary = (PodState, Health, Option<String>);

/// An intent that has not been started.
pub fn of_pending(app: &App, intent: &Intent, setback: Option<&Setback>) -> PodReport {
    let summary = match setback {
        None => (PodState::Installing, Health::Unknown, None),
        Some(Setback::Delayed(why)) => (PodState::Installing, Health::Unknown, Some(why.clone())),
        Some(Setback::Failed(why)) => (PodState::Failed, Health::Critical, Some(why.clone())),
    };
    report(app, intent, summary)
}

pub fn of_run(app: &App, run: &Run, sight: &Sight, checked: &Checked) -> PodReport {
    let summary = match (&sight.status, &sight.supervisor_error) {
        _ if sight.stopping => (PodState::Stopping, Health::Unknown, None),
        (Some(status), _) if sight.status_is_live => summarise(status, checked),
        (_, Some(error)) => {
            (PodState::Failed, Health::Critical, Some(format!("its supervisor failed: {error}")))
        }
        (Some(_), None) => {
            (PodState::Restarting, Health::Critical, Some("its supervisor is being replaced".to_owned()))
        }
        (None, None) => (PodState::Installing, Health::Unknown, None),
    };
    let mut report = report(app, &run.intent, summary);
    // A port with nothing started on it would only cost the server one more write.
    if let Some(status) = sight.status.as_ref().filter(|_| report.state != PodState::Installing) {
        (report.port, report.restarts) = (status.port, status.restarts);
    }
    report
}

/// The programs whose output may explain a pod's trouble.
pub fn suspects(status: &Status) -> impl Iterator<Item = &str> {
    let worst = status.programs.values().map(|program| program.condition).max();
    let programs = status.programs.iter();
    programs.filter(move |(_, program)| Some(program.condition) == worst).map(|(name, _)| name.as_str())
}

fn report(app: &App, intent: &Intent, (state, health, message): Summary) -> PodReport {
    let mut report = PodReport::new(app.clone(), intent.sha.clone(), intent.serial, state, health);
    report.message = message;
    report
}

fn summarise(status: &Status, checked: &Checked) -> Summary {
    let worst =
        status.programs.iter().max_by_key(|(_, program)| (program.condition, program.last_end.is_some()));
    let condition = worst.map_or(Condition::Running, |(_, program)| program.condition);
    let last_end = worst.and_then(|(name, program)| Some(format!("{name} {}", program.last_end.as_ref()?)));
    let never_comes_up = status.port.is_some()
        && checked.runs_without_a_pass(status.restarts) >= RUNS_WITHOUT_A_PASS_IN_A_LOOP;
    match condition {
        Condition::Done => {
            let message = last_end.map(|end| format!("{end}, and its restart_policy is never"));
            (PodState::Failed, Health::Critical, message)
        }
        Condition::Failed => (PodState::Failed, Health::Critical, last_end),
        Condition::Restarting | Condition::Running if never_comes_up => {
            (PodState::Failed, Health::Critical, last_end)
        }
        Condition::Restarting => (PodState::Restarting, Health::Critical, last_end),
        Condition::Starting => (PodState::Installing, Health::Unknown, None),
        Condition::Running => {
            let Some((port, subject)) = status.port.zip(Subject::of(status)) else {
                return (PodState::Running, Health::Passing, None);
            };
            let (health, clause) = match checked.verdict_on(subject) {
                Some(Verdict::Passed) => (Health::Passing, None),
                Some(Verdict::NotListening) => (Health::Critical, Some("found nothing listening")),
                Some(Verdict::Failed(why)) => (Health::Critical, Some(why.as_str())),
                None => (Health::Unknown, Some("has not passed yet")),
            };
            (PodState::Running, health, clause.map(|clause| format!("the check on port {port} {clause}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::agent::run::samples;

    fn checked(status: &Status, verdict: Verdict, age_in_seconds: u64) -> Checked {
        let mut checked = Checked::default();
        checked.record(Subject::of(status).unwrap(), verdict, Duration::from_secs(age_in_seconds));
        checked
    }

    #[test]
    fn a_pass_counts_only_for_the_processes_that_gave_it() {
        let status = samples::status();
        let passed = checked(&status, Verdict::Passed, 0);
        assert_eq!(summarise(&status, &passed), (PodState::Running, Health::Passing, None));

        let restarted = Status { restarts: 1, ..status.clone() };
        assert_eq!(summarise(&restarted, &passed).1, Health::Unknown);
        let mut next_serial = status;
        next_serial.supervisor.started += 1;
        assert_eq!(summarise(&next_serial, &passed).1, Health::Unknown);
    }

    #[test]
    fn not_listening_is_critical_once_there_has_been_time_to_start() {
        let status = samples::status();
        assert_eq!(summarise(&status, &checked(&status, Verdict::NotListening, 1)).1, Health::Unknown);
        let (_, health, message) = summarise(&status, &checked(&status, Verdict::NotListening, 11));
        assert_eq!(health, Health::Critical);
        assert_eq!(message.unwrap(), "the check on port 8080 found nothing listening");
    }

    #[test]
    fn restarting_without_ever_passing_is_a_failure_until_a_pass() {
        let status = Status { restarts: 3, ..samples::status() };
        assert_eq!(summarise(&status, &Checked::default()).0, PodState::Failed);
        assert_eq!(summarise(&status, &checked(&status, Verdict::Passed, 0)).0, PodState::Running);
    }

    #[test]
    fn a_finished_task_fails_the_pod_only_when_nothing_else_runs() {
        let mut status = Status { port: None, ..samples::status() };
        let mut task = status.programs["server"].clone();
        (task.condition, task.last_end) = (Condition::Done, Some("exited with code 0".to_owned()));
        status.programs.insert("task".to_owned(), task);
        assert_eq!(summarise(&status, &Checked::default()), (PodState::Running, Health::Passing, None));

        status.programs.remove("server");
        let (state, _, message) = summarise(&status, &Checked::default());
        assert_eq!(state, PodState::Failed);
        assert_eq!(message.unwrap(), "task exited with code 0, and its restart_policy is never");
    }
}
