-- A database as schema version 1 stores it. Every later release must open it, so it never changes.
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
    now bigint := (date_part('epoch', statement_timestamp()) * 1000000)::bigint;
BEGIN
    PERFORM pg_notify('asyncgen', concat_ws(' ', min(due), greatest(max(due) - now, 0), topic))
    FROM added WHERE due < now + 5000000
    GROUP BY topic, (greatest(due - now, 0) + 9999) / 10000;
    RETURN NULL;
END $$;
CREATE TRIGGER asyncgen_notify AFTER INSERT ON asyncgen_messages
    REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION asyncgen_notify();

UPDATE asyncgen_schema SET version = 1, id = '11111111-2222-4333-8444-555555555555';
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'waiting', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', '{"n":1}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'retrying', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-attempt=3&async-due=2026-01-02T03%3A04%3A05Z', '{"n":2}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 77, 'abandoned', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', '{"n":3}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'tracked', 'ask', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-tracked=true&async-store=11111111-2222-4333-8444-555555555555', '{"n":4}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop.dead', 1767323045000000, 0, 'dead', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-dead-reason=permanent&async-dead-at=2026-01-02T03%3A04%3A05Z&async-dead-attempts=1&async-dead-error=out+of+paper&trace=a+b%26c', '{"n":5}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'done', 'tx.do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', '{"n":7}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 4102444800000000, 0, 'delayed', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-due=2100-01-01T00%3A00%3A00Z', '{"n":8}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/tracked', 1, 4102444800000000, '{"id":"tracked","command":"ask","arguments":{"n":4},"state":"queued","sent":"2026-01-02T03:04:05Z"}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/rejected', 4294967295, 4102444800000000, '{"id":"rejected","command":"ask","arguments":{"n":6},"state":"rejected","attempts":1,"sent":"2026-01-02T03:04:05Z","started":"2026-01-02T03:04:05Z","finished":"2026-01-02T03:04:05Z","result":12,"error":{"text":"card: over the limit of 6","known":{"testjobs.LimitError":{"Limit":6}}}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/dedupe/ask/70565c6a8b67843ae6ae616b15ecd9a1f97b5ab2138dc8fcfe5d3cabe9f33dfd', 1, 4102444800000000, '{"id":"tracked","arguments":"f3e0792e105e2bfe88e7b3bab5097b93a59a8c5b239fe3c6f87a8d0f72ab9032","tracked":true}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/done/done', 1, 4102444800000000, '');
