//! Pods.

use super::shared::PodReleases;
use super::{CliKind, FileRules};
use crate::cli::output::table::{Sheet, or_blank, table};
use crate::cli::output::time::{now, time_and_age};
use crate::cli::output::words::{message_and_code, release_or_blank};
use crate::client::Client;
use crate::model::{Kind, Name, Pod, Reality, ReasonCode, RecentRestarts, ReleaseTag};

impl CliKind for Pod {
    const SPELLINGS: &[&str] = &["pod", "pods"];
    const PLACE_IN_HELP: u8 = 5;
    const TITLE: &str = "pod";
    const COLUMNS: &[&str] =
        &["NAME", "OWNER", "SHA", "STATE", "HEALTH", "PORT", "RESTARTS", "RELEASE", "REASON"];
    const IN_FILES: Option<FileRules> = None;
    const WHY_NOT_DELETED: Option<&str> =
        Some("a pod cannot be deleted: scale or restart its owner, or drain its node");

    fn row(&self) -> Vec<String> {
        row(self, None)
    }

    async fn table(pods: &[&Self], client: &Client) -> String {
        let releases = PodReleases::read(client, pods).await;
        let rows_of = |pod: &&Self| {
            let serving = (!pod.is_only_beside()).then(|| row(pod, releases.wanted(pod)));
            serving
                .into_iter()
                .chain(pod.other_version().map(|other| row_beside(&other, releases.wanted(&other))))
        };
        table(Self::COLUMNS, pods.iter().flat_map(rows_of))
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let releases = PodReleases::read(client, &[self]).await;
        let of = |release: Option<&ReleaseTag>| or_blank(release.map(|release| format!(", of {release}")));
        let (wanted, running) = (of(releases.wanted(self)), of(releases.running(self)));
        let intent =
            self.intent.as_ref().map(|intent| format!("{}, serial {}{wanted}", intent.sha, intent.serial));
        let reported = |part: fn(&Reality) -> String| or_blank(self.reality.as_ref().map(part));
        // Alone, "running" and "passing" would read as the present state of what is wanted.
        let caveat = match &self.status.reason {
            Some(reason) if reason.code == ReasonCode::NodeLost => ", before its node was lost",
            _ if self.intent.is_some() && self.current_reality().is_none() => ", of the pod before this one",
            _ => "",
        };
        let last_known = |part: fn(&Reality) -> String| {
            or_blank(self.reality.as_ref().map(|reality| part(reality) + caveat))
        };
        Ok(Sheet::default()
            .field("Pod", self.key())
            .field("Owner", or_blank(self.owner.as_ref().and_then(|owner| owner.name.as_ref())))
            .field("RC", or_blank(self.owner.as_ref().map(|owner| owner.id)))
            .field(
                "Healthy",
                self.healthy_since.map_or("no".to_owned(), |at| format!("since {}", time_and_age(at))),
            )
            .field("Reason", message_and_code(self.status.reason.as_ref()))
            .field("Intent", intent.as_deref().unwrap_or("none: it is to stop"))
            .field(
                "Reality",
                reported(|reality| format!("{}, serial {}", reality.sha, reality.serial)) + &running,
            )
            .field("State", last_known(|reality| reality.state.to_string()))
            .field("Health", last_known(|reality| reality.health.to_string()))
            .field("Message", reported(|reality| or_blank(reality.message.as_ref())))
            .field("Port", reported(|reality| or_blank(reality.port)))
            .field("Restarts", reported(|reality| reality.restarts.to_string()))
            .field("Last restart", or_blank(self.status.recent_restarts.as_deref().map(last_restart)))
            .field(
                "Beside it",
                or_blank(self.other_version().map(|other| beside_in_words(&other, releases.wanted(&other)))),
            )
            .field(
                "Draining",
                or_blank(
                    self.draining
                        .as_ref()
                        .map(|draining| format!("until {} at the latest", draining.until.brief())),
                ),
            )
            .field("Requests", self.requests.in_words())
            .field("Moving to", or_blank(self.status.moving_to.as_ref()))
            .field("Labels", &self.labels)
            .block("Last output", reported(|reality| or_blank(reality.log_tail.as_ref())))
            .block(
                "Last output beside it",
                or_blank(self.other_version().and_then(|other| other.reality?.log_tail)),
            ))
    }
}

fn row(pod: &Pod, release: Option<&ReleaseTag>) -> Vec<String> {
    // The row shows the wanted sha, so it leaves out the state of an earlier one that still runs.
    let reality = if pod.intent.is_some() { pod.current_reality() } else { pod.reality.as_ref() };
    let sha = pod.intent.as_ref().map(|intent| &intent.sha).or(reality.map(|reality| &reality.sha));
    let is_lost = pod.status.reason.as_ref().is_some_and(|reason| reason.code == ReasonCode::NodeLost);
    let (state, health) = match (reality, &pod.intent) {
        _ if is_lost => ("lost".to_owned(), String::new()),
        (_, None) => ("stopping".to_owned(), String::new()),
        (None, Some(_)) => ("pending".to_owned(), String::new()),
        (Some(reality), Some(_)) => (reality.state.to_string(), reality.health.to_string()),
    };
    let owner = pod.owner.as_ref().map(|owner| owner.name.as_ref().map_or(owner.id.short(), Name::to_string));
    vec![
        pod.key().to_string(),
        or_blank(owner),
        or_blank(sha.map(|sha| sha.short())),
        state,
        health,
        or_blank(reality.and_then(|reality| reality.port)),
        or_blank(reality.map(|reality| reality.restarts)),
        release_or_blank(release),
        // A healthy pod can have something to say too, such as that its limits are not enforced.
        match &pod.status.reason {
            Some(reason) => reason.message.clone(),
            None => or_blank(pod.restarting_clause(now()).or_else(|| reality?.message.clone())),
        },
    ]
}

/// The row of a pod's second version, which follows that of the first.
fn row_beside(other: &Pod, release: Option<&ReleaseTag>) -> Vec<String> {
    let mut cells = row(other, release);
    cells[0] += " (beside)";
    cells
}

fn beside_in_words(other: &Pod, release: Option<&ReleaseTag>) -> String {
    let port = or_blank(
        other.reality.as_ref().and_then(|reality| reality.port).map(|port| format!(" on port {port}")),
    );
    let state = other.status.reason.as_ref().map_or("it is healthy", |reason| &reason.message);
    format!("{}{port}: {state}", release.map_or("another version".to_owned(), ToString::to_string))
}

fn last_restart(restarts: &RecentRestarts) -> String {
    let cause = or_blank(restarts.cause.as_ref().map(|cause| format!(": {cause}")));
    format!("{}, number {} in a row{cause}", time_and_age(restarts.last_at), restarts.count)
}
