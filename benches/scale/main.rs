//! Servers under a large simulated fleet: `cargo bench --bench scale -- [PART]...`.
//!
//! docs/performance.md has the method. Each part starts a server of its own.

mod agents;
mod apps;
#[path = "../common/mod.rs"]
mod common;
mod failover;
mod fleet;
mod growth;
mod joining;
mod million;
mod placement;
mod probe;
mod rotation;
mod soak;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

#[derive(Parser)]
struct Options {
    #[arg(value_enum, default_values_t = [Part::Fleet, Part::Joining, Part::Growth, Part::Rotation])]
    parts: Vec<Part>,
    /// How long the soak lasts
    #[arg(long, default_value = "20m", value_parser = humantime::parse_duration)]
    soak_time: Duration,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// 10,000 nodes and 200,000 pods: at rest, under 100 rolls, and through a restart
    Fleet,
    /// A node joins among 50,000 RCs
    Joining,
    /// What ten times the pods cost
    Growth,
    /// A new value for a secret that 10,000 pods use
    Rotation,
    /// 200,000 pods with and without requests, and the plan of a rebalance
    Placement,
    /// Steady releases with a short history
    Soak,
    /// 1,000,000 pods on 10,000 nodes
    Million,
    /// 20,000 nodes on two servers, one of which is killed
    Failover,
}

/// Prints figures as they come, and remembers whether any missed its target.
#[derive(Default)]
pub struct Sheet {
    has_missed: bool,
}

impl Sheet {
    pub fn note(&self, what: &str, figure: impl std::fmt::Display) {
        println!("{what:<58}{figure}");
    }

    pub fn check(&mut self, what: &str, figure: impl std::fmt::Display, target: &str, is_met: bool) {
        self.note(what, format!("{figure}  [{target}: {}]", common::verdict(is_met)));
        self.has_missed |= !is_met;
    }
}

fn main() -> ExitCode {
    let (options, mut sheet) = (Options::parse(), Sheet::default());
    common::isolate_with_more_ports();
    for part in options.parts {
        // A runtime for each, so that one part's simulated agents end with it.
        common::drive(async {
            match part {
                Part::Fleet => fleet::run(&mut sheet).await,
                Part::Joining => joining::run(&mut sheet).await,
                Part::Growth => growth::run(&mut sheet).await,
                Part::Rotation => rotation::run(&mut sheet).await,
                Part::Placement => placement::run(&mut sheet).await,
                Part::Soak => soak::run(&mut sheet, options.soak_time).await,
                Part::Million => million::run(&mut sheet).await,
                Part::Failover => failover::run(&mut sheet).await,
            }
        });
        println!();
    }
    if sheet.has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
