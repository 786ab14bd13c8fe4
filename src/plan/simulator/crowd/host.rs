//! A host with a process for each of several apps. It knows what each process has asked for.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::model::{App, Fleet, Health, Intent, NodeName, PodReport, PodState, Report, Resources};

#[derive(Default)]
pub(super) struct Host {
    pub is_cut_off: bool,
    /// What its agent reports.
    pub capacity: Resources,
    pub processes: BTreeMap<App, Process>,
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
        self.processes.retain(|app, process| {
            let intent = fleet.pod(node, app).and_then(|pod| pod.intent.as_ref());
            if intent != Some(&process.intent) {
                process.state = PodState::Stopping;
            }
            process.state != PodState::Stopping || !is_due()
        });
        for pod in fleet.pods_on(node) {
            let Some(intent) = pod.intent.clone() else { continue };
            let spec = &fleet.rcs[&pod.rc()?].spec;
            let is_broken = spec.manifest.config.contains_key("broken");
            let new = Process { intent, requests: spec.requests, is_broken, state: PodState::Installing };
            let process = self.processes.entry(pod.app.clone()).or_insert(new);

            if process.state == PodState::Installing && is_due() {
                process.state = if process.is_broken { PodState::Failed } else { PodState::Running };
            }
        }
        let pods = self.processes.iter().map(|(app, Process { intent, state, .. })| {
            let health = if *state == PodState::Running { Health::Passing } else { Health::Critical };
            PodReport::new(app.clone(), intent.sha.clone(), intent.serial, *state, health)
        });
        Some(Report {
            revision: Some(fleet.revision),
            capacity: self.capacity,
            ..Report::new(pods.collect())
        })
    }

    /// A pod that is adopted runs on, with the request of its new RC.
    pub fn note_adoptions(&mut self, fleet: &Fleet, node: &NodeName) {
        for (app, process) in &mut self.processes {
            let pod = fleet.pod(node, app).filter(|pod| pod.intent.as_ref() == Some(&process.intent));
            if let Some(rc) = pod.and_then(|pod| fleet.rcs.get(&pod.rc()?)) {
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
