//! A pod cluster and its members, whole or not at all.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until};

use crate::cli::output::terminal::{note, warn};
use crate::client::{self, Client, Query, Watch};
use crate::model::{Event, Member, Name, NodeName, PodCluster};

/// One step of a roll is many events, which should make one reload.
const TIME_TO_GATHER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

pub struct Snapshot {
    pub cluster: PodCluster,
    pub members: Vec<Member>,
}

pub struct Source {
    cluster: PodCluster,
    cluster_watch: Watch<PodCluster>,
    members: BTreeMap<NodeName, Member>,
    member_watch: Watch<Member>,
    /// Whether `members` has all of them, which it does from the watch's first `synced` on.
    is_whole: bool,
    /// When the changes that have come since the last snapshot are to be handed on.
    due: Option<Instant>,
    complaint: Complaint,
}

/// Says once that the file is being kept, and once that this is over.
#[derive(Default)]
struct Complaint {
    is_made: bool,
}

impl Snapshot {
    pub async fn read(client: &Client, name: &Name) -> Result<Self> {
        Ok(Self { cluster: client.get(name).await?, members: client.members(name).await?.items })
    }
}

impl Source {
    /// Waits for a server, since the two may be starting together. A refusal is more likely a mistake, and is an error.
    pub async fn open(client: &Client, name: &Name) -> Result<Self> {
        let mut complaint = Complaint::default();
        let pin_and_read = async || {
            let client = client.pinned_to(client.info().await?.cluster_id);
            Ok::<_, client::Error>((client.get::<PodCluster>(name).await?, client))
        };
        let (cluster, client) = loop {
            match pin_and_read().await {
                Err(error) if error.is_transient() => complaint.make(&error),
                outcome => break outcome?,
            }
            sleep(RETRY).await;
        };
        Ok(Self {
            cluster_watch: client.watch(&Query::default()),
            member_watch: client.watch_members(name),
            cluster,
            members: BTreeMap::new(),
            is_whole: false,
            due: None,
            complaint,
        })
    }

    /// The next state that may differ. Cancel-safe.
    pub async fn next(&mut self) -> Snapshot {
        loop {
            tokio::select! {
                () = sleep_until(self.due.unwrap_or_else(Instant::now)), if self.due.is_some() && self.is_whole => {
                    self.due = None;
                    return Snapshot { cluster: self.cluster.clone(), members: self.members.values().cloned().collect() };
                }
                event = self.member_watch.next() => self.take_in(event),
                event = self.cluster_watch.next() => {
                    if let Ok(Event::Put { object, .. }) = event && object.name == self.cluster.name {
                        self.cluster = object;
                        self.schedule_snapshot();
                    }
                }
            }
        }
    }

    fn take_in(&mut self, event: Result<Event<Member>, client::Error>) {
        match event {
            Ok(Event::Put { object, .. }) => {
                self.members.insert(object.node.clone(), object);
            }
            Ok(Event::Delete { object, .. }) => {
                self.members.remove(&object.node);
            }
            Ok(Event::Synced { .. }) => {
                self.complaint.withdraw();
                // Each one after the first is only a heartbeat.
                if self.is_whole {
                    return;
                }
                self.is_whole = true;
            }
            Ok(Event::Expired) => {
                self.members.clear();
                self.is_whole = false;
            }
            Ok(Event::Unrecognized) => return,
            Err(error) => return self.complaint.make(&error),
        }
        self.schedule_snapshot();
    }

    fn schedule_snapshot(&mut self) {
        self.due.get_or_insert_with(|| Instant::now() + TIME_TO_GATHER);
    }
}

impl Complaint {
    fn make(&mut self, error: &client::Error) {
        if !self.is_made {
            warn(format_args!("keeping the file as it is: {error}"));
        }
        self.is_made = true;
    }

    fn withdraw(&mut self) {
        if self.is_made {
            note("Following the members again.");
        }
        self.is_made = false;
    }
}
