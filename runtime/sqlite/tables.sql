CREATE TABLE asyncgen_messages (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    topic      TEXT NOT NULL,
    state      INTEGER NOT NULL DEFAULT 3,
    due        INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
    token      INTEGER NOT NULL DEFAULT 0,
    sent       INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
    started    INTEGER NOT NULL DEFAULT 0,
    stamp      INTEGER NOT NULL DEFAULT 0,
    turn       INTEGER NOT NULL DEFAULT 0,
    start_at   INTEGER NOT NULL DEFAULT 0,
    since      INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL DEFAULT 0,
    size       INTEGER NOT NULL DEFAULT 0,
    keep_until INTEGER,
    elements   INTEGER NOT NULL DEFAULT 0,
    attempt    INTEGER NOT NULL DEFAULT 1,
    priority   INTEGER NOT NULL DEFAULT 0,
    own        INTEGER NOT NULL DEFAULT 0,
    once       INTEGER NOT NULL DEFAULT 0,
    debounced  INTEGER NOT NULL DEFAULT 0,
    is_nested  INTEGER NOT NULL DEFAULT 0,
    compared   INTEGER NOT NULL DEFAULT 0,
    replaced   INTEGER NOT NULL DEFAULT 0,
    erased     INTEGER NOT NULL DEFAULT 0,
    stepped    INTEGER NOT NULL DEFAULT 0,
    cancelling INTEGER NOT NULL DEFAULT 0,
    target     TEXT NOT NULL DEFAULT '',
    batch      TEXT NOT NULL DEFAULT '',
    mark       TEXT NOT NULL DEFAULT '',
    order_key  TEXT NOT NULL DEFAULT '',
    limit_key  TEXT NOT NULL DEFAULT '',
    rate_key   TEXT NOT NULL DEFAULT '',
    unique_key TEXT NOT NULL DEFAULT '',
    gather_key TEXT NOT NULL DEFAULT '',
    line       TEXT NOT NULL DEFAULT '',
    index1     TEXT NOT NULL DEFAULT '?',
    index2     TEXT NOT NULL DEFAULT '',
    index3     TEXT NOT NULL DEFAULT '',
    caller     TEXT NOT NULL DEFAULT '',
    wait_key   TEXT NOT NULL DEFAULT '',
    id         BLOB NOT NULL DEFAULT x'',
    command    BLOB NOT NULL,
    metadata   TEXT NOT NULL DEFAULT '',
    payload    BLOB NOT NULL
);
CREATE INDEX asyncgen_messages_due ON asyncgen_messages (topic, state, due);
-- Another producer may have stored a text.
CREATE INDEX asyncgen_messages_id ON asyncgen_messages (CAST(id AS BLOB));
CREATE INDEX asyncgen_messages_expiry ON asyncgen_messages (keep_until) WHERE keep_until IS NOT NULL;
CREATE INDEX asyncgen_messages_order ON asyncgen_messages (order_key, turn) WHERE order_key <> '';
CREATE INDEX asyncgen_messages_unique ON asyncgen_messages (unique_key) WHERE unique_key <> '';
CREATE INDEX asyncgen_messages_gather ON asyncgen_messages (gather_key, start_at) WHERE gather_key <> '';
CREATE INDEX asyncgen_messages_overdue ON asyncgen_messages (expires_at) WHERE expires_at > 0;
CREATE INDEX asyncgen_messages_line ON asyncgen_messages (line, topic, priority, since) WHERE line <> '';
CREATE INDEX asyncgen_messages_batch ON asyncgen_messages (batch) WHERE batch <> '';
CREATE INDEX asyncgen_messages_index1 ON asyncgen_messages (index1, topic) WHERE index1 <> '';
CREATE INDEX asyncgen_messages_index2 ON asyncgen_messages (index2, topic) WHERE index2 <> '';
CREATE INDEX asyncgen_messages_index3 ON asyncgen_messages (index3, topic) WHERE index3 <> '';
CREATE INDEX asyncgen_messages_caller ON asyncgen_messages (caller, topic) WHERE caller <> '';
CREATE INDEX asyncgen_messages_wait ON asyncgen_messages (wait_key) WHERE wait_key <> '';
CREATE INDEX asyncgen_messages_attempt ON asyncgen_messages (attempt, state) WHERE attempt > 1;

