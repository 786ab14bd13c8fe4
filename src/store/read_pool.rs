//! Queries that need no session of their own, and so may go through a pooler.
//!
//! No read can starve another. Each sort has connections of its own, one token never has all of those,
//! and Postgres cancels a query before the server would give up on it.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{Connection, PgConnection, PgPool, Postgres};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::{Job, LastFault, QUICK, TRUSTED_IDLE, within};
use super::route::is_standby;
use super::{Database, StoreError};
use crate::model::TokenId;

/// For a token's turn, again for a connection, and again for the query.
const TIME_LIMIT: Duration = Duration::from_secs(6);
/// Hosted databases allow few connections, so those that a burst opened are given back.
const IDLE_LIMIT: Duration = Duration::from_secs(30);

/// A pooler keeps no settings between transactions, so each read brings its own.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
    SET LOCAL jit = off;
    SET LOCAL lock_timeout = '2s';
    SET LOCAL statement_timeout = '5s';
    SET LOCAL idle_in_transaction_session_timeout = '10s'";

/// What a query reads. Where its cost is the caller's choice, it has the caller's token; the server itself
/// and its own admin have none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    /// A few rows, which ordinary reads and writes wait for.
    Lookup,
    /// A list of the servers, which is a lookup that any caller can ask for as often as it likes.
    Servers(Option<TokenId>),
    Events(Option<TokenId>),
    /// The events that webhooks are told of, which must not queue behind the admin's searches.
    Alerts,
    History(Option<TokenId>),
}

pub(super) struct ReadPools {
    lookups: PgPool,
    events: PgPool,
    history: PgPool,
    /// An entry lives for as long as a read has or awaits one of its turns.
    turns: Mutex<HashMap<Reading, Weak<Semaphore>>>,
}

impl ReadPools {
    pub fn new(options: &PgConnectOptions, last_fault: &LastFault) -> Self {
        let pool = |connections| new_pool(options.clone(), last_fault.clone(), connections);
        Self { lookups: pool(2), events: pool(2), history: pool(3), turns: Mutex::default() }
    }

    fn pool(&self, reading: Reading) -> &PgPool {
        match reading {
            Reading::Lookup | Reading::Servers(_) => &self.lookups,
            Reading::Events(_) | Reading::Alerts => &self.events,
            Reading::History(_) => &self.history,
        }
    }

    async fn take_turn(&self, reading: Reading) -> Result<OwnedSemaphorePermit, StoreError> {
        let turn = tokio::time::timeout(TIME_LIMIT, self.turns(reading).acquire_owned()).await;
        let busy = || StoreError::Failed("too many reads like this one are waiting for it".to_owned());
        turn.ok().and_then(Result::ok).ok_or_else(busy)
    }

    /// One token's reads queue here, so that they leave a connection to the others and do not fill the pool's queue.
    fn turns(&self, reading: Reading) -> Arc<Semaphore> {
        let mut all = self.turns.lock();
        if let Some(turns) = all.get(&reading).and_then(Weak::upgrade) {
            return turns;
        }
        let connections = self.pool(reading).options().get_max_connections() as usize;
        let turns = Arc::new(Semaphore::new(connections - usize::from(reading != Reading::Lookup)));
        all.retain(|_, turns| turns.strong_count() > 0);
        all.insert(reading, Arc::downgrade(&turns));
        turns
    }
}

fn new_pool(options: PgConnectOptions, last_fault: LastFault, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(TIME_LIMIT)
        .idle_timeout(IDLE_LIMIT)
        // The pool's own pings have no time limit, so one on a silent link would keep its place for minutes.
        .test_before_acquire(false)
        .before_acquire(move |connection, facts| {
            let is_suspect = last_fault.is_within(facts.age);
            Box::pin(
                async move { Ok(!is_suspect && (facts.idle_for <= TRUSTED_IDLE || ping(connection).await?)) },
            )
        })
        .after_release(|connection, _| Box::pin(ping(connection)))
        .connect_lazy_with(options)
}

async fn ping(connection: &mut PgConnection) -> sqlx::Result<bool> {
    tokio::time::timeout(QUICK, connection.ping()).await.map_err(io::Error::from)?.map(|()| true)
}

impl Database {
    /// A request holds this while it lists the farms or the servers.
    pub async fn turn_to_list_servers(
        &self,
        reader: Option<TokenId>,
    ) -> Result<OwnedSemaphorePermit, StoreError> {
        self.read_pools().take_turn(Reading::Servers(reader)).await
    }

    /// A failure is this read's alone. The sessions that write and read the log find a dead link for themselves.
    pub(super) async fn read(
        &self,
        reading: Reading,
        query: Query<'static, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, StoreError> {
        let turn = self.read_pools().take_turn(reading).await?;
        let database = self.clone();
        // A query runs on in Postgres when its caller hangs up, so it keeps the caller's turn until it ends.
        let task = tokio::spawn(async move {
            let (pool, route) = (database.read_pools().pool(reading), database.read_route());
            pool.set_connect_options(route.last_good(Job::Reads));
            let rows = read_from(pool, query).await;
            drop(turn);
            if matches!(rows, Err(StoreError::Away(_) | StoreError::Standby)) && route.has_alternatives() {
                // This finds the host for the next read.
                route.connect(Job::Reads).await.ok();
            }
            rows
        });
        task.await.map_err(|cause| StoreError::Away(cause.to_string()))?
    }
}

async fn read_from(pool: &PgPool, query: Query<'_, Postgres, PgArguments>) -> Result<Vec<PgRow>, StoreError> {
    let mut connection = pool.acquire().await.map_err(|error| StoreError::from(error).into_outage())?;
    // An unnamed statement inside a transaction is the one form that every pooler keeps on one backend.
    let reading = async {
        let mut transaction = connection.begin_with(BEGIN).await?;
        if is_standby(&mut transaction).await? {
            return Ok(None);
        }
        let rows = query.persistent(false).fetch_all(&mut *transaction).await?;
        transaction.commit().await.map(|()| Some(rows))
    };
    let rows = within(TIME_LIMIT, reading).await?;
    if rows.is_none() {
        // The name in the URL may lead to the primary by the next try.
        connection.close_on_drop();
    }
    rows.ok_or(StoreError::Standby)
}
