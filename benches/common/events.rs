//! As much of Rollfarm's pod events as a simulated agent reads, and the reports that it sends back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(rename = "type")]
    pub action: &'a str,
    #[serde(default)]
    pub revision: u64,
    #[serde(borrow)]
    pub object: Option<Pod<'a>>,
}

#[derive(Deserialize)]
pub struct Pod<'a> {
    pub node: &'a str,
    pub app: &'a str,
    #[serde(borrow)]
    pub intent: Option<Intent<'a>>,
    pub healthy: bool,
}

#[derive(Deserialize)]
pub struct Intent<'a> {
    pub sha: &'a str,
    pub serial: u64,
}

impl<'a> Event<'a> {
    pub fn of_line(line: &'a [u8]) -> Option<Self> {
        line.strip_prefix(b"data:").map(|data| serde_json::from_slice(data).unwrap())
    }

    /// The intent that the event leaves in its pod's slot.
    pub fn intent(&self) -> Option<&Intent<'a>> {
        self.object.as_ref().filter(|_| self.action == "put")?.intent.as_ref()
    }
}

/// A host on which whatever is wanted runs and passes at once.
#[derive(Default)]
pub struct Host {
    /// By app: the sha and serial.
    running: BTreeMap<String, (String, u64)>,
    /// The apps that have started or stopped since the last report.
    changed: BTreeSet<String>,
    revision: u64,
    sequence: u64,
}

impl Host {
    /// Whether the event calls for a report.
    pub fn take_in(&mut self, event: &Event<'_>) -> bool {
        self.revision = self.revision.max(event.revision);
        let Some(pod) = &event.object else { return false };
        let is_news = match event.intent() {
            Some(intent) if self.running.get(pod.app).is_some_and(|(_, serial)| *serial == intent.serial) => {
                false
            }
            Some(intent) => {
                self.running.insert(pod.app.to_owned(), (intent.sha.to_owned(), intent.serial));
                true
            }
            None => self.running.remove(pod.app).is_some() || event.action == "put",
        };
        self.changed.extend(is_news.then(|| pod.app.to_owned()));
        is_news
    }

    pub fn report(&mut self) -> String {
        self.changed.clear();
        self.sequence += 1;
        self.text(self.running.keys(), "")
    }

    /// Only what has changed since the last report.
    pub fn report_changes(&mut self) -> String {
        let changed = std::mem::take(&mut self.changed);
        let (running, gone): (Vec<_>, Vec<_>) =
            changed.iter().partition(|app| self.running.contains_key(*app));
        self.sequence += 1;
        self.text(
            running.into_iter(),
            &if gone.is_empty() { String::new() } else { format!(r#""gone":{gone:?},"#) },
        )
    }

    fn text<'a>(&self, apps: impl Iterator<Item = &'a String>, more_fields: &str) -> String {
        let mut text = String::from(r#"{"pods":["#);
        for (index, app) in apps.enumerate() {
            let (sha, serial) = &self.running[app];
            let (comma, rest) =
                (if index == 0 { "" } else { "," }, r#""state":"running","health":"passing""#);
            write!(text, r#"{comma}{{"app":"{app}","sha":"{sha}","serial":{serial},{rest},"port":8080}}"#)
                .unwrap();
        }
        text + &format!(r#"],{more_fields}"revision":{},"sequence":{}}}"#, self.revision, self.sequence)
    }
}
