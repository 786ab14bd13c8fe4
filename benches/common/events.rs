//! As much of Rollfarm's pod events as a simulated agent reads, and the reports that it sends back.

use std::collections::BTreeMap;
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
    revision: u64,
    sequence: u64,
}

impl Host {
    /// Whether the event calls for a report.
    pub fn take_in(&mut self, event: &Event<'_>) -> bool {
        self.revision = self.revision.max(event.revision);
        let Some(pod) = &event.object else { return false };
        match event.intent() {
            Some(intent) if self.running.get(pod.app).is_some_and(|(_, serial)| *serial == intent.serial) => {
                false
            }
            Some(intent) => {
                self.running.insert(pod.app.to_owned(), (intent.sha.to_owned(), intent.serial));
                true
            }
            None => self.running.remove(pod.app).is_some() || event.action == "put",
        }
    }

    pub fn report(&mut self) -> String {
        self.sequence += 1;
        let mut text = String::from(r#"{"pods":["#);
        for (index, (app, (sha, serial))) in self.running.iter().enumerate() {
            let (comma, rest) =
                (if index == 0 { "" } else { "," }, r#""state":"running","health":"passing""#);
            write!(text, r#"{comma}{{"app":"{app}","sha":"{sha}","serial":{serial},{rest},"port":8080}}"#)
                .unwrap();
        }
        text + &format!(r#"],"revision":{},"sequence":{}}}"#, self.revision, self.sequence)
    }
}
