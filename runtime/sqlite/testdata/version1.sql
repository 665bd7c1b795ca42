-- A database as schema version 1 stores it. Every later release must open it, so it never changes.
CREATE TABLE asyncgen_schema (
    version INTEGER NOT NULL,
    id      TEXT NOT NULL
);
INSERT INTO asyncgen_schema VALUES (0, lower(hex(randomblob(16))));

CREATE TABLE asyncgen_messages (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    topic    TEXT NOT NULL,
    due      INTEGER NOT NULL DEFAULT 0,
    lease    INTEGER NOT NULL DEFAULT 0,
    expires  INTEGER,
    id       BLOB NOT NULL DEFAULT x'',
    command  BLOB NOT NULL,
    metadata TEXT NOT NULL DEFAULT '',
    payload  BLOB NOT NULL
);
CREATE INDEX asyncgen_messages_due ON asyncgen_messages (topic, due);
CREATE INDEX asyncgen_messages_expires ON asyncgen_messages (expires) WHERE expires IS NOT NULL;

CREATE TABLE asyncgen_records (
    key     TEXT PRIMARY KEY NOT NULL,
    version INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    value   BLOB NOT NULL
);
CREATE INDEX asyncgen_records_expires ON asyncgen_records (expires);

UPDATE asyncgen_schema SET version = 1, id = '11111111-2222-4333-8444-555555555555';
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, CAST('waiting' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', CAST('{"n":1}' AS BLOB));
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, CAST('retrying' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-attempt=3&async-due=2026-01-02T03%3A04%3A05Z', CAST('{"n":2}' AS BLOB));
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 77, CAST('abandoned' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', CAST('{"n":3}' AS BLOB));
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, CAST('tracked' AS BLOB), CAST('ask' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-tracked=true&async-store=11111111-2222-4333-8444-555555555555', CAST('{"n":4}' AS BLOB));
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop.dead', 1767323045000000, 0, CAST('dead' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-dead-reason=permanent&async-dead-at=2026-01-02T03%3A04%3A05Z&async-dead-attempts=1&async-dead-error=out+of+paper&trace=a+b%26c', CAST('{"n":5}' AS BLOB));
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, CAST('done' AS BLOB), CAST('tx.do' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', CAST('{"n":7}' AS BLOB));
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 4102444800000000, 0, CAST('delayed' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-due=2100-01-01T00%3A00%3A00Z', CAST('{"n":8}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/tracked', 1, 4102444800000000, CAST('{"id":"tracked","command":"ask","arguments":{"n":4},"state":"queued","sent":"2026-01-02T03:04:05Z"}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/rejected', 4294967295, 4102444800000000, CAST('{"id":"rejected","command":"ask","arguments":{"n":6},"state":"rejected","attempts":1,"sent":"2026-01-02T03:04:05Z","started":"2026-01-02T03:04:05Z","finished":"2026-01-02T03:04:05Z","result":12,"error":{"text":"card: over the limit of 6","known":{"testjobs.LimitError":{"Limit":6}}}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/dedupe/ask/70565c6a8b67843ae6ae616b15ecd9a1f97b5ab2138dc8fcfe5d3cabe9f33dfd', 1, 4102444800000000, CAST('{"id":"tracked","arguments":"f3e0792e105e2bfe88e7b3bab5097b93a59a8c5b239fe3c6f87a8d0f72ab9032","tracked":true}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/done/done', 1, 4102444800000000, CAST('' AS BLOB));
