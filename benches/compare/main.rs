//! The same work on Rollfarm, Kubernetes and Nomad, in turn: `cargo bench --bench compare`.
//!
//! docs/performance.md has the method. Each system is started afresh for each group of work.

mod chart;
#[path = "../common/mod.rs"]
mod common;
mod figures;
mod kubernetes;
mod nomad;
mod peer;
mod rollfarm;
mod work;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;

use self::figures::{Figures, System, Work};
use self::kubernetes::Kubernetes;
use self::nomad::Nomad;
use self::rollfarm::Rollfarm;

#[derive(Parser)]
struct Options {
    /// The peers' programs, which are fetched if they are not there
    #[arg(long, env = "BENCH_PEERS", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/peers"))]
    peers: PathBuf,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Run only these systems
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<System>,
    /// Where to write the chart
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg"))]
    chart: PathBuf,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let programs = options.peers.join("bin");
    if !programs.join("wrk").exists() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/install-peers.sh");
        assert!(
            Command::new(script).arg(&options.peers).status().unwrap().success(),
            "cannot fetch the peers"
        );
    }
    common::isolate_with_more_ports();

    let mut figures = Figures::default();
    let chosen =
        System::ALL.into_iter().filter(|system| options.only.is_empty() || options.only.contains(system));
    common::drive(async {
        for round in 1..=options.rounds {
            for system in chosen.clone() {
                eprintln!("round {round}: {system}");
                measure(system, &programs, &mut figures).await;
            }
        }
    });
    figures.print();
    std::fs::write(&options.chart, chart::svg(&figures)).unwrap();
    println!("\nThe chart is in {}.", options.chart.display());
    if figures.has_missed() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

async fn measure(system: System, programs: &Path, figures: &mut Figures) {
    let mut samples = Vec::new();
    let gogc = if matches!(system, System::KubernetesGogc400 | System::NomadGogc400) { "400" } else { "100" };
    match system {
        System::Rollfarm | System::RollfarmStockPostgres | System::RollfarmSlowDisk => {
            samples.extend(work::control(&Rollfarm::start(system).await).await);
            let rollfarm = Rollfarm::start(system).await;
            samples.extend(work::requests(&rollfarm, programs).await);
            samples.push((Work::CreatesInACommit, rollfarm.creates_in_a_commit().await.into()));
            rollfarm.server.trees().quiet().await;
            for (work, batch) in [(Work::CeilingOf32, 32), (Work::CeilingOf1000, 1000)] {
                samples.push((work, common::ceiling::writes_a_second(&rollfarm.server, batch).await.into()));
            }
        }
        System::Kubernetes | System::KubernetesGogc400 => {
            samples.extend(work::control(&Kubernetes::start(programs, gogc).await).await);
            samples.extend(work::requests(&Kubernetes::start(programs, gogc).await, programs).await);
        }
        System::Nomad | System::NomadGogc400 => {
            samples.extend(work::requests(&Nomad::start(programs, gogc).await, programs).await)
        }
    }
    for (work, sample) in samples {
        figures.add(system, work, sample);
    }
}
