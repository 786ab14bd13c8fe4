//! Passing messages between two requests that may be on different servers, without storing them.
//!
//! A request that waits opens a *mailbox*. A message for a mailbox on the same server is handed over at once. Any
//! other goes to all servers by NOTIFY, which keeps Postgres the only coordinator. Delivery is not certain: whoever
//! needs every message numbers them, and a server that may have missed some closes its mailboxes.

mod seal;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::Instant;
use uuid::Uuid;

use self::seal::{Key, Pieces, Seen};
use crate::metrics::METRICS;
use crate::model::{AgentCall, ExecFrame, ExecId, LogRequestId, Logs, NodeName, Time, Usage};
use crate::store::{Database, RelaySession, StoreError};

/// From one server. NOTIFY takes a lock that every commit needs.
const BYTES_PER_SECOND: u32 = 4 << 20;
/// What a message counts as at least, which allows a thousand a second.
const LEAST_BYTES: usize = 4096;
const LONGEST_WAIT_TO_SEND: Duration = Duration::from_secs(5);
/// A restore changes the key.
const KEY_TRUSTED_FOR: Duration = Duration::from_secs(5);
/// Over two seconds of a flood of small frames.
const MAILBOX_CAPACITY: usize = 256;

#[derive(Clone)]
pub(crate) struct Relay(Arc<Inner>);

struct Inner {
    database: Database,
    /// Marks this server's own messages.
    id: Uuid,
    mailboxes: Mutex<HashMap<Address, Vec<mpsc::Sender<Arc<Message>>>>>,
    outlet: tokio::sync::Mutex<Outlet>,
    key: Mutex<Option<(Key, Instant)>>,
    seen: Mutex<Seen>,
}

struct Outlet {
    session: RelaySession,
    /// When the rate allows the next message.
    free_at: Instant,
}

/// Each names the node whose token may use it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Address {
    /// Its watch. After a reconnect it may seem to have several.
    Agent(NodeName),
    Answer(NodeName, LogRequestId),
    /// What goes to a command, and what comes from it.
    Input(NodeName, ExecId),
    Output(NodeName, ExecId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    Call(AgentCall),
    Logs(Logs),
    Usage(Usage),
    Frame(ExecFrame),
    /// The other end of a command's streams is still there, or has gone.
    Alive,
    Closed,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    from: Uuid,
    sent_at: Time,
    to: Address,
    message: Arc<Message>,
}

/// It gets messages until it is dropped.
pub(crate) struct Mailbox {
    relay: Relay,
    address: Address,
    messages: mpsc::Receiver<Arc<Message>>,
}

/// Takes in what one LISTEN connection hears.
pub(crate) struct Receiver<'a> {
    relay: &'a Relay,
    pieces: Pieces,
}

impl Relay {
    pub fn new(database: Database) -> Self {
        let outlet = Outlet { session: RelaySession::new(database.clone()), free_at: Instant::now() };
        Self(Arc::new(Inner {
            database,
            id: Uuid::new_v4(),
            mailboxes: Mutex::default(),
            outlet: outlet.into(),
            key: Mutex::default(),
            seen: Mutex::default(),
        }))
    }

    pub fn open(&self, address: Address) -> Mailbox {
        let (sender, messages) = mpsc::channel(MAILBOX_CAPACITY);
        self.0.mailboxes.lock().entry(address.clone()).or_default().push(sender);
        Mailbox { relay: self.clone(), address, messages }
    }

    pub async fn send(&self, to: Address, message: Message) -> Result<(), StoreError> {
        let message = Arc::new(message);
        let is_here = self.deliver(&to, &message);
        // An agent's watch here may be one that it has given up for another server.
        if is_here && !matches!(to, Address::Agent(_)) {
            return Ok(());
        }
        let sent_at = self.0.database.clock().now().at;
        let sent = self.broadcast(&Envelope { from: self.0.id, sent_at, to, message }).await;
        if is_here { Ok(()) } else { sent }
    }

    pub fn receiver(&self) -> Receiver<'_> {
        Receiver { relay: self, pieces: Pieces::default() }
    }

    /// Ends the streams of commands, since the last of their frames may be among those that were lost.
    pub fn interrupt(&self) {
        self.0
            .mailboxes
            .lock()
            .retain(|address, _| matches!(address, Address::Agent(_) | Address::Answer(..)));
    }

    /// Returns whether the address has a mailbox here.
    fn deliver(&self, to: &Address, message: &Arc<Message>) -> bool {
        let mut mailboxes = self.0.mailboxes.lock();
        let Some(senders) = mailboxes.get_mut(to) else { return false };
        // A call that is dropped is sent again. A stream that is full must end, and not go on with a hole.
        senders.retain(|sender| sender.try_send(message.clone()).is_ok() || matches!(to, Address::Agent(_)));
        true
    }

    async fn broadcast(&self, envelope: &Envelope) -> Result<(), StoreError> {
        let json = serde_json::to_vec(envelope).map_err(|error| StoreError::Refused(error.to_string()))?;
        let payloads = self.key().await?.seal(&json);
        let mut outlet = self.outlet().await?;
        if outlet.free_at > Instant::now() {
            tokio::time::sleep_until(outlet.free_at).await;
        }
        let bytes = payloads.iter().map(String::len).sum::<usize>();
        METRICS.relayed_bytes.inc_by(bytes as u64);
        outlet.free_at =
            Instant::now() + Duration::from_secs(1) * bytes.max(LEAST_BYTES) as u32 / BYTES_PER_SECOND;
        outlet.session.notify(&payloads).await
    }

    async fn outlet(&self) -> Result<tokio::sync::MutexGuard<'_, Outlet>, StoreError> {
        let busy =
            |_| StoreError::Failed("too many shells and logs are passing between the servers".to_owned());
        tokio::time::timeout(LONGEST_WAIT_TO_SEND, self.0.outlet.lock()).await.map_err(busy)
    }

    async fn key(&self) -> Result<Key, StoreError> {
        let known = self.0.key.lock().clone();
        if let Some((key, _)) = known.filter(|(_, read_at)| read_at.elapsed() < KEY_TRUSTED_FOR) {
            return Ok(key);
        }
        let key = Key::new(&self.outlet().await?.session.key(&seal::random::<32>()).await?);
        *self.0.key.lock() = Some((key.clone(), Instant::now()));
        Ok(key)
    }
}

impl Receiver<'_> {
    /// Whatever no server has sealed is passed over, and so is what was sealed once and sent again.
    pub async fn take_in(&mut self, payload: &str) {
        let Some(sealed) = self.pieces.add(payload) else { return };
        let inner = &self.relay.0;
        let Ok(key) = self.relay.key().await else { return self.relay.interrupt() };
        let Some((nonce, json)) = key.open(&sealed) else { return };
        let Ok(envelope) = serde_json::from_slice::<Envelope>(&json) else { return };
        let now = inner.database.clock().now().at;
        if envelope.from != inner.id && inner.seen.lock().is_news(nonce, envelope.sent_at, now) {
            self.relay.deliver(&envelope.to, &envelope.message);
        }
    }
}

impl Mailbox {
    /// `None` if some messages may have been lost. Cancel-safe.
    pub async fn next(&mut self) -> Option<Message> {
        self.messages.recv().await.map(Arc::unwrap_or_clone)
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.messages.close();
        let mut mailboxes = self.relay.0.mailboxes.lock();
        if let Some(senders) = mailboxes.get_mut(&self.address) {
            senders.retain(|sender| !sender.is_closed());
            if senders.is_empty() {
                mailboxes.remove(&self.address);
            }
        }
    }
}
