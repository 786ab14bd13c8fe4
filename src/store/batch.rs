//! Transactions as the arguments of one call to `rollfarm_commit`.

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use sqlx::{PgConnection, Row};

use super::{Database, rows, versions};
use crate::model::{
    AuditEvent, Facets, Guard, Kind, NodeName, Pod, Record, Revision, SoftwareVersion, Txn, Write,
};

/// Something that a transaction relies on or writes: a row, or a stand-in such as "the pods of an app".
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ConflictKey {
    kind: &'static str,
    key: String,
}

const PODS_OF_APP: &str = "pods of";
const ANY_OF_KIND: &str = "any of";
const HEARTBEAT: &str = "heartbeat";
const RECEIPT: &str = "receipt";

/// A transaction with its rows already serialised. The caller does that, so the committer need not.
pub(super) struct Encoded {
    pub txn: Txn,
    pub writes: Vec<EncodedWrite>,
    /// The cluster's version that it was checked against. Postgres refuses it if that has gone back since.
    cluster_version: SoftwareVersion,
    /// Rows that are relied on and not written.
    unchanged: Vec<(ConflictKey, i64)>,
    /// Stand-ins that it relies on, and that it writes.
    also_reads: Vec<ConflictKey>,
    also_writes: Vec<ConflictKey>,
}

pub(super) struct EncodedWrite {
    row: ConflictKey,
    facets: Facets,
    pub was: Option<Facets>,
    healthy_for: Option<String>,
    body: String,
    memo: Option<String>,
}

impl Encoded {
    pub fn new(txn: Txn, cluster_version: SoftwareVersion) -> Self {
        let writes: Vec<_> = txn.writes.iter().map(EncodedWrite::new).collect();
        let mut unchanged = Vec::new();
        let mut also_reads = Vec::new();
        for guard in &txn.guards {
            match guard {
                Guard::Unchanged(record) => unchanged.push((ConflictKey::of(record), revision_of(record))),
                Guard::Healthy { app, .. } => also_reads.push(ConflictKey::new(PODS_OF_APP, app.to_string())),
                Guard::Silent { node, .. } => also_reads.push(ConflictKey::new(HEARTBEAT, node.to_string())),
                Guard::NoneAfter { kind, .. } => {
                    also_reads.push(ConflictKey::new(ANY_OF_KIND, (*kind).to_owned()))
                }
                // Postgres adds up what a batch takes of a node, so steps that share one need not wait for each other.
                Guard::Lease(_) | Guard::Room { .. } => {}
            }
        }
        let pods = writes.iter().filter(|write| write.row.kind == Pod::NAME);
        let apps: HashSet<_> = pods.filter_map(|write| write.facets.app.as_ref()).collect();
        let mut also_writes: Vec<_> =
            apps.into_iter().map(|app| ConflictKey::new(PODS_OF_APP, app.to_string())).collect();
        let kinds: HashSet<_> = writes.iter().map(|write| write.row.kind).collect();
        also_writes.extend(kinds.into_iter().map(|kind| ConflictKey::new(ANY_OF_KIND, kind.to_owned())));
        let heartbeat = txn.heartbeat.iter().map(|beat| ConflictKey::new(HEARTBEAT, beat.node.to_string()));
        for key in
            heartbeat.chain(txn.receipt.iter().map(|receipt| ConflictKey::new(RECEIPT, receipt.key.clone())))
        {
            also_reads.push(key.clone());
            also_writes.push(key);
        }
        Self { txn, writes, cluster_version, unchanged, also_reads, also_writes }
    }

    pub fn bytes(&self) -> usize {
        self.writes.iter().map(|write| write.body.len()).sum()
    }

    pub fn relied_on(&self) -> impl Iterator<Item = &ConflictKey> {
        let rows = self.writes.iter().filter(|write| write.is_guarded()).map(|write| &write.row);
        rows.chain(self.unchanged.iter().map(|(row, _)| row)).chain(&self.also_reads)
    }

    pub fn written(&self) -> impl Iterator<Item = &ConflictKey> {
        self.writes.iter().map(|write| &write.row).chain(&self.also_writes)
    }
}

impl ConflictKey {
    fn new(kind: &'static str, key: String) -> Self {
        Self { kind, key }
    }

    fn of(record: &Record) -> Self {
        Self::new(record.row().kind(), record.row().key_text())
    }
}

