-- The tables of revision 1, with one command of each kind and the records that go with them.
CREATE TABLE IF NOT EXISTS asyncgen_messages (
    seq      bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    due      bigint NOT NULL DEFAULT 0,
    lease    bigint NOT NULL DEFAULT 0,
    expires  bigint,
    topic    varbinary(1024) NOT NULL,
    id       longblob NOT NULL DEFAULT (x''),
    command  longblob NOT NULL,
    metadata longblob NOT NULL DEFAULT (x''),
    payload  longblob NOT NULL,
    INDEX asyncgen_messages_due (topic, due, seq),
    INDEX asyncgen_messages_expires (expires),
    INDEX asyncgen_messages_id (id(64))
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_records (
    `key`   varbinary(2700) NOT NULL PRIMARY KEY,
    version bigint NOT NULL,
    expires bigint NOT NULL,
    value   longblob NOT NULL,
    written bigint NOT NULL DEFAULT 0,
    INDEX asyncgen_records_expires (expires)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_schema (
    only_row tinyint NOT NULL DEFAULT 1 PRIMARY KEY,
    version  integer NOT NULL,
    id       varbinary(36) NOT NULL
) ENGINE = InnoDB;
INSERT INTO asyncgen_schema (version, id) VALUES (0, uuid()) ON DUPLICATE KEY UPDATE only_row = 1;
UPDATE asyncgen_schema SET version = 1, id = '11111111-2222-4333-8444-555555555555';
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'waiting', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', '{"n":1}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'retrying', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-attempt=3&async-due=2026-01-02T03%3A04%3A05Z', '{"n":2}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 77, 'abandoned', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', '{"n":3}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'tracked', 'ask', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-tracked=true&async-store=11111111-2222-4333-8444-555555555555', '{"n":4}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop.dead', 1767323045000000, 0, 'dead', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-dead-reason=permanent&async-dead-at=2026-01-02T03%3A04%3A05Z&async-dead-attempts=1&async-dead-error=out+of+paper&trace=a+b%26c', '{"n":5}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 1767323045000000, 0, 'done', 'tx.do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z', '{"n":7}');
INSERT INTO asyncgen_messages (topic, due, lease, id, command, metadata, payload) VALUES ('shop', 4102444800000000, 0, 'delayed', 'do', 'async-version=1&async-sent=2026-01-02T03%3A04%3A05Z&async-due=2100-01-01T00%3A00%3A00Z', '{"n":8}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/outcome/tracked', 1, 4102444800000000, '{"id":"tracked","command":"ask","arguments":{"n":4},"state":"queued","sent":"2026-01-02T03:04:05Z"}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/outcome/rejected', 4294967295, 4102444800000000, '{"id":"rejected","command":"ask","arguments":{"n":6},"state":"rejected","attempts":1,"sent":"2026-01-02T03:04:05Z","started":"2026-01-02T03:04:05Z","finished":"2026-01-02T03:04:05Z","result":12,"error":{"text":"card: over the limit of 6","known":{"testjobs.LimitError":{"Limit":6}}}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/dedupe/ask/70565c6a8b67843ae6ae616b15ecd9a1f97b5ab2138dc8fcfe5d3cabe9f33dfd', 1, 4102444800000000, '{"id":"tracked","arguments":"f3e0792e105e2bfe88e7b3bab5097b93a59a8c5b239fe3c6f87a8d0f72ab9032","tracked":true}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/done/done', 1, 4102444800000000, '');
