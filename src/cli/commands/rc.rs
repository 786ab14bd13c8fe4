//! `rollfarm rc`.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use serde_json::json;

use crate::cli::input::{read_manifest, with_labels};
use crate::cli::kinds::CliKind;
use crate::cli::options::{Change, Write};
use crate::cli::output::Verbatim;
use crate::cli::output::words::counted;
use crate::client::Client;
use crate::model::{LabelKey, Labels, Rc, RcSpec, RescheduleAfter, Resources, Selector};

#[derive(clap::Args)]
pub struct RcArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Keep some copies of a manifest running
    Create(Create),
    /// Change how many pods an RC keeps
    Scale {
        #[command(flatten)]
        target: OneRc,
        /// How many pods to keep
        replicas: u32,
    },
    /// Let a disabled RC act again
    Enable(OneRc),
    /// Stop an RC from adding, removing or repairing pods; those that it has keep running
    Disable(OneRc),
    /// Delete an RC that has no pods
    Delete {
        #[command(flatten)]
        target: OneRc,
        /// Delete it even if it has pods, and stop them
        #[arg(long, env = "ROLLFARM_FORCE", value_parser = BoolishValueParser::new())]
        force: bool,
    },
}

#[derive(clap::Args)]
struct OneRc {
    /// The RC's id, the start of it, or its app
    rc: String,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
struct Create {
    /// The manifest, in YAML or JSON; - is standard input
    #[arg(short, long)]
    file: PathBuf,
    /// The nodes that may run it, as in role=web; '*' is all
    #[arg(long, env = "ROLLFARM_NODE_SELECTOR", value_name = "SELECTOR")]
    node_selector: Selector,
    /// How many pods to keep
    #[arg(long, env = "ROLLFARM_RC_REPLICAS", default_value_t = 0)]
    replicas: u32,
    #[command(flatten)]
    settings: RcSettings,
    /// A label for the RC itself
    #[arg(long, env = "ROLLFARM_RC_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = Labels::pair)]
    label: Vec<(String, String)>,
    /// Create it disabled
    #[arg(long, env = "ROLLFARM_DISABLED", value_parser = BoolishValueParser::new())]
    disabled: bool,
    #[command(flatten)]
    write: Write,
}

// The optional settings of a new RC, whether `rc create` or `roll start` makes it.
#[derive(clap::Args)]
pub struct RcSettings {
    /// A label to keep on its pods
    #[arg(long, env = "ROLLFARM_POD_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = Labels::pair)]
    pod_label: Vec<(String, String)>,
    /// A node label, such as zone, to spread pods over evenly
    #[arg(long, env = "ROLLFARM_SPREAD_BY", value_name = "KEY")]
    spread_by: Option<LabelKey>,
    /// How long a pod stays failed, or its node lost, before it moves; or never
    #[arg(long, env = "ROLLFARM_RESCHEDULE_AFTER", value_name = "DURATION")]
    reschedule_after: Option<RescheduleAfter>,
    /// The room that each pod needs on its node, as in cpu=0.5,memory=512M
    #[arg(long, env = "ROLLFARM_RC_REQUESTS", value_name = "RESOURCES")]
    requests: Option<Resources>,
}

impl RcSettings {
    pub fn applied_to(&self, spec: RcSpec) -> anyhow::Result<RcSpec> {
        Ok(RcSpec {
            pod_labels: with_labels(&spec.pod_labels, &self.pod_label)?,
            spread_by: self.spread_by.clone().or(spec.spread_by),
            reschedule_after: self.reschedule_after.unwrap_or(spec.reschedule_after),
            requests: self.requests.unwrap_or(spec.requests),
            ..spec
        })
    }
}

impl RcArgs {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self.command {
            Command::Create(create) => create.run(client).await,
            Command::Scale { target, replicas } => {
                target.patch(client, json!({"replicas": replicas}), "Scaled").await
            }
            Command::Enable(target) => target.patch(client, json!({"disabled": false}), "Enabled").await,
            Command::Disable(target) => target.patch(client, json!({"disabled": true}), "Disabled").await,
            Command::Delete { target, force } => target.delete(client, force).await,
        }
    }
}

impl Create {
    async fn run(self, client: &Client) -> anyhow::Result<()> {
        let manifest = read_manifest(&self.file)?;
        let mut spec = self.settings.applied_to(RcSpec::new(manifest, self.node_selector))?;
        spec.replicas = self.replicas;
        spec.disabled = self.disabled;
        spec.labels = with_labels(&spec.labels, &self.label)?;
        let rc = self.write.client(client).create::<Verbatim<Rc>>(&spec).await?;
        let pods = counted(rc.spec.replicas, "pod");
        let sentence = format!("Created RC {} for {pods} of {}.", rc.id.short(), rc.app());
        self.write.confirm(&rc, sentence)
    }
}

impl OneRc {
    async fn patch(&self, client: &Client, patch: serde_json::Value, past_tense: &str) -> anyhow::Result<()> {
        self.change.patch::<Rc>(client, &self.rc, patch, past_tense).await
    }

    async fn delete(&self, client: &Client, force: bool) -> anyhow::Result<()> {
        let id = Rc::find_to_delete(client, &self.rc).await?;
        let rc = client.get::<Verbatim<Rc>>(&id).await?;
        self.change.client(client).delete::<Rc>(&rc.id, force).await?;
        self.change.write.confirm(&rc, format!("Deleted RC {}.", rc.id.short()))
    }
}