fn revision_of(record: &Record) -> i64 {
    rows::signed(record.row().row_meta().revision)
}

impl EncodedWrite {
    /// An event is only ever added, so nothing can have changed under it.
    fn is_guarded(&self) -> bool {
        self.row.kind != AuditEvent::KIND
    }

    fn new(write: &Write) -> Self {
        let row = write.after.row();
        let facets = write.after.row().row_facets();
        let is_healthy = matches!(&write.after, Record::Pod(pod) if pod.healthy);
        Self {
            row: ConflictKey::of(&write.after),
            was: write.before.as_ref().map(|before| before.row().row_facets()).filter(|was| *was != facets),
            healthy_for: facets.owner.as_ref().filter(|_| is_healthy).map(|owner| owner.id.to_string()),
            facets,
            body: row.json(),
            memo: row.memo_json(),
        }
    }
}

/// What Postgres made of a batch. Transactions are numbered from 0.
pub(super) struct Verdicts {
    pub head: Revision,
    pub refused: HashSet<i32>,
    pub fenced: HashSet<i32>,
    pub late: HashSet<i32>,
}

impl Verdicts {
    pub fn has_accepted(&self, txn: i32) -> bool {
        [&self.refused, &self.fenced, &self.late].iter().all(|failed| !failed.contains(&txn))
    }
}

/// One write of a batch.
struct BatchWrite<'a> {
    txn: i32,
    write: &'a Write,
    encoded: &'a EncodedWrite,
    ends_txn: bool,
}

/// A row that must still be at this revision, or with `None` must not exist.
struct RowGuard<'a> {
    txn: i32,
    row: &'a ConflictKey,
    revision: Option<i64>,
}

/// The steps at a batch's end that look ahead: see [`Lookahead`](super::Lookahead).
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    pub first_txn: usize,
    pub assumed_head: Revision,
}

