-- The requests of each node's pods and runs, added up: thousandths of a core, and bytes. Only `rollfarm_commit` writes it.
-- 0.1.0 knows no requests, so it changes none of these sums.
CREATE TABLE node_use (
    node text COLLATE "C" PRIMARY KEY,
    cpu bigint NOT NULL,
    memory bigint NOT NULL
) WITH (fillfactor = 50);

-- Servers may log in as other users than the owner. Whoever can use the objects can use this too.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN SELECT g.* FROM pg_class c, aclexplode(c.relacl) g WHERE c.oid = 'objects'::regclass LOOP
        EXECUTE format('GRANT %s ON node_use TO %s', granted.privilege_type,
            CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
    END LOOP;
END $$;

CREATE FUNCTION rollfarm_uses(uses jsonb)
RETURNS TABLE (txn integer, node text, cpu bigint, memory bigint, most_cpu bigint, most_memory bigint)
LANGUAGE sql IMMUTABLE AS $$
    SELECT (u -> 0)::integer, u ->> 1, (u -> 2)::bigint, (u -> 3)::bigint, (u ->> 4)::bigint, (u ->> 5)::bigint
    FROM jsonb_array_elements(uses) u
$$;
