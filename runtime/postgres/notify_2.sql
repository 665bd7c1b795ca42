-- A transaction that notifies holds a lock of the whole server through its commit. A sender that
-- notifies after the commit, from another connection, says so with asyncgen.quiet.
CREATE OR REPLACE FUNCTION asyncgen_notify() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    now bigint;
    quiet text := current_setting('asyncgen.quiet', true);
BEGIN
    IF quiet = 'on' THEN
        quiet := set_config('asyncgen.quiet', '', true);
        RETURN NULL;
    END IF;
    now := {now};
    PERFORM pg_notify('asyncgen', concat_ws(' ', min(due), greatest(max(due) - now, 0), topic))
    FROM added WHERE due < now + 5000000
    GROUP BY topic, (greatest(due - now, 0) + 9999) / 10000;
    RETURN NULL;
END $$;