pub(super) async fn send(
    connection: &mut PgConnection,
    database: &Database,
    batch: &[&Encoded],
    ahead: Option<Ahead>,
) -> sqlx::Result<Verdicts> {
    let numbered = || (0..).zip(batch.iter().copied());
    // Their guards on rows would be checked against the state before the batch. The assumed head stands in for them.
    let looks_ahead = |txn: i32| ahead.is_some_and(|ahead| txn as usize >= ahead.first_txn);
    let mut writes = Vec::new();
    let mut guarded = Vec::new();
    for (txn, one) in numbered() {
        for (index, (write, encoded)) in one.txn.writes.iter().zip(&one.writes).enumerate() {
            writes.push(BatchWrite { txn, write, encoded, ends_txn: index + 1 == one.writes.len() });
            if encoded.is_guarded() && !looks_ahead(txn) {
                let revision = write.before.as_ref().map(revision_of);
                guarded.push(RowGuard { txn, row: &encoded.row, revision });
            }
        }
        guarded.extend(one.unchanged.iter().filter(|_| !looks_ahead(txn)).map(|(row, revision)| RowGuard {
            txn,
            row,
            revision: Some(*revision),
        }));
    }

    let [mut leases, mut floors, mut ranges, mut silences, mut beats, mut receipts, mut uses] =
        [const { Vec::<Value>::new() }; 7];
    for (txn, encoded) in numbered() {
        for guard in &encoded.txn.guards {
            match guard {
                Guard::Unchanged(_) | Guard::Room { .. } => {}
                Guard::Healthy { .. } | Guard::NoneAfter { .. } if looks_ahead(txn) => {}
                Guard::Lease(lease) => {
                    leases.push(json!({"txn": txn, "lock_set": lease.lock_set, "shard": lease.shard, "epoch": lease.epoch}));
                }
                Guard::Healthy { app, owners, at_least } => {
                    floors.push(json!({"txn": txn, "app": app, "owners": owners, "at_least": at_least}));
                }
                Guard::NoneAfter { kind, key_prefix, revision } => {
                    ranges
                        .push(json!({"txn": txn, "kind": kind, "prefix": key_prefix, "revision": revision}));
                }
                Guard::Silent { node, since } => {
                    silences.push(json!({"txn": txn, "node": node, "since": since}))
                }
            }
        }
        uses.extend(changes_of_use(txn, &encoded.txn));
        beats.extend(encoded.txn.heartbeat.iter().map(|beat| {
            json!({"txn": txn, "node": beat.node, "sequence": beat.sequence, "late_from": beat.late_from,
                   "window_micros": beat.window.micros()})
        }));
        receipts.extend(encoded.txn.receipt.iter().map(|receipt| {
            let reply = receipt.reply.row();
            json!({"txn": txn, "key": receipt.key, "fingerprint": receipt.fingerprint, "kind": reply.kind(),
                   "body": database.storable(&reply.json())})
        }));
    }
    let if_any = |items: Vec<Value>| (!items.is_empty()).then_some(Value::Array(items));

    let row = sqlx::query(
        "SELECT * FROM rollfarm_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,
                                       $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28)",
    )
    .bind(database.sender())
    .bind(column(&guarded, |guard| guard.txn))
    .bind(column(&guarded, |guard| guard.row.kind))
    .bind(column(&guarded, |guard| guard.row.key.as_str()))
    .bind(column(&guarded, |guard| guard.revision))
    .bind(column(&writes, |one| one.txn))
    .bind(column(&writes, |one| one.encoded.row.kind))
    .bind(column(&writes, |one| one.encoded.row.key.as_str()))
    .bind(column(&writes, |one| rows::signed(Revision(one.write.after.row().row_meta().version.0))))
    .bind(column(&writes, |one| one.encoded.facets.node.as_ref().map(|node| node.as_str())))
    .bind(column(&writes, |one| one.encoded.facets.app.as_ref().map(|app| app.as_str())))
    .bind(column(&writes, |one| one.encoded.healthy_for.as_deref()))
    .bind(column(&writes, |one| database.storable(&one.encoded.body)))
    .bind(column(&writes, |one| one.encoded.memo.as_deref().map(|memo| database.storable(memo))))
    .bind(column(&writes, |one| one.encoded.was.as_ref().map(|was| database.storable(&json!(was).to_string()).into_owned())))
    .bind(column(&writes, |one| one.write.delete))
    .bind(column(&writes, |one| one.ends_txn))
    .bind(if_any(leases))
    .bind(if_any(floors))
    .bind(if_any(ranges))
    .bind(if_any(silences))
    .bind(if_any(beats))
    .bind(if_any(receipts))
    .bind(batch.iter().map(|one| one.cluster_version).max().map(versions::as_array))
    .bind(if_any(uses))
    .bind(ahead.map(|ahead| Vec::from_iter(ahead.first_txn as i32..batch.len() as i32)))
    .bind(ahead.map(|ahead| rows::signed(ahead.assumed_head)))
    .bind(if ahead.is_some() { rewritten(&writes) } else { Vec::new() })
    // The row is sent before the commit. Only reading to the end shows that the commit happened.
    .fetch_all(connection)
    .await?
    .pop()
    .ok_or(sqlx::Error::RowNotFound)?;

    let numbers = |column: &str| row.try_get::<Vec<i32>, _>(column).map(HashSet::from_iter);
    Ok(Verdicts {
        head: rows::revision(&row, "head")?,
        refused: numbers("refused")?,
        fenced: numbers("fenced")?,
        late: numbers("late")?,
    })
}

/// The positions, from 1, of the writes whose rows a later one writes too.
fn rewritten(writes: &[BatchWrite<'_>]) -> Vec<i64> {
    let mut later = HashSet::default();
    let rows = writes.iter().enumerate().rev().filter(|(_, one)| one.encoded.is_guarded());
    rows.filter(|(_, one)| !later.insert(&one.encoded.row)).map(|(index, _)| index as i64 + 1).collect()
}

/// One item for each node whose use the transaction changes, with the capacity that it must stay within.
fn changes_of_use(number: i32, txn: &Txn) -> Vec<Value> {
    let capacities = txn.guards.iter().filter_map(|guard| match guard {
        Guard::Room { node, capacity } => Some((node, capacity.amounts())),
        _ => None,
    });
    let capacities: HashMap<_, _> = capacities.collect();
    let item = |(node, [cpu, memory]): (&NodeName, [i64; 2])| {
        let [most_cpu, most_memory] = capacities.get(node).copied().unwrap_or_default();
        json!([number, node, cpu, memory, most_cpu, most_memory])
    };
    txn.changes_of_room().into_iter().map(item).collect()
}

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}
