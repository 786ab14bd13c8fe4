//! The rollout settings of rolls, deployments and daemon sets: as `roll start` takes them, and as
//! `describe` shows them.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::cli::output::table::{Sheet, or_blank};
use crate::model::{Amount, LabelKey, OnFailure, Roll, Rollout, Span, Stage};

#[derive(Clone, clap::Args)]
pub struct RolloutOptions {
    /// The floor of available pods
    #[arg(long, env = "ROLLFARM_MINIMUM_REPLICAS", value_name = "N", default_value_t = Rollout::default().minimum_replicas)]
    minimum_replicas: Amount,
    /// Extra pods on spare nodes
    #[arg(long, env = "ROLLFARM_MAX_SURGE", value_name = "N", default_value_t = Rollout::default().max_surge)]
    max_surge: Amount,
    /// New pods that may be starting at one time [default: as many as the floor and the surge allow]
    #[arg(long, env = "ROLLFARM_MAX_IN_FLIGHT", value_name = "N")]
    max_in_flight: Option<Amount>,
    /// How long a pod must stay healthy to count as available
    #[arg(long, env = "ROLLFARM_MIN_HEALTHY_TIME", value_name = "DURATION", default_value_t = Rollout::default().min_healthy_time)]
    min_healthy_time: Span,
    /// The least time between two steps
    #[arg(long, env = "ROLLFARM_ROLL_DELAY", value_name = "DURATION", default_value_t = Rollout::default().roll_delay)]
    roll_delay: Span,
    /// How long a new pod may take to become available
    #[arg(long, env = "ROLLFARM_PROGRESS_DEADLINE", value_name = "DURATION", default_value_t = Rollout::default().progress_deadline)]
    progress_deadline: Span,
    /// New pods that may fail without failing the roll
    #[arg(long, env = "ROLLFARM_MAX_FAILURES", value_name = "N", default_value_t = Rollout::default().max_failures)]
    max_failures: Amount,
    /// What to do when the roll fails
    #[arg(long, env = "ROLLFARM_ON_FAILURE", value_name = "ACTION", value_parser = on_failure_parser(), default_value_t)]
    on_failure: OnFailure,
    /// Hold once N pods are new: for a duration, or by default until `promote`
    #[arg(long = "stage", env = "ROLLFARM_STAGE", value_name = "N[:HOLD]", value_delimiter = ',', value_parser = parse_stage)]
    stages: Vec<Stage>,
    /// A node label, such as zone: finish one value of it before touching the next
    #[arg(long, env = "ROLLFARM_DOMAIN", value_name = "LABEL")]
    domain: Option<LabelKey>,
}

fn parse_stage(text: &str) -> anyhow::Result<Stage> {
    let (replicas, hold) = text.split_once(':').unwrap_or((text, "manual"));
    Ok(Stage { replicas: replicas.parse()?, hold: hold.parse()? })
}

fn on_failure_parser() -> impl TypedValueParser<Value = OnFailure> {
    PossibleValuesParser::new(["rollback", "pause"]).try_map(|name| serde_json::from_value(name.into()))
}

impl From<RolloutOptions> for Rollout {
    fn from(options: RolloutOptions) -> Self {
        Self {
            minimum_replicas: options.minimum_replicas,
            max_surge: options.max_surge,
            max_in_flight: options.max_in_flight,
            min_healthy_time: options.min_healthy_time,
            roll_delay: options.roll_delay,
            progress_deadline: options.progress_deadline,
            max_failures: options.max_failures,
            on_failure: options.on_failure,
            stages: options.stages,
            domain: options.domain,
        }
    }
}

pub fn with_rollout(sheet: Sheet, rollout: &Rollout) -> Sheet {
    let stages: Vec<String> =
        rollout.stages.iter().map(|stage| format!("{}:{}", stage.replicas, stage.hold)).collect();
    sheet
        .field("Minimum replicas", rollout.minimum_replicas)
        .field("Max surge", rollout.max_surge)
        .field("Max in flight", or_blank(rollout.max_in_flight))
        .field("Min healthy time", rollout.min_healthy_time)
        .field("Roll delay", rollout.roll_delay)
        .field("Progress deadline", rollout.progress_deadline)
        .field("Max failures", rollout.max_failures)
        .field("On failure", rollout.on_failure)
        .field("Stages", stages.join(", "))
        .field("Domain", or_blank(rollout.domain.as_ref()))
}

/// The stage that a roll is at, counted from 1 as people do.
pub fn stage_in_words(roll: &Roll) -> Option<String> {
    let index = roll.status.stage? as usize;
    let stages = &roll.rollout.stages;
    Some(match stages.get(index) {
        Some(stage) => {
            format!("{} of {} (new pods: {}, hold: {})", index + 1, stages.len(), stage.replicas, stage.hold)
        }
        None => "past the last".to_owned(),
    })
}