-- An update writes all the pages of a row again. So a payload that is longer than a page is here, and not in its row.
CREATE TABLE asyncgen_payloads (
    row_seq INTEGER PRIMARY KEY,
    content BLOB NOT NULL
);
CREATE TRIGGER asyncgen_payloads_delete AFTER DELETE ON asyncgen_messages WHEN old.payload = x'' BEGIN
    DELETE FROM asyncgen_payloads WHERE row_seq = old.seq;
END;
CREATE TRIGGER asyncgen_payloads_erase AFTER UPDATE OF erased ON asyncgen_messages WHEN new.erased = 1 BEGIN
    DELETE FROM asyncgen_payloads WHERE row_seq = old.seq;
END;

CREATE TABLE asyncgen_history (
    seq          INTEGER PRIMARY KEY,
    kind         INTEGER NOT NULL,
    sent         INTEGER NOT NULL,
    started      INTEGER NOT NULL,
    ended        INTEGER NOT NULL,
    expires      INTEGER NOT NULL,
    ticket_until INTEGER NOT NULL,
    attempts     INTEGER NOT NULL,
    steps        INTEGER NOT NULL,
    limited      INTEGER NOT NULL,
    service      TEXT NOT NULL,
    topic        TEXT NOT NULL,
    state        TEXT NOT NULL,
    batch        TEXT NOT NULL,
    index1       TEXT NOT NULL,
    index2       TEXT NOT NULL,
    index3       TEXT NOT NULL,
    caller       TEXT NOT NULL,
    journal      TEXT NOT NULL,
    parent       BLOB NOT NULL,
    id           BLOB NOT NULL,
    command      BLOB NOT NULL,
    metadata     TEXT NOT NULL,
    error        BLOB NOT NULL,
    result       BLOB NOT NULL,
    payload      BLOB NOT NULL
);
CREATE INDEX asyncgen_history_id ON asyncgen_history (id);
CREATE INDEX asyncgen_history_expiry ON asyncgen_history (service, limited, expires);
CREATE INDEX asyncgen_history_kind ON asyncgen_history (kind, ended);
CREATE INDEX asyncgen_history_batch ON asyncgen_history (batch, ended) WHERE batch <> '';
CREATE INDEX asyncgen_history_parent ON asyncgen_history (parent, ended) WHERE parent <> x'';
CREATE INDEX asyncgen_history_index1 ON asyncgen_history (index1, ended) WHERE index1 <> '';
CREATE INDEX asyncgen_history_index2 ON asyncgen_history (index2, ended) WHERE index2 <> '';
CREATE INDEX asyncgen_history_index3 ON asyncgen_history (index3, ended) WHERE index3 <> '';
CREATE INDEX asyncgen_history_caller ON asyncgen_history (caller, ended) WHERE caller <> '';

CREATE TABLE asyncgen_steps (
    journal TEXT NOT NULL,
    number  INTEGER NOT NULL,
    erased  INTEGER NOT NULL,
    service TEXT NOT NULL,
    index1  TEXT NOT NULL,
    index2  TEXT NOT NULL,
    index3  TEXT NOT NULL,
    head    BLOB NOT NULL,
    body    BLOB NOT NULL,
    PRIMARY KEY (journal, number)
);
CREATE INDEX asyncgen_steps_index1 ON asyncgen_steps (index1) WHERE index1 <> '';
CREATE INDEX asyncgen_steps_index2 ON asyncgen_steps (index2) WHERE index2 <> '';
CREATE INDEX asyncgen_steps_index3 ON asyncgen_steps (index3) WHERE index3 <> '';

CREATE TABLE asyncgen_gates (
    name          TEXT PRIMARY KEY NOT NULL,
    running       INTEGER NOT NULL,
    spent         INTEGER NOT NULL,
    step          INTEGER NOT NULL,
    starter       INTEGER NOT NULL,
    doubt         INTEGER NOT NULL,
    snoozed_until INTEGER NOT NULL,
    probe         INTEGER NOT NULL,
    passed_normal INTEGER NOT NULL,
    passed_low    INTEGER NOT NULL,
    expires       INTEGER NOT NULL,
    topics        TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX asyncgen_gates_expiry ON asyncgen_gates (expires);

CREATE TABLE asyncgen_cancellations (
    row_seq INTEGER PRIMARY KEY,
    row_id  BLOB NOT NULL
);

CREATE TABLE asyncgen_state (
    name    TEXT PRIMARY KEY NOT NULL,
    version INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    owner   BLOB NOT NULL,
    value   BLOB NOT NULL
);
CREATE INDEX asyncgen_state_expiry ON asyncgen_state (expires);
