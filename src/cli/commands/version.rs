//! `rollfarm version`: which versions of Rollfarm are running, and what is left of an upgrade.

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::cli::kinds::if_found;
use crate::cli::options::Connection;
use crate::cli::output::table::{Sheet, table};
use crate::cli::output::terminal::{ignore_closed_pipe, note};
use crate::cli::output::words::counted;
use crate::cli::output::{Format, Output, Verbatim};
use crate::client::{Client, Query};
use crate::model::{AgentCount, Kind, Node, ServerVersion, SoftwareVersion, Versions};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct VersionArgs {
    #[command(flatten)]
    output: Output,
}

/// What the server said.
struct Answer {
    versions: Versions,
    /// With the fields that this CLI does not know.
    json: Value,
    advice: Vec<String>,
}

#[derive(Serialize)]
struct ForPrograms<'a> {
    cli_version: &'static str,
    #[serde(flatten)]
    cluster: Option<&'a Value>,
}

impl VersionArgs {
    /// Prints the CLI's own version even if it then fails to learn the others.
    pub async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let answer = async { ask(&connection.client()?).await }.await;
        ignore_closed_pipe(self.print(answer.as_ref().ok()))?;
        answer.map(drop)
    }

    fn print(&self, answer: Option<&Answer>) -> anyhow::Result<()> {
        let for_programs =
            ForPrograms { cli_version: OWN_VERSION, cluster: answer.map(|answer| &answer.json) };
        let sheet = Sheet::default().field("CLI", OWN_VERSION);
        let Some(Answer { versions, advice, .. }) = answer else {
            return self.output.print(&for_programs, [OWN_VERSION], || Ok(sheet.to_string()));
        };
        if self.output.format != Format::Table {
            advice.iter().for_each(note);
        }
        let mut paragraphs = vec![with_versions(sheet, versions).to_string()];
        paragraphs.extend(advice.iter().cloned());
        self.output.print(&for_programs, [OWN_VERSION], || Ok(paragraphs.join("\n\n")))
    }
}

async fn ask(client: &Client) -> anyhow::Result<Answer> {
    let Some(reply) = if_found(client.read::<Verbatim<Versions>>("versions").await)? else {
        return ask_first_version(client).await;
    };
    let advice = what_is_left_of_the_upgrade(&reply).into_iter().chain(advice_on_the_cli(&reply)).collect();
    Ok(Answer { versions: reply.value().clone(), json: serde_json::to_value(&reply)?, advice })
}

/// A 0.1.0 server has no route for versions, and knows none but its own.
async fn ask_first_version(client: &Client) -> anyhow::Result<Answer> {
    let cluster_version = client.info().await?.version;
    let farms = client.farms().await?.items;
    let nodes = client.pages::<IgnoredAny>(Node::COLLECTION, &Query::default()).await?.items.len() as u32;
    let advice = format!(
        "The server that answered is {cluster_version}, and cannot say which version the others run.\n\
         To move to {OWN_VERSION}, upgrade the servers one at a time, and then the agents.\n\
         If you have begun, name an upgraded server with --server to see what is left."
    );
    let versions = Versions {
        cluster_version,
        servers: farms
            .into_iter()
            .map(|farm| ServerVersion { name: farm.name, version: farm.version })
            .collect(),
        agents: if nodes == 0 { Vec::new() } else { vec![AgentCount { version: None, nodes }] },
    };
    Ok(Answer { json: serde_json::to_value(&versions)?, versions, advice: vec![advice] })
}

fn with_versions(sheet: Sheet, versions: &Versions) -> Sheet {
    let mut sheet = sheet.field("Cluster", &versions.cluster_version);
    if !versions.servers.is_empty() {
        let rows = versions.servers.iter().map(|server| vec![server.version.clone(), server.name.clone()]);
        sheet = sheet.block("Servers", table(&["VERSION", "NAME"], rows));
    }
    if !versions.agents.is_empty() {
        let rows = versions.agents.iter().map(|count| {
            vec![count.version.as_deref().unwrap_or("not reported").to_owned(), count.nodes.to_string()]
        });
        sheet = sheet.block("Agents", table(&["VERSION", "NODES"], rows));
    }
    sheet
}

