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
    -- Catching an error takes a subtransaction, which few bodies need.
    IF strpos(body::text, E'\\u') = 0 THEN
        RETURN body ->> field;
    END IF;
    BEGIN
        RETURN body ->> field;
    EXCEPTION WHEN data_exception OR feature_not_supported THEN
        RETURN replace(body::text, E'\\u', E'\\/u')::json ->> field;
    END;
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
