//! A host with a process for each of several apps. It knows what each process has asked for.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::model::{App, Fleet, Health, Intent, NodeName, PodReport, PodState, Report, Resources};
use crate::plan::simulator::agent::Sides;

#[derive(Default)]
pub(super) struct Host {
    pub is_cut_off: bool,
    /// What its agent reports.
    pub capacity: Resources,
    /// By app and side.
    pub processes: BTreeMap<(App, usize), Process>,
    pub sides: BTreeMap<App, Sides>,
}

pub(super) struct Process {
    intent: Intent,
    pub requests: Resources,
    is_broken: bool,
    pub state: PodState,
}

impl Host {
    /// Takes the next step with each process, or only with some unless it `is_prompt`. `None` if it cannot report.
    pub fn advance(
        &mut self,
        fleet: &Fleet,
        node: &NodeName,
        rng: &mut Rng,
        is_prompt: bool,
    ) -> Option<Report> {
        if self.is_cut_off {
            return None;
        }
        let mut is_due = || is_prompt || rng.bool();
        self.processes.retain(|(app, _), process| {
            if fleet.pod(node, app).and_then(|pod| pod.intent_with(process.intent.serial)).is_none() {
                process.state = PodState::Stopping;
            }
            process.state != PodState::Stopping || !is_due()
        });
        let wanted = fleet.pods_on(node).flat_map(|pod| {
            let versions = [(pod.intent.as_ref(), pod.rc()), (pod.intent_beside(), pod.rc_beside())];
            let serials = versions.map(|(intent, _)| Some(intent?.serial));
            let by_side = self.sides.entry(pod.app.clone()).or_default().arrange(serials, versions);
            by_side
                .into_iter()
                .enumerate()
                .filter_map(|(side, (intent, rc))| Some(((pod.app.clone(), side), intent?.clone(), rc?)))
        });
        for (key, intent, rc) in wanted {
            let spec = &fleet.rcs[&rc].spec;
            let is_broken = spec.manifest.config.contains_key("broken");
            let new = Process { intent, requests: spec.requests, is_broken, state: PodState::Installing };
            let process = self.processes.entry(key).or_insert(new);

            if process.state == PodState::Installing && is_due() {
                process.state = if process.is_broken { PodState::Failed } else { PodState::Running };
            }
        }
        let mut report = Report {
            revision: Some(fleet.revision),
            capacity: self.capacity,
            agent_version: Some("0.2.0".to_owned()),
            ..Report::default()
        };
        for ((app, _), Process { intent, state, .. }) in &self.processes {
            let health = if *state == PodState::Running { Health::Passing } else { Health::Critical };
            let is_second = report.pods.last().is_some_and(|first| first.app == *app);
            let list = if is_second { &mut report.beside } else { &mut report.pods };
            list.push(PodReport::new(app.clone(), intent.sha.clone(), intent.serial, *state, health));
        }
        Some(report)
    }

    /// A pod that is adopted runs on, with the request of its new RC.
    pub fn note_adoptions(&mut self, fleet: &Fleet, node: &NodeName) {
        for ((app, _), process) in &mut self.processes {
            let wanted = fleet.pod(node, app).and_then(|pod| pod.intent_with(process.intent.serial));
            if let Some(rc) = wanted.and_then(|(_, rc)| fleet.rcs.get(&rc?)) {
                process.requests = rc.spec.requests;
            }
        }
    }

    pub fn recover(&mut self) {
        self.is_cut_off = false;
        for process in self.processes.values_mut().filter(|process| process.state == PodState::Failed) {
            process.state = PodState::Installing;
        }
    }
}
