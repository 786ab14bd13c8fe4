//! The checkers of the fence, the floor and the room, and steps that look ahead, against a server whose guard has been broken in its own database.
//!
//! Each race is run twice: the real `rollfarm_commit` must pass the checker, and the broken one must not.

use sqlx::PgConnection;

use super::check::{fence, floor, room};
use super::cluster::ProxiedServer;
use super::witness::{self, Log};
use crate::support::*;

const ARGS: [&str; 2] = ["--node-timeout", "10m"];

/// A piece of the source of `rollfarm_commit`, and what replaces it.
type Flaw = (&'static str, &'static str);
const NO_FENCE: Flaw = ("IF leases IS NOT NULL THEN", "IF false THEN");
const FLOOR_OFF_BY_ONE: Flaw = ("WHERE g.at_least > ", "WHERE g.at_least - 1 > ");
const NO_CHECK_OF_ROOM: Flaw = ("> g.most_cpu", "> g.most_cpu + 1000");
const ANY_HEAD_WILL_DO: Flaw = ("head <> assumed_head", "false");

async fn rewrite_commit(database: &Database, (old, new): (&str, &str)) {
    let source = sqlx::query_scalar("SELECT pg_get_functiondef('rollfarm_commit'::regproc)");
    let source: String = source.fetch_one(&mut database.connect().await).await.unwrap();
    assert_eq!(source.matches(old).count(), 1, "rollfarm_commit has changed around {old:?}");
    witness::execute(database, &source.replace(old, new)).await;
}

/// A database in which a batch that meets `condition` has to pass its server's [`Gate`].
async fn gated_database(postgres: &Postgres, condition: &str, flaw: Option<Flaw>) -> Database {
    let database = postgres.new_database().await;
    witness::install(&database).await;
    if let Some(flaw) = flaw {
        rewrite_commit(&database, flaw).await;
    }
    let gate = format!(
        "\nBEGIN
        IF {condition} THEN
            SET LOCAL lock_timeout = 0;
            PERFORM pg_advisory_xact_lock_shared(hashtext(session_user));
        END IF;\n"
    );
    rewrite_commit(&database, ("\nBEGIN\n", &gate)).await;
    database
}

/// Holds one server's step up before it reaches the counter, as a slow network would.
struct Gate(PgConnection);

impl Gate {
    async fn close(database: &Database, server: &str) -> Self {
        let mut connection = database.connect().await;
        let lock = sqlx::query("SELECT pg_advisory_lock(hashtext($1))").bind(server);
        lock.execute(&mut connection).await.unwrap();
        Self(connection)
    }

    async fn until_reached(&mut self) {
        let waiting = "SELECT FROM pg_stat_activity WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))";
        let is_reached = async || sqlx::query(waiting).fetch_optional(&mut self.0).await.unwrap();
        eventually("a step is held up", is_reached).await;
    }

    /// Returns once the step has been judged: the second lock has to wait for its transaction.
    async fn let_through(mut self, server: &str) {
        for statement in
            ["SELECT pg_advisory_unlock(hashtext($1))", "SELECT pg_advisory_xact_lock(hashtext($1))"]
        {
            sqlx::query(statement).bind(server).execute(&mut self.0).await.unwrap();
        }
    }
}

/// A server freezes with a step on its way, which arrives after another has taken its shard.
async fn late_step(flaw: Option<Flaw>) -> Log {
    let postgres = Postgres::start().await;
    let database = gated_database(&postgres, "leases IS NOT NULL", flaw).await;
    let old = ProxiedServer::start(&database, "s1", &ARGS).await;
    let rc = old.api.create_rc(rc(&v1(), 1)).await;
    old.api.until(&path_of(&rc), |rc| rc["status"]["farm"] == "s1").await;
    let mut old_gate = Gate::close(&database, "s1").await;
    let mut new_gate = Gate::close(&database, "s2").await;
    old.api.create_node("n1", json!({})).await;
    old_gate.until_reached().await;
    old.server.lock().await.freeze();

    // Its own first step is held too, or that would change the rows that the late one relies on.
    let new = ProxiedServer::start(&database, "s2", &ARGS).await;
    new_gate.until_reached().await;
    old_gate.let_through("s1").await;
    new_gate.let_through("s2").await;
    new.api.until(&path_of(&rc), |rc| rc["status"]["farm"] == "s2").await;
    Log::read(&database).await
}

/// A roll's step is to stop one of four healthy pods, with a floor of three. Another falls sick first.
async fn stale_step(flaw: Option<Flaw>) -> Log {
    let postgres = Postgres::start().await;
    let database = gated_database(&postgres, "floors IS NOT NULL", flaw).await;
    let _farm = ProxiedServer::start(&database, "s1", &ARGS).await;
    let api = Server::on(&database, &["--no-farms", ARGS[0], ARGS[1]]).await;
    let fleet = FakeFleet::start(&api, 4).await;
    let old = api.settled_rc(rc(&v1(), 4)).await;

    let mut gate = Gate::close(&database, "s1").await;
    let roll = api.create_roll(roll(&old, &v2()).with(json!({"minimum_replicas": 3}))).await;
    gate.until_reached().await;
    fleet.set_on("n4", &v1(), Conduct::Sick).await;
    api.until("/v1/pods/n4/web", |pod| pod["healthy"] == false).await;
    gate.let_through("s1").await;
    api.until_phase(&roll, "succeeded").await;
    Log::read(&database).await
}

