-- As in 0002, but it checks versions, keeps `node_use` within capacity, and takes steps that look ahead.
-- 0.1.0 calls it without the arguments that have defaults.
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
    -- Changes to the use of nodes, each as [txn, node, cpu, memory, most cpu, most memory]. A null is no bound.
    uses jsonb DEFAULT NULL,
    -- The transactions at the batch's end that were planned from the state at `assumed_head`, as the earlier ones
    -- leave it. They are accepted together, and only if that is exactly the state, so they bring no guards on rows.
    ahead_txn integer[] DEFAULT NULL, assumed_head bigint DEFAULT NULL,
    -- The positions of the writes whose rows one of those writes again.
    rewritten bigint[] DEFAULT '{}',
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
    -- A statement of its own sees a rise of the version that the one above has waited for.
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
    IF uses IS NOT NULL THEN
        -- Each is judged as if the earlier ones took their room and freed none. That may refuse one that would have
        -- fitted, which is then planned again, and it never lets two share the last room.
        refused := refused || ARRAY(
            SELECT DISTINCT g.txn FROM (
                SELECT u.*, sum(greatest(u.cpu, 0)) OVER so_far AS more_cpu, sum(greatest(u.memory, 0)) OVER so_far AS more_memory
                FROM rollfarm_uses(uses) u WHERE u.txn <> ALL (failed)
                WINDOW so_far AS (PARTITION BY u.node COLLATE "C" ORDER BY u.txn)
            ) g LEFT JOIN node_use n ON n.node = g.node COLLATE "C"
            WHERE (g.cpu > 0 AND coalesce(n.cpu, 0) + g.more_cpu > g.most_cpu)
               OR (g.memory > 0 AND coalesce(n.memory, 0) + g.more_memory > g.most_memory));
        failed := refused || fenced || late;
    END IF;
    IF ahead_txn IS NOT NULL AND (head <> assumed_head OR cardinality(failed) > 0) THEN
        refused := refused || ahead_txn;
        failed := failed || ahead_txn;
        rewritten := '{}';
    END IF;

    IF uses IS NOT NULL THEN
        INSERT INTO node_use AS n (node, cpu, memory)
        SELECT u.node COLLATE "C", sum(u.cpu), sum(u.memory) FROM rollfarm_uses(uses) u WHERE u.txn <> ALL (failed) GROUP BY 1
        ON CONFLICT (node) DO UPDATE SET cpu = greatest(n.cpu + excluded.cpu, 0), memory = greatest(n.memory + excluded.memory, 0);
    END IF;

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
            FROM accepted WHERE NOT deleted AND kind <> 'event' AND position <> ALL (rewritten)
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
            DELETE FROM objects o
            USING unnest(write_txn, write_kind, write_key, write_deleted) WITH ORDINALITY w (txn, kind, key, deleted, position)
            WHERE w.deleted AND w.txn <> ALL (failed) AND w.position <> ALL (rewritten)
              AND o.kind = w.kind COLLATE "C" AND o.key = w.key COLLATE "C"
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
