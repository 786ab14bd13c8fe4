//! Queries that need no session of their own, and so may go through a pooler.

use std::io;
use std::time::Duration;

use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{Connection, PgConnection, PgPool, Postgres};

use super::connection::{Job, LastFault, QUICK, TRUSTED_IDLE, is_standby};
use super::{Database, StoreError};

/// Only watches that catch up, and a few rare routes, read from the database.
const CONNECTIONS: u32 = 4;
/// For getting a connection, and again for the query.
const TIME_LIMIT: Duration = Duration::from_secs(6);

/// A pooler keeps no settings between transactions, so each read brings its own.
const BEGIN: &str =
    "BEGIN READ ONLY; SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = '10s'";

pub(super) fn new(options: PgConnectOptions, last_fault: LastFault) -> PgPool {
    PgPoolOptions::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(TIME_LIMIT)
        // The pool's own pings have no time limit, so one on a silent link would keep its place for minutes.
        .test_before_acquire(false)
        .before_acquire(move |connection, facts| {
            let is_suspect = last_fault.is_within(facts.age);
            Box::pin(
                async move { Ok(!is_suspect && (facts.idle_for <= TRUSTED_IDLE || ping(connection).await?)) },
            )
        })
        .after_release(|connection, _| Box::pin(ping(connection)))
        .connect_lazy_with(options.application_name(Job::Reads.application_name()))
}

async fn ping(connection: &mut PgConnection) -> sqlx::Result<bool> {
    tokio::time::timeout(QUICK, connection.ping()).await.map_err(io::Error::from)?.map(|()| true)
}

impl Database {
    pub(super) async fn read(
        &self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, StoreError> {
        // Its state is tens of KiB, which every watch and request that might read would otherwise carry.
        Box::pin(async {
            let acquired = self.read_pool().acquire().await;
            let mut connection = acquired.map_err(|error| StoreError::from(error).into_outage())?;
            // An unnamed statement inside a transaction is the one form that every pooler keeps on one backend.
            let reading = async {
                let mut transaction = connection.begin_with(BEGIN).await?;
                if is_standby(&mut transaction).await? {
                    return Ok(None);
                }
                let rows = query.persistent(false).fetch_all(&mut *transaction).await?;
                transaction.commit().await.map(|()| Some(rows))
            };
            let rows = self.attempt(TIME_LIMIT, reading).await?;
            if rows.is_none() {
                // The name in the URL may lead to the primary by the next try.
                connection.close_on_drop();
            }
            rows.ok_or(StoreError::Standby)
        })
        .await
    }
}
