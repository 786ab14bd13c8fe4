-- The last report of each proxy. Like heartbeats, these stay out of the log, and backups leave them out.
CREATE TABLE proxies (
    id uuid PRIMARY KEY,
    -- Only the token that made a row may change it.
    token text NOT NULL,
    sequence bigint NOT NULL,
    has_stopped boolean NOT NULL,
    seen_at timestamptz NOT NULL,
    report text NOT NULL,
    traffic text NOT NULL
);

-- Servers may log in as other users than the owner.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN SELECT g.* FROM pg_class c, aclexplode(c.relacl) g
        WHERE c.oid = 'counter'::regclass AND g.privilege_type = 'UPDATE'
    LOOP
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON proxies TO %s',
            CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
    END LOOP;
END $$;
