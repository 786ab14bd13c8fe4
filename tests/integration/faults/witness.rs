//! What Postgres itself saw: the log, who wrote each change, who took each shard when, and when each proxy was heard.
//!
//! Columns and triggers in the test's own database note that, so it owes nothing to the fence under test.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, Row};

use crate::support::*;

const INSTALL: &str = "
    ALTER TABLE changes ADD COLUMN writer text NOT NULL DEFAULT session_user;
    ALTER TABLE changes ADD COLUMN written_at timestamptz NOT NULL DEFAULT clock_timestamp();
    CREATE TABLE proxy_reports (name text, seen_at timestamptz);
    CREATE FUNCTION note_report() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO proxy_reports VALUES (NEW.report::json ->> 'name', NEW.seen_at);
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_report AFTER INSERT OR UPDATE ON proxies FOR EACH ROW EXECUTE FUNCTION note_report();
    CREATE TABLE tenures (number serial, lock_set integer, shard integer, holder text, head bigint);
    CREATE FUNCTION note_tenure() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO tenures (lock_set, shard, holder, head)
        SELECT NEW.lock_set, NEW.shard, session_user, revision FROM counter;
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_tenure AFTER INSERT OR UPDATE ON shards FOR EACH ROW EXECUTE FUNCTION note_tenure()";

#[derive(Clone)]
pub struct Log {
    pub changes: Vec<Change>,
    /// Oldest first.
    pub tenures: Vec<Tenure>,
    /// Each proxy's name, with the time. Oldest first.
    pub proxy_reports: Vec<(String, SystemTime)>,
}

#[derive(Clone)]
pub struct Change {
    pub revision: u64,
    pub ends_txn: bool,
    pub deleted: bool,
    pub writer: String,
    pub at: SystemTime,
    pub path: String,
    /// As the API shows it.
    pub object: Value,
}

#[derive(Clone)]
pub struct Tenure {
    /// `None` for the lock on node liveness.
    pub shard: Option<i32>,
    pub holder: String,
    /// It began after this revision.
    pub head: u64,
}

pub async fn execute(database: &Database, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(&mut database.connect().await).await.unwrap();
}

/// On an empty database.
pub async fn install(database: &Database) {
    // This makes the tables, and takes no shard.
    Server::on(database, &["--no-farms"]).await.stop().await;
    execute(database, INSTALL).await;
}

impl Log {
    pub async fn read(database: &Database) -> Self {
        let mut connection = database.connect().await;
        let changes = sqlx::query("SELECT * FROM changes ORDER BY revision").fetch_all(&mut connection).await;
        let tenures = sqlx::query("SELECT * FROM tenures ORDER BY number").fetch_all(&mut connection).await;
        let reports =
            sqlx::query_as("SELECT * FROM proxy_reports ORDER BY seen_at").fetch_all(&mut connection).await;
        let report = |(name, at): (String, DateTime<Utc>)| (name, at.into());
        let tenure = |row: &sqlx::postgres::PgRow| Tenure {
            shard: (row.get::<i32, _>("lock_set") != 2).then(|| row.get("shard")),
            holder: row.get("holder"),
            head: row.get::<i64, _>("head").unsigned_abs(),
        };
        Self {
            changes: changes.unwrap().iter().map(Change::from_row).collect(),
            tenures: tenures.unwrap().iter().map(tenure).collect(),
            proxy_reports: reports.unwrap().into_iter().map(report).collect(),
        }
    }

    pub fn transactions(&self) -> impl Iterator<Item = &[Change]> {
        self.changes.split_inclusive(|change| change.ends_txn)
    }

    pub fn through(&self, revision: u64) -> &[Change] {
        &self.changes[..self.changes.partition_point(|change| change.revision <= revision)]
    }

    /// The objects as of a revision, by path.
    pub fn replay(&self, revision: u64) -> std::collections::BTreeMap<&str, &Value> {
        let mut objects = std::collections::BTreeMap::new();
        for change in self.through(revision) {
            if change.deleted {
                objects.remove(change.path.as_str());
            } else {
                objects.insert(change.path.as_str(), &change.object);
            }
        }
        objects
    }
}

impl Change {
    fn from_row(row: &sqlx::postgres::PgRow) -> Self {
        let revision = row.get::<i64, _>("revision").unsigned_abs();
        let mut object: Value = serde_json::from_str(row.get("body")).unwrap();
        // In a stored body, these stand for the row's own revision, which its writer could not know.
        for field in ["/version", "/intent/serial", "/beside/intent/serial", "/draining/since"] {
            if let Some(number) = object.pointer_mut(field).filter(|number| **number == 0) {
                *number = json!(revision);
            }
        }
        if object["status"]["observed_version"] == u64::MAX {
            object["status"]["observed_version"] = object["version"].clone();
        }
        let path = match row.get("kind") {
            kind @ ("manifest" | "alert" | "token") => format!("/v1/{kind}s/{}", row.get::<&str, _>("key")),
            // An event's own `kind` is that of its subject, and no checker must take it for that object.
            "event" => {
                object = json!({"kind": "event"});
                format!("/v1/events/{revision}")
            }
            _ => path_of(&object),
        };
        let ends_txn = row.get("ends_txn");
        let deleted = row.get("deleted");
        let writer = row.get("writer");
        Self {
            revision,
            ends_txn,
            deleted,
            writer,
            at: row.get::<DateTime<Utc>, _>("written_at").into(),
            path,
            object,
        }
    }

    pub fn is(&self, kind: &str) -> bool {
        self.object["kind"] == kind
    }
}

/// The app of a pod, an RC or a roll.
pub fn app_of(object: &Value) -> Option<&str> {
    object["app"].as_str().or(object["manifest"]["id"].as_str())
}
