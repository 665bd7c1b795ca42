CREATE TABLE asyncgen_schema (
    version integer NOT NULL,
    id      text PRIMARY KEY
);
INSERT INTO asyncgen_schema VALUES (0, gen_random_uuid());

-- Rows come and go fast, so vacuum is to run often and unthrottled, and never to lock the table.
CREATE TABLE asyncgen_messages (
    seq      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due      bigint NOT NULL DEFAULT 0,
    lease    bigint NOT NULL DEFAULT 0,
    expires  bigint,
    topic    text COLLATE "C" NOT NULL,
    id       bytea NOT NULL DEFAULT '',
    command  bytea NOT NULL,
    metadata text NOT NULL DEFAULT '',
    payload  bytea NOT NULL
) WITH (
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);
CREATE INDEX asyncgen_messages_due ON asyncgen_messages (topic, due, seq);
CREATE INDEX asyncgen_messages_expires ON asyncgen_messages (expires) WHERE expires IS NOT NULL;

CREATE TABLE asyncgen_records (
    key     text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    expires bigint NOT NULL,
    value   bytea NOT NULL
);
CREATE INDEX asyncgen_records_expires ON asyncgen_records (expires);

-- A notice is "due wait topic", for the rows that fall due together within five seconds.
CREATE FUNCTION asyncgen_notify() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    now bigint := {now};
BEGIN
    PERFORM pg_notify('asyncgen', concat_ws(' ', min(due), greatest(max(due) - now, 0), topic))
    FROM added WHERE due < now + 5000000
    GROUP BY topic, (greatest(due - now, 0) + 9999) / 10000;
    RETURN NULL;
END $$;
CREATE TRIGGER asyncgen_notify AFTER INSERT ON asyncgen_messages
    REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION asyncgen_notify();
