//! The part of a run that upgrades Rollfarm itself.

use super::world::World;
use crate::model::SoftwareVersion;

/// The last sorts before 0.2.0 as text, and is newer.
const NEW_AGENTS: [Option<&str>; 2] = [Some("0.2.0"), Some("0.10.1")];
const OLD_AGENTS: [Option<&str>; 2] = [None, Some("0.1.0")];

impl World {
    pub fn any_agent_version(&mut self) -> Option<&'static str> {
        let versions = if self.rng.u8(..100) < self.habits.new_agents { NEW_AGENTS } else { OLD_AGENTS };
        self.pick(&versions)
    }

    /// The last older server goes, and the next heartbeats bring the agents' versions.
    pub fn finish_upgrading_servers(&mut self) -> Option<()> {
        self.trace(|| "every server is upgraded".to_owned());
        self.database.fleet.cluster_version = SoftwareVersion::CURRENT;
        // The farm's sweep, which writes what could not be stored before.
        self.look_at(self.now.at);
        for index in 0..self.agents.len() {
            self.tick(index);
        }
        Some(())
    }

    pub fn upgrade_agents(&mut self) -> Option<()> {
        for _ in 0..self.rng.usize(1..8) {
            self.replace_an_agent(NEW_AGENTS);
        }
        Some(())
    }

    pub fn downgrade_agent(&mut self) -> Option<()> {
        self.replace_an_agent(OLD_AGENTS);
        Some(())
    }

    /// Its process runs on.
    fn replace_an_agent(&mut self, versions: [Option<&'static str>; 2]) {
        let index = self.rng.usize(..self.agents.len());
        self.agents[index].version = self.pick(&versions);
        self.tick(index);
    }
}