/// The next step towards the newest version that any server or agent runs. Servers go before agents.
fn what_is_left_of_the_upgrade(versions: &Versions) -> Option<String> {
    let of_server = |server: &ServerVersion| parsed(Some(&server.version));
    let of_agents = |count: &AgentCount| parsed(count.version.as_deref());
    let newest = versions.servers.iter().map(of_server).chain(versions.agents.iter().map(of_agents)).max()?;
    let unfinished = format!("The upgrade to {newest} is unfinished");

    let older_servers = versions.servers.iter().filter(|server| of_server(server) < newest).count();
    if older_servers > 0 {
        return Some(format!(
            "{unfinished}: it has not reached {}.\n\
             Upgrade or stop the older servers, one at a time.\n\
             Until then, a request that needs {newest} is refused.",
            counted(older_servers, "server")
        ));
    }
    if parsed(Some(&versions.cluster_version)) < newest {
        return Some(format!(
            "{unfinished}, though every server runs it.\n\
             The cluster moves to it by itself. Run this again in a few seconds."
        ));
    }
    let older_agents: u64 = versions
        .agents
        .iter()
        .filter(|count| of_agents(count) < newest)
        .map(|count| u64::from(count.nodes))
        .sum();
    (older_agents > 0).then(|| {
        format!(
            "{unfinished}: it has not reached {}.\n\
             Upgrade the older agents, which `rollfarm get nodes` shows. Their pods keep running.\n\
             Until then, their nodes get no pod that needs {newest}.",
            counted(older_agents, "agent")
        )
    })
}

fn advice_on_the_cli(versions: &Versions) -> Option<String> {
    let cluster = &versions.cluster_version;
    (SoftwareVersion::CURRENT < parsed(Some(cluster)))
        .then(|| format!("This CLI is older than the cluster. Upgrade it to use what {cluster} adds."))
}

/// Whatever gives no version counts as the first.
fn parsed(version: Option<&str>) -> SoftwareVersion {
    version.and_then(|text| text.parse().ok()).unwrap_or(SoftwareVersion::FIRST)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first line of the advice. Each entry of `agents` stands for two nodes.
    fn what_is_left(cluster: &str, servers: &[&str], agents: &[Option<&str>]) -> Option<String> {
        let server = |version: &&str| ServerVersion { name: "s".to_owned(), version: (*version).to_owned() };
        let agent = |version: &Option<&str>| AgentCount { version: version.map(str::to_owned), nodes: 2 };
        let advice = what_is_left_of_the_upgrade(&Versions {
            cluster_version: cluster.to_owned(),
            servers: servers.iter().map(server).collect(),
            agents: agents.iter().map(agent).collect(),
        })?;
        advice.lines().next().map(str::to_owned)
    }

    #[test]
    fn an_upgrade_waits_for_the_servers_then_for_the_cluster_then_for_the_agents() {
        assert_eq!(
            what_is_left("0.1.0", &["0.1.0", "0.2.0"], &[None]).unwrap(),
            "The upgrade to 0.2.0 is unfinished: it has not reached 1 server."
        );
        assert_eq!(
            what_is_left("0.1.0", &["0.2.0", "0.2.0"], &[None]).unwrap(),
            "The upgrade to 0.2.0 is unfinished, though every server runs it."
        );
        assert_eq!(
            what_is_left("0.10.0", &["0.10.0"], &[None, Some("0.9.0"), Some("0.10.0")]).unwrap(),
            "The upgrade to 0.10.0 is unfinished: it has not reached 4 agents."
        );
    }

    #[test]
    fn agents_that_went_first_leave_the_servers_to_upgrade() {
        assert_eq!(
            what_is_left("0.2.0", &["0.2.0", "0.2.0"], &[Some("0.3.0")]).unwrap(),
            "The upgrade to 0.3.0 is unfinished: it has not reached 2 servers."
        );
    }

    #[test]
    fn versions_that_differ_only_by_a_patch_leave_nothing_to_do() {
        assert_eq!(what_is_left("0.2.0", &["0.2.0", "0.2.1"], &[Some("0.2.3")]), None);
    }
}
