//! The measurements, and the table of their medians and ratios.

use std::collections::BTreeMap;
use std::fmt;

use crate::common::{median, verdict};

/// With 32 connections and a slow disk, creates must share commits at least this well.
const LEAST_CREATES_IN_A_COMMIT: f64 = 10.0;
/// How many times worse any speed may be on a stock PostgreSQL than on the private one.
const MOST_COST_OF_STOCK_POSTGRES: f64 = 1.3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum System {
    Rollfarm,
    RollfarmStockPostgres,
    RollfarmSlowDisk,
    Kubernetes,
    KubernetesGogc400,
    Nomad,
    NomadGogc400,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Roll1000,
    Roll100,
    ScaleOut,
    DaemonSet,
    ReactionMedian,
    ReactionP99,
    Creates,
    Reads,
    IdleMemory,
    CreatesInACommit,
    CeilingOf32,
    CeilingOf1000,
}

pub struct Row {
    pub work: Work,
    pub title: &'static str,
    unit: &'static str,
    /// How many times better than the best peer Rollfarm means to be.
    pub target: Option<f64>,
}

const fn row(work: Work, title: &'static str, unit: &'static str, target: Option<f64>) -> Row {
    Row { work, title, unit, target }
}

pub const ROWS: [Row; 12] = [
    row(Work::Roll1000, "Roll 1,000 pods, 10% at a time", "s", Some(60.0)),
    row(Work::Roll100, "Roll 100 pods, one at a time", "s", Some(25.0)),
    row(Work::ScaleOut, "RC from 0 to 1,000 pods", "s", Some(30.0)),
    row(Work::DaemonSet, "Daemon set on 1,000 nodes", "s", Some(20.0)),
    row(Work::ReactionMedian, "Scale 0 to 1 until seen, p50", "ms", Some(8.0)),
    row(Work::ReactionP99, "Scale 0 to 1 until seen, p99", "ms", Some(8.0)),
    row(Work::Creates, "Creates, 32 connections", "/s", Some(5.0)),
    row(Work::Reads, "Consistent reads of one object", "/s", Some(2.0)),
    row(Work::IdleMemory, "Idle memory (PSS)", "MiB", Some(1.0)),
    row(Work::CreatesInACommit, "Creates in each commit", "", None),
    row(Work::CeilingOf32, "PostgreSQL alone, batches of 32", "/s", None),
    row(Work::CeilingOf1000, "PostgreSQL alone, batches of 1,000", "/s", None),
];

pub struct Sample {
    pub value: f64,
    /// The seconds used by the system, and by the driver.
    pub cpu: Option<(f64, f64)>,
}

#[derive(Default)]
pub struct Figures(BTreeMap<(System, Work), Vec<Sample>>);

impl System {
    pub const ALL: [Self; 7] = [
        Self::Rollfarm,
        Self::RollfarmStockPostgres,
        Self::RollfarmSlowDisk,
        Self::Kubernetes,
        Self::KubernetesGogc400,
        Self::Nomad,
        Self::NomadGogc400,
    ];
    const PEERS: [Self; 4] = [Self::Kubernetes, Self::KubernetesGogc400, Self::Nomad, Self::NomadGogc400];
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rollfarm => "Rollfarm",
            Self::RollfarmStockPostgres => "Rollfarm, stock PostgreSQL over TCP",
            Self::RollfarmSlowDisk => "Rollfarm, 2 ms commits",
            Self::Kubernetes => "Kubernetes",
            Self::KubernetesGogc400 => "Kubernetes, GOGC=400",
            Self::Nomad => "Nomad",
            Self::NomadGogc400 => "Nomad, GOGC=400",
        })
    }
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self { value, cpu: None }
    }
}

impl Figures {
    pub fn add(&mut self, system: System, work: Work, sample: Sample) {
        eprintln!("  {work:?}: {:.3}", sample.value);
        self.0.entry((system, work)).or_default().push(sample);
    }

    fn median(&self, system: System, work: Work, of: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        Some(median(&self.0.get(&(system, work))?.iter().map(of).collect::<Option<Vec<_>>>()?))
    }

    fn value(&self, system: System, work: Work) -> Option<f64> {
        self.median(system, work, |sample| Some(sample.value))
    }