/// Two apps each plan a pod into a node's one core, before either has committed.
async fn rival_steps(flaw: Option<Flaw>) -> Log {
    let postgres = Postgres::start().await;
    let database = gated_database(&postgres, "uses IS NOT NULL", flaw).await;
    let _farms = (
        ProxiedServer::start(&database, "s1", &ARGS).await,
        ProxiedServer::start(&database, "s2", &ARGS).await,
    );
    let api = Server::on(&database, &["--no-farms", ARGS[0], ARGS[1]]).await;
    api.until_shared_by(&["s1", "s2"]).await;
    let mut rcs = Vec::new();
    for number in 0..16 {
        rcs.push(
            api.create_rc(
                rc(&manifest(&format!("app{number}"), "v1"), 1).with(json!({"requests": {"cpu": 1}})),
            )
            .await,
        );
    }
    let mut of_each_farm = std::collections::BTreeMap::new();
    for rc in rcs {
        let farm = api.until(&path_of(&rc), |rc| rc["status"]["farm"].is_string()).await["status"]["farm"]
            .to_string();
        if let Some(spare) = of_each_farm.insert(farm, rc) {
            api.delete(&path_of(&spare)).query("force", true).await.expect(204);
        }
    }
    let mut gates = [Gate::close(&database, "s1").await, Gate::close(&database, "s2").await];

    api.put("/v1/nodes/n1", json!({"capacity": {"cpu": 1}})).await.expect(201);
    for gate in &mut gates {
        gate.until_reached().await;
    }
    for (gate, server) in gates.into_iter().zip(["s1", "s2"]) {
        gate.let_through(server).await;
    }
    Log::read(&database).await
}

/// A new RC and the step that it calls for are on their way in one batch, when another server cordons the step's node.
async fn node_of_step_ahead(flaw: Option<Flaw>) -> Value {
    let postgres = Postgres::start().await;
    let database = gated_database(&postgres, "ahead_txn IS NOT NULL", flaw).await;
    let farm = ProxiedServer::start(&database, "s1", &ARGS).await;
    let api = Server::on(&database, &["--no-farms", ARGS[0], ARGS[1]]).await;
    for node in ["n1", "n2"] {
        api.create_node(node, json!({})).await;
    }
    // Once this has settled, the server holds the app's shard.
    api.settled_rc(rc(&v1(), 0)).await;

    let mut gate = Gate::close(&database, "s1").await;
    let cordon = async {
        gate.until_reached().await;
        api.patch("/v1/nodes/n1", json!({"scheduling": "cordoned"})).await.expect(200);
        gate.let_through("s1").await;
    };
    tokio::join!(farm.api.create_rc(rc(&v1(), 1)), cordon);
    api.until("/v1/pods", |pods| pods["items"][0].is_object()).await["items"][0]["node"].take()
}

#[tokio::test]
async fn a_step_that_looks_ahead_is_refused_after_any_other_write_and_its_cause_is_kept() {
    assert_eq!(node_of_step_ahead(None).await, "n2");
    assert_eq!(node_of_step_ahead(Some(ANY_HEAD_WILL_DO)).await, "n1");
}

#[tokio::test]
async fn of_two_steps_that_take_the_last_room_the_second_is_refused() {
    let log = rival_steps(None).await;

    assert_eq!((room::growths(&log).len(), room::check(&log)), (1, Vec::new()));
}

#[tokio::test]
async fn the_room_checker_catches_a_database_that_lets_a_node_be_overfilled() {
    let violations = room::check(&rival_steps(Some(NO_CHECK_OF_ROOM)).await);

    assert!(
        matches!(&violations[..], [one] if one.ends_with("filled n1 to 2 cores, of 1")),
        "{violations:?}"
    );
}

#[tokio::test]
async fn a_step_that_arrives_after_a_takeover_is_fenced() {
    let log = late_step(None).await;
    assert!(!fence::farm_writes(&log).is_empty());
    assert_eq!(fence::check(&log), [""; 0]);
}

#[tokio::test]
async fn the_fence_checker_catches_a_database_with_no_fence() {
    let violations = fence::check(&late_step(Some(NO_FENCE)).await);
    assert!(
        matches!(&violations[..], [one] if one.starts_with("s1 wrote") && one.contains("s2 held")),
        "{violations:?}"
    );
}

#[tokio::test]
async fn a_step_that_would_break_the_floor_by_the_time_it_arrives_is_refused() {
    let log = stale_step(None).await;
    assert_eq!(floor::stops(&log).len(), 3);
    assert_eq!(floor::check(&log), [""; 0]);
}

#[tokio::test]
async fn the_floor_checker_catches_a_floor_that_is_off_by_one() {
    let violations = floor::check(&stale_step(Some(FLOOR_OFF_BY_ONE)).await);
    assert!(
        matches!(&violations[..], [one] if one.ends_with("2 healthy pods, under a floor of 3")),
        "{violations:?}"
    );
}
