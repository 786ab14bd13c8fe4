//! Another app with the fixed port that some of the run's manifests have. Its pods come and go on their own.

use std::sync::LazyLock;

use super::world::World;
use crate::model::{Health, Manifest, PodReport, PodState, Rc, RcSpec, Selector, Serial, Txn};

pub(super) const APP: &str = "api";
const PORT: u16 = 80;

static SPEC: LazyLock<RcSpec> = LazyLock::new(|| spec_with_port(APP, "v1"));

pub(super) fn spec_with_port(app: &str, version: &str) -> RcSpec {
    let text = format!("{{id: {app}, status: {{port: {PORT}}}, config: {{version: {version}}}}}");
    RcSpec::new(Manifest::parse(text.as_bytes()).unwrap(), Selector::all())
}

pub(super) fn report() -> PodReport {
    let app = SPEC.manifest.id.clone();
    let report = PodReport::new(app, SPEC.manifest.sha(), Serial(1), PodState::Running, Health::Passing);
    PodReport { port: Some(PORT), ..report }
}

impl World {
    /// Its RC wants no pods, so they are only what the agents report.
    pub fn create_neighbour(&mut self) {
        let mut txn = Txn::default();
        txn.put(None, Rc::new(self.id().into(), SPEC.clone(), self.now.at));
        self.request(txn);
        self.move_neighbour();
    }

    pub fn move_neighbour(&mut self) -> Option<()> {
        for _ in 0..self.rng.usize(1..4) {
            let index = self.rng.usize(..self.agents.len());
            self.agents[index].has_neighbour ^= true;
            self.tick(index);
        }
        Some(())
    }
}