    /// How many times better Rollfarm is than the best peer, and which that is.
    pub fn ratio(&self, row: &Row) -> Option<(f64, System)> {
        let ratios = System::PEERS.into_iter().filter_map(|peer| Some((self.ratio_to(peer, row)?, peer)));
        ratios.min_by(|one, other| one.0.total_cmp(&other.0))
    }

    fn ratio_to(&self, other: System, row: &Row) -> Option<f64> {
        let (ours, theirs) = (self.value(System::Rollfarm, row.work)?, self.value(other, row.work)?);
        Some(if row.unit == "/s" { ours / theirs } else { theirs / ours })
    }

    /// The speed that a stock PostgreSQL costs most of, and how many times worse it is.
    fn worst_on_stock_postgres(&self) -> Option<(f64, &'static str)> {
        let speeds = ROWS.iter().filter(|row| row.target.is_some() && row.work != Work::IdleMemory);
        let costs =
            speeds.filter_map(|row| Some((self.ratio_to(System::RollfarmStockPostgres, row)?, row.title)));
        costs.max_by(|one, other| one.0.total_cmp(&other.0))
    }

    fn is_met(&self, row: &Row) -> Option<bool> {
        match row.work {
            Work::CreatesInACommit => {
                Some(self.value(System::RollfarmSlowDisk, row.work)? >= LEAST_CREATES_IN_A_COMMIT)
            }
            _ => Some(self.ratio(row)?.0 >= row.target?),
        }
    }

    pub fn has_missed(&self) -> bool {
        ROWS.iter().any(|row| self.is_met(row) == Some(false))
            || self.worst_on_stock_postgres().is_some_and(|(cost, _)| cost > MOST_COST_OF_STOCK_POSTGRES)
    }

    /// Two Markdown tables.
    pub fn print(&self) {
        let systems = System::ALL.map(|system| system.to_string()).join(" | ");
        println!("| work | {systems} | ratio | target |\n|{}", "---|".repeat(System::ALL.len() + 3));
        for row in &ROWS {
            let cell = |system| self.value(system, row.work).map(|value| show(value, row.unit));
            let ratio = self.ratio(row).map(|(ratio, _)| format!("{}×", figure(ratio))).unwrap_or_default();
            let target =
                row.target.map_or(format!("{LEAST_CREATES_IN_A_COMMIT}"), |times| format!("{times}×"));
            let target = self.is_met(row).map(|is_met| format!("{target}, {}", verdict(is_met)));
            let cells = System::ALL.map(|system| cell(system).unwrap_or_default()).join(" | ");
            println!("| {} | {cells} | {ratio} | {} |", row.title, target.unwrap_or_default());
        }

        if let Some((cost, title)) = self.worst_on_stock_postgres() {
            let outcome = verdict(cost <= MOST_COST_OF_STOCK_POSTGRES);
            println!(
                "\nA stock PostgreSQL costs at most {cost:.2} times ({title}); target {MOST_COST_OF_STOCK_POSTGRES}: {outcome}."
            );
        }

        println!(
            "\n| CPU seconds: the system + the driver | {systems} |\n|{}",
            "---|".repeat(System::ALL.len() + 1)
        );
        for row in &ROWS {
            let cell = |system| {
                let own = self.median(system, row.work, |sample| Some(sample.cpu?.0))?;
                Some(format!(
                    "{own:.2} + {:.2}",
                    self.median(system, row.work, |sample| Some(sample.cpu?.1))?
                ))
            };
            let cells = System::ALL.map(|system| cell(system).unwrap_or_default());
            if cells.iter().any(|cell| !cell.is_empty()) {
                println!("| {} | {} |", row.title, cells.join(" | "));
            }
        }
    }
}

fn show(value: f64, unit: &str) -> String {
    match unit {
        "" | "/s" => format!("{}{unit}", figure(value)),
        _ => format!("{} {unit}", figure(value)),
    }
}

/// No more digits than runs agree on.
pub fn figure(value: f64) -> String {
    match value {
        ..0.1 => format!("{value:.3}"),
        ..1.0 => format!("{value:.2}"),
        ..20.0 => format!("{value:.1}"),
        ..999.5 => format!("{value:.0}"),
        _ => format!("{},{:03}", value.round() as u64 / 1000, value.round() as u64 % 1000),
    }
}
