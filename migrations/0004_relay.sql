-- The key under which servers pass shells and logs to each other by NOTIFY, which any role can hear and send.
-- The first server that needs it makes it, and backups leave it out.
CREATE TABLE relay_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key bytea NOT NULL
);

-- Servers may log in as other users than the owner. Whoever can write objects could run any command already.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN SELECT g.* FROM pg_class c, aclexplode(c.relacl) g
        WHERE c.oid = 'counter'::regclass AND g.privilege_type = 'UPDATE'
    LOOP
        EXECUTE format('GRANT SELECT, INSERT ON relay_key TO %s',
            CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
    END LOOP;
END $$;
