-- Lets servers of two versions share a database, and then shuts the older one out.
-- It runs while 0.1.0 servers are at work, so it alters no table that they read.

-- The major and minor number of the oldest server that may read or write. It only rises.
CREATE TABLE cluster_version (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version integer[] NOT NULL,
    -- Where revisions went on after the last restore or failover. It belongs in `cluster`, which 0.1.0 reads.
    jumped_to bigint NOT NULL DEFAULT 0
);
INSERT INTO cluster_version (version) VALUES ('{0,1}');

-- The server's name and version for each session of a feed or a farm. A row counts only while its backend has
-- lock 4: see `live_sessions`. Such a session without a row is a 0.1.0 server's.
CREATE UNLOGGED TABLE server_sessions (
    pid integer NOT NULL,
    name text NOT NULL,
    version text NOT NULL
);

CREATE VIEW live_sessions AS
SELECT s.pid, s.name, s.version FROM server_sessions s JOIN held_locks l USING (pid) WHERE l.lock_set = 4;

-- Servers may log in as other users than the owner. Whoever could use the counter can use these too.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN SELECT g.* FROM pg_class c, aclexplode(c.relacl) g WHERE c.oid = 'counter'::regclass LOOP
        EXECUTE format('GRANT %s ON cluster_version, server_sessions, live_sessions, rollfarm_migrations TO %s',
            granted.privilege_type, CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
    END LOOP;
END $$;

-- A server gives its version in the setting `rollfarm.version`, which 0.1.0 does not set.
CREATE FUNCTION rollfarm_refuse_older_server() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    oldest integer[] := (SELECT version FROM cluster_version);
BEGIN
    IF oldest > coalesce(nullif(current_setting('rollfarm.version', true), ''), '{0,1}')::integer[] THEN
        RAISE USING
            MESSAGE = format('this cluster has moved on to Rollfarm %s, and shuts older servers out: upgrade this binary',
                array_to_string(oldest, '.')),
            -- A server that is starting exits on the first code. A running one answers 503 on the second.
            ERRCODE = CASE current_setting('application_name') WHEN 'rollfarm migrations' THEN 'P0001' ELSE '55000' END;
    END IF;
END $$;

-- A server that is shut out must not take a share of the shards, since it could commit no step for them.
CREATE FUNCTION rollfarm_refuse_older_farm() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    -- This waits for a rise of the version that is under way, which would miss the new row.
    PERFORM FROM cluster_version FOR SHARE;
    PERFORM rollfarm_refuse_older_server();
    RETURN NEW;
END $$;
CREATE TRIGGER refuse_older_farm BEFORE INSERT ON farms FOR EACH ROW EXECUTE FUNCTION rollfarm_refuse_older_farm();

-- It waits for the counter, so every commit of an older server is either before this or refused.
CREATE FUNCTION rollfarm_raise_cluster_version(wanted integer[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM counter FOR UPDATE;
    UPDATE cluster_version SET version = wanted WHERE version < wanted;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- 0.1.0 reads the log without asking for the version. With this column null it calls
    -- `rollfarm_check_lineage` before every read, and is refused there.
    UPDATE cluster SET counter_oid = NULL;
    DELETE FROM farms WHERE pid NOT IN (
        SELECT pid FROM live_sessions WHERE (regexp_match(version, '^([0-9]+)[.]([0-9]+)'))::integer[] >= wanted);
    PERFORM pg_notify('rollfarm', '');
    RETURN true;
END $$;

-- The lineage cannot have changed while the postmaster, the counter table and the database are those of its last check.
CREATE FUNCTION rollfarm_is_checked(checked_start timestamptz, lineage text, counter_oid oid, database_oid oid)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT checked_start = pg_postmaster_start_time()
        AND split_part(lineage, '/', 3) = counter_oid::text AND split_part(lineage, '/', 4) = database_oid::text
$$;

-- Which history this is: the system id, the timeline, the counter table and the database. A copy that is made with
-- TEMPLATE differs in the last alone. Hosted databases may withhold the first two. The postmaster's start then
-- stands in for the timeline, so every restart counts as a failover, and no failover is missed.
CREATE FUNCTION rollfarm_lineage() RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    system_id text;
    timeline text;
BEGIN
    BEGIN
        system_id := (SELECT system_identifier FROM pg_control_system());
    EXCEPTION WHEN OTHERS THEN
        system_id := NULL;
    END;
    BEGIN
        timeline := left(pg_walfile_name(pg_current_wal_insert_lsn()), 8);
    EXCEPTION WHEN OTHERS THEN
        timeline := NULL;
    END;
    IF system_id IS NULL OR timeline IS NULL THEN
        timeline := rollfarm_micros(pg_postmaster_start_time());
    END IF;
    RETURN format('%s/%s/%s/%s', system_id, timeline, 'counter'::regclass::oid,
        (SELECT oid FROM pg_database WHERE datname = current_database()));
END $$;

-- A field of an event, for the indexes that servers build. `->>` fails if any string in the body has an escape
-- that the database's encoding lacks, and an index must not make a write fail. Such a body's escapes are
-- left undecoded. The cost keeps Postgres from calling this on every row where an index would do.
CREATE FUNCTION rollfarm_event_field(body json, field text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT COST 10000 AS $$
BEGIN
    RETURN body ->> field;
EXCEPTION WHEN data_exception OR feature_not_supported THEN
    RETURN replace(body::text, E'\\u', E'\\/u')::json ->> field;
END $$;

-- As in 0002, but it refuses older servers, has a longer lineage, and keeps `counter_oid` only while 0.1.0 may read.
CREATE OR REPLACE FUNCTION rollfarm_check_lineage(restored boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    present text;
    jumped boolean;
    head bigint;
BEGIN
    -- A dump brings its keys back after its data. Serving half of one would tell agents that their pods are gone.
    IF EXISTS (
        SELECT FROM unnest('{counter,cluster,presence,objects,changes,events,heartbeats,receipts,farms,shards}'::regclass[]) t (id)
        WHERE NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = t.id AND i.indisprimary AND i.indisvalid)
    ) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'a restore has not finished: primary keys are missing';
    END IF;
    -- Before the lock too, because a server that is shut out tries again ten times a second.
    PERFORM rollfarm_refuse_older_server();
    SELECT revision INTO head FROM counter FOR UPDATE;
    PERFORM rollfarm_refuse_older_server();
    present := rollfarm_lineage();
    -- What 0.1.0 stored lacks the last part.
    SELECT restored OR coalesce(NOT starts_with(present || '/', lineage || '/'), false) INTO jumped FROM cluster;
    IF jumped THEN
        head := greatest(head + 1, rollfarm_micros(clock_timestamp()));
        UPDATE counter SET revision = head;
        UPDATE cluster SET history_start = head;
        UPDATE cluster_version SET jumped_to = head;
        DELETE FROM shards;
        DELETE FROM farms;
        -- Agents count on from where they were, and must not be taken for late.
        UPDATE heartbeats SET sequence = NULL WHERE sequence IS NOT NULL;
        PERFORM pg_notify('rollfarm', '');
    END IF;
    UPDATE cluster
    SET lineage = present, postmaster_started_at = pg_postmaster_start_time(),
        counter_oid = (SELECT 'counter'::regclass FROM cluster_version WHERE version = '{0,1}');
    RETURN jumped;
END $$;

-- As in 0002, but it checks versions, and does not need `counter_oid`. 0.1.0 calls it without the last argument.
DROP FUNCTION rollfarm_commit;
CREATE FUNCTION rollfarm_commit(
    sender text,
    row_txn integer[], row_kind text[], row_key text[], row_revision bigint[],
    write_txn integer[], write_kind text[], write_key text[], write_version bigint[], write_node text[],
    write_app text[], write_healthy_for text[], write_body text[], write_memo text[], write_was text[],
    write_deleted boolean[], write_ends_txn boolean[],
    leases jsonb, floors jsonb, ranges jsonb, silences jsonb, beats jsonb, new_receipts jsonb,
    -- The cluster's version as the sender knew it, and so the newest whose additions the writes may hold.
    assumed_version integer[] DEFAULT NULL,
    -- The revision before the batch. The writes of accepted transactions follow it, in order.
    OUT head bigint, OUT refused integer[], OUT fenced integer[], OUT late integer[]
)
LANGUAGE plpgsql
-- A plan made while the tables were empty must not scan them once they are large.
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
    failed integer[];
    written bigint := 0;
    is_checked boolean;
    present_version integer[];
BEGIN
    SELECT c.revision, rollfarm_is_checked(k.postmaster_started_at, k.lineage, c.tableoid,
        (SELECT oid FROM pg_database WHERE datname = current_database()))
    INTO head, is_checked FROM counter c, cluster k FOR UPDATE OF c;
    SELECT version INTO present_version FROM cluster_version;
    IF present_version IS DISTINCT FROM assumed_version THEN
        PERFORM rollfarm_refuse_older_server();
    END IF;
    IF present_version < assumed_version THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'a restore or a failover has taken the cluster''s version back';
    END IF;
    IF is_checked IS NOT TRUE THEN
        PERFORM rollfarm_check_lineage(false);
        SELECT revision INTO head FROM counter;
    END IF;
    fenced := '{}';
    late := '{}';

    refused := ARRAY(
        SELECT DISTINCT g.txn FROM unnest(row_txn, row_kind, row_key, row_revision) g (txn, kind, key, revision)
        WHERE g.revision IS DISTINCT FROM
            (SELECT o.revision FROM objects o WHERE o.kind = g.kind COLLATE "C" AND o.key = g.key COLLATE "C"));
    IF leases IS NOT NULL THEN
        fenced := ARRAY(
            SELECT g.txn FROM jsonb_to_recordset(leases) g (txn integer, lock_set integer, shard integer, epoch bigint)
            WHERE g.epoch IS DISTINCT FROM
                (SELECT s.epoch FROM shards s WHERE s.lock_set = g.lock_set AND s.shard = g.shard));
    END IF;
    IF floors IS NOT NULL THEN
        refused := refused || ARRAY(
            SELECT g.txn FROM jsonb_to_recordset(floors) g (txn integer, app text, owners text[], at_least bigint)
            WHERE g.at_least > (SELECT count(*) FROM (
                SELECT FROM pods p WHERE p.app = g.app COLLATE "C" AND p.healthy_for = ANY (g.owners) LIMIT g.at_least
            ) healthy));
    END IF;
    IF ranges IS NOT NULL THEN
        refused := refused || ARRAY(
            SELECT g.txn FROM jsonb_to_recordset(ranges) g (txn integer, kind text, prefix text, revision bigint)
            WHERE EXISTS (
                SELECT FROM objects o
                WHERE o.kind = g.kind COLLATE "C" AND o.revision > g.revision
                  AND o.key >= g.prefix COLLATE "C" AND o.key < (g.prefix || '~') COLLATE "C"));
    END IF;
    IF silences IS NOT NULL THEN
        refused := refused || ARRAY(
            SELECT g.txn FROM jsonb_to_recordset(silences) g (txn integer, node text, since timestamptz)
            JOIN heartbeats h ON h.node = g.node COLLATE "C" WHERE h.seen_at > g.since);
    END IF;
    IF new_receipts IS NOT NULL THEN
        refused := refused || ARRAY(
            SELECT g.txn FROM jsonb_to_recordset(new_receipts) g (txn integer, key text)
            JOIN receipts r ON r.key = g.key COLLATE "C");
    END IF;
    IF beats IS NOT NULL THEN
        late := ARRAY(
            SELECT g.txn FROM jsonb_to_recordset(beats) g (txn integer, node text, late_from bigint, window_micros bigint)
            JOIN heartbeats h ON h.node = g.node COLLATE "C"
            WHERE h.sequence >= g.late_from AND h.seen_at > now() - g.window_micros * interval '1 microsecond');
    END IF;
    failed := refused || fenced || late;

    IF cardinality(write_txn) > 0 THEN
        WITH accepted AS MATERIALIZED (
            SELECT head + row_number() OVER (ORDER BY w.position) AS revision, w.*
            FROM unnest(write_txn, write_kind, write_key, write_version, write_node, write_app, write_healthy_for,
                        write_body, write_memo, write_was, write_deleted, write_ends_txn) WITH ORDINALITY
                w (txn, kind, key, version, node, app, healthy_for, body, memo, was, deleted, ends_txn, position)
            WHERE w.txn <> ALL (failed)
        ), stored AS (
            INSERT INTO objects (kind, key, revision, version, node, app, healthy_for, body, memo)
            SELECT kind, key, revision, coalesce(nullif(version, 0), revision), node, app, healthy_for,
                   body::json, memo::json
            FROM accepted WHERE NOT deleted AND kind <> 'event'
            ON CONFLICT (kind, key) DO UPDATE
            SET revision = excluded.revision, version = excluded.version, healthy_for = excluded.healthy_for,
                body = excluded.body, memo = excluded.memo
        ), told AS (
            -- An event has no key, so that column brings the kind that it is about.
            INSERT INTO events (revision, kind, app, body)
            SELECT revision, key, app, body::json FROM accepted WHERE kind = 'event'
        )
        INSERT INTO changes (revision, ends_txn, deleted, kind, key, node, app, body, memo, was)
        SELECT revision, ends_txn, deleted, kind, key, node, app, body, memo, was FROM accepted;
        GET DIAGNOSTICS written = ROW_COUNT;
    END IF;
    IF true = ANY (write_deleted) THEN
        WITH gone AS (
            DELETE FROM objects o USING unnest(write_txn, write_kind, write_key, write_deleted) w (txn, kind, key, deleted)
            WHERE w.deleted AND w.txn <> ALL (failed) AND o.kind = w.kind COLLATE "C" AND o.key = w.key COLLATE "C"
            RETURNING o.kind, o.key
        )
        DELETE FROM heartbeats h USING gone WHERE gone.kind = 'node' AND h.node = gone.key;
    END IF;
    IF beats IS NOT NULL THEN
        INSERT INTO heartbeats (node, seen_at, sequence)
        SELECT g.node, clock_timestamp(), g.sequence
        FROM jsonb_to_recordset(beats) g (txn integer, node text, sequence bigint) WHERE g.txn <> ALL (failed)
        ON CONFLICT (node) DO UPDATE
        SET seen_at = excluded.seen_at, sequence = coalesce(excluded.sequence, heartbeats.sequence);
    END IF;
    IF new_receipts IS NOT NULL THEN
        INSERT INTO receipts (key, fingerprint, kind, body, revision)
        SELECT g.key, g.fingerprint, g.kind, g.body,
               head + (SELECT count(*) FROM unnest(write_txn) w (txn) WHERE w.txn <= g.txn AND w.txn <> ALL (failed))
        FROM jsonb_to_recordset(new_receipts) g (txn integer, key text, fingerprint text, kind text, body text)
        WHERE g.txn <> ALL (failed);
    END IF;

    IF written > 0 THEN
        UPDATE counter SET revision = head + written;
        PERFORM pg_notify('rollfarm', sender);
    ELSIF new_receipts IS NULL AND is_checked THEN
        -- Only heartbeats. Losing them in a crash costs nothing, since nodes then get a fresh timeout.
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
END $$;
