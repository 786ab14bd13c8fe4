//! A strict reader of a watch's server-sent events.

use serde_json::Value;

use super::in_time;

pub struct Watch {
    response: reqwest::Response,
    unread: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// The `id:` line of this very event. A browser would carry the last one over; this does not.
    pub id: Option<u64>,
    pub data: Value,
}

impl Event {
    /// `None` for a block with no data, such as a comment.
    pub fn parse(block: &str) -> Option<Self> {
        let values = |field| block.lines().filter_map(|line| line.strip_prefix(field)).collect::<Vec<&str>>();
        let data = values("data:");
        assert!(data.len() <= 1, "an event has one data line: {block}");
        let id = values("id:").first().map(|id| id.trim().parse().expect("an id is a revision"));
        Some(Self { id, data: serde_json::from_str(data.first()?).unwrap() })
    }

    pub fn is(&self, event_type: &str) -> bool {
        self.data["type"] == event_type
    }

    pub fn object(&self) -> &Value {
        &self.data["object"]
    }

    pub fn revision(&self) -> u64 {
        self.data["revision"].as_u64().unwrap_or_else(|| panic!("no revision in {self:?}"))
    }
}

impl Watch {
    pub(super) fn new(response: reqwest::Response) -> Self {
        let content_type = response.headers()["content-type"].to_str().unwrap();
        assert!(content_type.starts_with("text/event-stream"), "a watch came as {content_type}");
        Self { response, unread: Vec::new() }
    }

    /// `None` once the stream has ended cleanly. One that is cut off fails the test.
    pub async fn next_or_end(&mut self) -> Option<Event> {
        loop {
            while let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let block: Vec<u8> = self.unread.drain(..end + 2).collect();
                if let Some(event) = Event::parse(std::str::from_utf8(&block).unwrap()) {
                    return Some(event);
                }
            }
            let chunk = in_time("a watch sends more", self.response.chunk()).await;
            self.unread.extend(chunk.expect("a watch was cut off")?);
        }
    }

    pub async fn next(&mut self) -> Event {
        self.next_or_end().await.expect("a watch ended")
    }

    /// The next event that is not `synced`.
    pub async fn next_change(&mut self) -> Event {
        in_time("a watch sends a change", async {
            loop {
                let event = self.next().await;
                if !event.is("synced") {
                    return event;
                }
            }
        })
        .await
    }

    /// The events before the next `synced`, and its revision.
    pub async fn until_synced(&mut self) -> (Vec<Event>, u64) {
        let mut events = Vec::new();
        loop {
            match self.next().await {
                event if event.is("synced") => return (events, event.revision()),
                event => events.push(event),
            }
        }
    }

    /// The changes up to and including `revision`. It may read, and lose, one event beyond that.
    pub async fn changes_through(&mut self, revision: u64) -> Vec<Event> {
        in_time(&format!("a watch reaches revision {revision}"), async {
            let mut changes = Vec::new();
            loop {
                let event = self.next().await;
                let has_arrived = event.id >= Some(revision);
                if !event.is("synced") && event.revision() <= revision {
                    changes.push(event);
                }
                if has_arrived {
                    return changes;
                }
            }
        })
        .await
    }
}
