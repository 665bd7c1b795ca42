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
