-- A database as the third release stores it, with its past times set back and its future ones forward.
-- Every later release must open it, so it never changes.
-- asyncgen revision 3
CREATE TABLE asyncgen_schema (
    version INTEGER NOT NULL,
    id      TEXT NOT NULL
);
INSERT INTO asyncgen_schema VALUES (0, lower(hex(randomblob(16))));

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

UPDATE asyncgen_schema SET version = 3 WHERE version < 3;
DELETE FROM asyncgen_schema;
INSERT INTO asyncgen_schema VALUES (3, '90f446a480be8a482be9c6d59d63dc10');
INSERT INTO asyncgen_messages VALUES (3, 'shop', 8, 1578173140200000, 0, 1578173140190000, 1578173140194000, 0, -1, 0, 0, 0, 0, NULL, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', 'order/mO9fWyrk0MlDkltwS0mM3i', '', '', '', '', '', 'customer=c2', '', '', '', '', CAST('01a2e297-f8de-79e7-a399-e0bc008e16ab' AS BLOB), CAST('book' AS BLOB), 'async-dead-reason=permanent&async-dead-at=2020-01-04T21%3A25%3A40.198732307Z&async-failures=%5B%7B%22at%22%3A%222020-01-04T21%3A25%3A40.198732307Z%22%2C%22attempt%22%3A1%2C%22error%22%3A%22out+of+paper%22%2C%22worker%22%3A%22host%2F26830%22%7D%5D&async-version=1&async-dead-attempts=1&async-dead-error=out+of+paper&async-holds=true&async-index-customer=c2&async-sent=2020-01-04T21%3A25%3A40.19063299Z&async-key-order=k', CAST('{"customer":"c2","note":"k","n":3}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (4, 'shop', 6, 1578173140199000, 0, 1578173140199000, 0, 0, 0, 0, 1578173140199000, 0, 0, NULL, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '', 'AZ_k5iYL', 'order/mO9fWyrk0MlDkltwS0mM3i', '', '', '', '', 'order/mO9fWyrk0MlDkltwS0mM3i', 'customer=c2', '', '', '', '', CAST('01a2e297-f8e1-7b9b-af9d-287e59053311' AS BLOB), CAST('book' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.193756437Z&async-key-order=k&async-index-customer=c2', CAST('{"customer":"c2","note":"k","n":4}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (5, 'shop', 3, 4324569940210980, 0, 1578173140200000, 1578173140200000, 0, 0, 0, 0, 0, 0, NULL, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e297-f8e7-7a9f-8477-8c0837ccba51' AS BLOB), CAST('do' AS BLOB), 'async-has-progress=true&async-attempt=2&async-last-error=busy&async-failures=%5B%7B%22at%22%3A%222020-01-04T21%3A25%3A40.20914363Z%22%2C%22attempt%22%3A1%2C%22error%22%3A%22busy%22%2C%22worker%22%3A%22host%2F26830%22%7D%5D&async-due=2107-01-15T21%3A25%3A40.20914363Z&async-version=1&async-sent=2020-01-04T21%3A25%3A40.199684403Z', CAST('{"n":5}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (7, 'shop', 3, 4324569940206104, 0, 1578173140207000, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e297-f8e8-7c83-9808-0325e895ae27' AS BLOB), CAST('do' AS BLOB), 'async-due=2107-01-15T21%3A25%3A40.20081869Z&async-version=1&async-sent=2020-01-04T21%3A25%3A40.20081869Z&async-batch=01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5', CAST('{"n":7}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (8, 'shop reminders', 3, 4323792340208943, 0, 1578173140208000, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e297-f8f0-70e9-8976-1d4a056cc71e' AS BLOB), CAST('' AS BLOB), 'async-schedule=yearly&async-due=2107-01-06T21%3A25%3A40.208057764Z', CAST('' AS BLOB));
INSERT INTO asyncgen_messages VALUES (10, 'shop', 3, 4325433940225288, 0, 1578173140210000, 1578173140214000, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, '', '', '', '', '', '', '', '', '', 'key=awaits', '', '', '', 'await/WCli-DPk8_lUuhaWaUHmkA', CAST('01a2e297-f8f1-7c32-b761-a7ebaf2a3658' AS BLOB), CAST('plan' AS BLOB), 'async-store=90f446a480be8a482be9c6d59d63dc10&async-attempt=1&async-waits-for=the+signal+packed+with+the+key+%22awaits%22&async-index-key=awaits&async-tracked=true&async-version=1&async-sent=2020-01-04T21%3A25%3A40.209795152Z&async-steps=3', CAST('{"key":"awaits","n":11}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (14, 'shop', 2, 4326297940218673, 0, 1578173140216000, 1578173140217000, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', 'parcel=second', '', '', '', 'signal/Ik_hn9P1OlEHaZqMBqmOuv', CAST('01a2e297-f8f8-73e2-a6ec-814c3b211bb0' AS BLOB), CAST('packed' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.216252631Z&async-index-parcel=second&async-key-signal=early&async-attempt=1&async-arrived=2020-01-04T21%3A25%3A40.216Z', CAST('{"key":"early","parcel":"second"}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (16, 'shop', 3, 4325433943345114, 0, 1578173143336000, 1578173143337000, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, '', '', '', '', '', '', '', '', '', 'key=sleeps', '', '', '', 'time', CAST('01a2e298-0528-731a-8b09-603d1ef48cc7' AS BLOB), CAST('plan' AS BLOB), 'async-steps=3&async-store=90f446a480be8a482be9c6d59d63dc10&async-version=2&async-index-key=sleeps&async-sent=2020-01-04T21%3A25%3A43.336193081Z&async-attempt=1&async-tracked=true&async-waits-for=the+end+of+its+sleep+%22rest%22', CAST('"YgEB6xeDIaDG8SL5pETflwuxRmGZk2q7eZqz0jVPkqqxghTYf1+jy3KDTSyNFh8l29GC"' AS BLOB));
INSERT INTO asyncgen_messages VALUES (18, 'shop', 3, 1578173145340000, 0, 1578173145340000, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', 'key=early', '', '', '', '', CAST('01a2e298-0cfc-7683-979b-c3bc79719a00' AS BLOB), CAST('plan' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.340422627Z&async-steps=0&async-index-key=early&async-tracked=true&async-store=90f446a480be8a482be9c6d59d63dc10', CAST('{"key":"early","n":13}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (19, 'shop', 5, 1578173145341000, 0, 1578173145341000, 0, 0, 0, 1578173145341001, 0, 0, 26, NULL, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '', 'tqiopYvP', '', '', '', '', 'gather/WL6Viu0km1qUiJ33xWnTGB', '', '', '', '', '', '', CAST('01a2e298-0cfd-7546-a735-e71394b7e48c' AS BLOB), CAST('few' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.341329838Z', CAST('{"tenant":"a","docs":[14]}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (20, 'shop', 5, 1578173145342000, 0, 1578173145342000, 0, 0, 0, 1578173145342001, 0, 0, 26, NULL, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, '', '', 'tqiopYvP', '', '', '', '', 'gather/WL6Viu0km1qUiJ33xWnTGB', '', '', '', '', '', '', CAST('01a2e298-0cfd-7dfd-b6bc-b62e4fb4828f' AS BLOB), CAST('few' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.341912651Z', CAST('{"tenant":"a","docs":[15]}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (21, 'shop', 3, 1578173145345000, 0, 1578173145345000, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e298-0d00-7d20-b4bf-784eea093f23' AS BLOB), CAST('do' AS BLOB), 'async-version=2&async-sent=2020-01-04T21%3A25%3A45.34485627Z', CAST('"HN0bTo0kWf5SzROy//cir5h1bAoHs4peLTyP3Al0ZRd2poWo"' AS BLOB));
INSERT INTO asyncgen_messages VALUES (22, 'shop', 3, 1578173145485000, 0, 1578173145485000, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e298-0d8d-7953-9927-f42ee9ca8cad' AS BLOB), CAST('text' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.485585526Z', CAST('' AS BLOB));
INSERT INTO asyncgen_messages VALUES (23, 'shop', 3, 1578173145486000, 0, 1578173145486000, 0, 0, 0, 0, 0, 1578173445486760, 0, NULL, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e298-0d8e-7bcc-90c3-c6d4a09d63cb' AS BLOB), CAST('code' AS BLOB), 'async-sent=2020-01-04T21%3A25%3A45.486760089Z&async-expires-after=300000&async-version=1', CAST('{"n":18}' AS BLOB));
INSERT INTO asyncgen_messages VALUES (24, 'shop', 0, 1578173145489000, 0, 1578173145487000, 0, 0, 0, 0, 0, 0, 0, 4326297945489000, 0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '', '', '', '', '', '', '', '', '', CAST('01a2e298-0d8f-7686-b86c-34bf569107c8' AS BLOB), CAST('do' AS BLOB), 'async-store=90f446a480be8a482be9c6d59d63dc10&async-version=1&async-sent=2020-01-04T21%3A25%3A45.487423242Z&async-tracked=true', CAST('{"n":19}' AS BLOB));
INSERT INTO asyncgen_history VALUES (1, 3493140068505983770, 1578173139187000, 1578173139201000, 1578173139202000, 4323965139202000, 1578173139202000, 2, 0, 1, 'shop', 'shop', 'succeeded', '', 'customer=c1', '', '', '', '', CAST('' AS BLOB), CAST('01a2e297-f4f3-72a2-a37b-38d2d343766d' AS BLOB), CAST('mail' AS BLOB), 'async-version=1&async-sent=2020-01-04T21%3A25%3A39.187157952Z&async-index-customer=c1&async-attempt=2&async-last-error=busy&async-failures=%5B%7B%22at%22%3A%222020-01-04T21%3A25%3A39.189567039Z%22%2C%22attempt%22%3A1%2C%22error%22%3A%22busy%22%2C%22worker%22%3A%22host%2F26830%22%7D%5D&async-due=2020-01-04T21%3A25%3A39.199567039Z', CAST('' AS BLOB), CAST('' AS BLOB), CAST('{"customer":"c1","note":"","n":1}' AS BLOB));
INSERT INTO asyncgen_history VALUES (2, 6391169897791125906, 1578173140189000, 1578173140190000, 1578173140198000, 4331481940198000, 4324310740198000, 1, 0, 0, 'shop', 'shop.heavy', 'succeeded', '', 'customer=c1', 'invoice=2', '', '', '', CAST('' AS BLOB), CAST('01a2e297-f8dd-7328-b874-c15e52138634' AS BLOB), CAST('bill' AS BLOB), 'async-version=1&async-index-customer=c1&async-index-invoice=2&async-tracked=true&async-dedupe=shop%2Fdedupe%2Fbill%2F623210167553939c87ed8c5f2bfe0b3e0684e12c3a3dd2513613c4e67263b5a1&async-sent=2020-01-04T21%3A25%3A40.189147365Z&async-store=90f446a480be8a482be9c6d59d63dc10&async-dedupe-until=2107-01-08T21%3A25%3A40.18923586Z', CAST('' AS BLOB), CAST('"c1  2"' AS BLOB), CAST('{"customer":"c1","note":"","n":2}' AS BLOB));
INSERT INTO asyncgen_history VALUES (3, 4195009462037289397, 1578173140203000, 1578173140209000, 1578173140214000, 4323965140214000, 1578173140214000, 1, 0, 1, 'shop', 'shop', 'succeeded', '01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5', '', '', '', '', '', CAST('' AS BLOB), CAST('01a2e297-f8e8-7b77-b5e5-abf533582168' AS BLOB), CAST('do' AS BLOB), 'async-sent=2020-01-04T21%3A25%3A40.200750021Z&async-batch=01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5&async-version=1', CAST('' AS BLOB), CAST('' AS BLOB), CAST('{"n":6}' AS BLOB));
INSERT INTO asyncgen_history VALUES (4, 7685336454649322539, 1578173140215000, 1578173140217000, 1578173140220000, 4323965140220000, 1578173140220000, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e297-f8f1-708f-9e39-7423dba907c4', '', CAST('01a2e297-f8f1-708f-9e39-7423dba907c4' AS BLOB), CAST('01a2e297-f8f5-7a84-b086-33687fb86c5d' AS BLOB), CAST('charge' AS BLOB), 'async-answers=fjeyqcggvc.9+1+0&async-awaited=true&async-version=1&async-sent=2020-01-04T21%3A25%3A40.21368711Z&async-priority=high&async-parent=01a2e297-f8f1-708f-9e39-7423dba907c4&async-caller=01a2e297-f8f1-708f-9e39-7423dba907c4', CAST('' AS BLOB), CAST('20' AS BLOB), CAST('{"key":"ended","n":10}' AS BLOB));
INSERT INTO asyncgen_history VALUES (5, 7685336454649322539, 1578173140216000, 1578173140217000, 1578173140220000, 4323965140220000, 1578173140220000, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e297-f8f1-7c32-b761-a7ebaf2a3658', '', CAST('01a2e297-f8f1-7c32-b761-a7ebaf2a3658' AS BLOB), CAST('01a2e297-f8f8-732c-8acb-a3b9cf7648b0' AS BLOB), CAST('charge' AS BLOB), 'async-sent=2020-01-04T21%3A25%3A40.21620427Z&async-priority=high&async-parent=01a2e297-f8f1-7c32-b761-a7ebaf2a3658&async-caller=01a2e297-f8f1-7c32-b761-a7ebaf2a3658&async-answers=fjeyqcghn4.a+1+0&async-awaited=true&async-version=1', CAST('' AS BLOB), CAST('22' AS BLOB), CAST('{"key":"awaits","n":11}' AS BLOB));
INSERT INTO asyncgen_history VALUES (6, 47541511356769055, 1578173140215000, 1578173140227000, 1578173140229000, 4323965140229000, 1578173140229000, 0, 0, 1, 'shop', 'shop', 'succeeded', '', 'parcel=first', '', '', '', '', CAST('' AS BLOB), CAST('01a2e297-f8f6-768e-b12f-c37a52336109' AS BLOB), CAST('packed' AS BLOB), 'async-key-signal=ended&async-version=1&async-sent=2020-01-04T21%3A25%3A40.214417229Z&async-attempt=1&async-arrived=2020-01-04T21%3A25%3A40.215Z&async-index-parcel=first', CAST('' AS BLOB), CAST('' AS BLOB), CAST('{"key":"ended","parcel":"first"}' AS BLOB));
INSERT INTO asyncgen_history VALUES (7, 123078308218136374, 1578173140209000, 1578173140209000, 1578173140235000, 4324310740235000, 4324310740235000, 1, 4, 0, 'shop', 'shop', 'succeeded', '', 'key=ended', '', '', '', 'fjeyqcggvc.9', CAST('' AS BLOB), CAST('01a2e297-f8f1-708f-9e39-7423dba907c4' AS BLOB), CAST('plan' AS BLOB), 'async-index-key=ended&async-tracked=true&async-store=90f446a480be8a482be9c6d59d63dc10&async-version=1&async-sent=2020-01-04T21%3A25%3A40.209008847Z&async-steps=0', CAST('' AS BLOB), CAST('20' AS BLOB), CAST('{"key":"ended","n":10}' AS BLOB));
INSERT INTO asyncgen_history VALUES (8, 5487650446956191449, 1578173140234000, 1578173140235000, 1578173140240000, 4323965140240000, 1578173140240000, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e297-f8f1-708f-9e39-7423dba907c4', '', CAST('01a2e297-f8f1-708f-9e39-7423dba907c4' AS BLOB), CAST('01a2e297-f907-7266-9f96-f44000494fc3' AS BLOB), CAST('notify' AS BLOB), 'async-caller=01a2e297-f8f1-708f-9e39-7423dba907c4&async-version=1&async-sent=2020-01-04T21%3A25%3A40.231154363Z&async-parent=01a2e297-f8f1-708f-9e39-7423dba907c4', CAST('' AS BLOB), CAST('' AS BLOB), CAST('{"key":"ended","n":10}' AS BLOB));
INSERT INTO asyncgen_history VALUES (9, 7685336454649322539, 1578173143340000, 1578173143341000, 1578173143342000, 4323965143342000, 1578173143342000, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e298-0528-731a-8b09-603d1ef48cc7', '', CAST('01a2e298-0528-731a-8b09-603d1ef48cc7' AS BLOB), CAST('01a2e298-052b-7e69-b610-8371b09bcc69' AS BLOB), CAST('charge' AS BLOB), 'async-caller=01a2e298-0528-731a-8b09-603d1ef48cc7&async-answers=fjeyqebhog.g+1+0&async-awaited=true&async-version=2&async-sent=2020-01-04T21%3A25%3A43.339940929Z&async-priority=high&async-parent=01a2e298-0528-731a-8b09-603d1ef48cc7', CAST('' AS BLOB), CAST('encrypted:/4/tGIbqvDD7a65f0mRaUj5YDx2H2uTHKFNLvCTZDSAEalCWFthodHc=' AS BLOB), CAST('"bjU2wiBi+K1T5SgiABfjAfaDj+uYgQoaZsb+SCsREh2RX7G/kiN2XDj1v59uoMxyePWG"' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcggvc.9', 0, 0, 'shop', '', '', '', CAST('{"kind":"step","names":["quote"],"started":"2020-01-04T21:25:40.210511735Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:40.21051961Z"}}' AS BLOB), CAST('{"result":true}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcggvc.9', 2, 0, 'shop', '', '', '', CAST('{"kind":"call","names":["charge"],"id":"01a2e297-f8f5-7a84-b086-33687fb86c5d","started":"2020-01-04T21:25:40.213696728Z"}' AS BLOB), CAST('{"result":{"key":"ended","n":10}}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcggvc.9', 3, 0, 'shop', '', '', '', CAST('{"state":"succeeded","ended":"2020-01-04T21:25:40.218430534Z"}' AS BLOB), CAST('{"result":20}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcggvc.9', 4, 0, 'shop', '', '', '', CAST('{"kind":"await","names":["packed"],"started":"2020-01-04T21:25:40.223497776Z","until":"2107-01-25T21:25:40.223497776Z"}' AS BLOB), CAST('{"result":"ended"}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcggvc.9', 5, 0, 'shop', 'parcel=first', '', '', CAST('{"state":"succeeded","ended":"2020-01-04T21:25:40.229710095Z","id":"01a2e297-f8f6-768e-b12f-c37a52336109"}' AS BLOB), CAST('{"result":{"key":"ended","parcel":"first"}}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcggvc.9', 6, 0, 'shop', '', '', '', CAST('{"kind":"send","names":["notify","tell"],"id":"01a2e297-f907-7266-9f96-f44000494fc3","started":"2020-01-04T21:25:40.231162158Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:40.231162158Z"}}' AS BLOB), CAST('{"result":{"key":"ended","n":10}}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcghn4.a', 0, 0, 'shop', '', '', '', CAST('{"kind":"step","names":["quote"],"started":"2020-01-04T21:25:40.215400573Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:40.215406003Z"}}' AS BLOB), CAST('{"result":true}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcghn4.a', 2, 0, 'shop', '', '', '', CAST('{"kind":"call","names":["charge"],"id":"01a2e297-f8f8-732c-8acb-a3b9cf7648b0","started":"2020-01-04T21:25:40.216214218Z"}' AS BLOB), CAST('{"result":{"key":"awaits","n":11}}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcghn4.a', 3, 0, 'shop', '', '', '', CAST('{"state":"succeeded","ended":"2020-01-04T21:25:40.21847598Z"}' AS BLOB), CAST('{"result":22}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqcghn4.a', 4, 0, 'shop', '', '', '', CAST('{"kind":"await","names":["packed"],"started":"2020-01-04T21:25:40.222919121Z","until":"2107-01-25T21:25:40.222919121Z"}' AS BLOB), CAST('{"result":"awaits"}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqebhog.g', 0, 0, 'shop', '', '', '', CAST('{"kind":"step","names":["quote"],"started":"2020-01-04T21:25:43.338682189Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:43.338689683Z"}}' AS BLOB), CAST('{"encrypted":"tJvTtGC2M7ZuNQSYcHBi1Kc8J87odWRZmYiiUi9I/wnJDnCxsqGUdGLl/A=="}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqebhog.g', 2, 0, 'shop', '', '', '', CAST('{"kind":"call","names":["charge"],"id":"01a2e298-052b-7e69-b610-8371b09bcc69","started":"2020-01-04T21:25:43.339952922Z"}' AS BLOB), CAST('{"encrypted":"WRs5ehe4YTlVXgTYU4dIGlqwwSIO3Kuzdm7cKSIHA6bPI1dr8jvluGW9/0TmYTExhFvhzqQ82zwj+qy/TE8="}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqebhog.g', 3, 0, 'shop', '', '', '', CAST('{"state":"succeeded","ended":"2020-01-04T21:25:43.342190567Z"}' AS BLOB), CAST('{"encrypted":"/4/tGIbqvDD7a65f0mRaUj5YDx2H2uTHKFNLvCTZDSAEalCWFthodHc="}' AS BLOB));
INSERT INTO asyncgen_steps VALUES ('fjeyqebhog.g', 4, 0, 'shop', '', '', '', CAST('{"kind":"sleep","names":["rest"],"started":"2020-01-04T21:25:43.344237506Z","until":"2107-01-25T21:25:43.344237506Z"}' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f8dd-76c9-a247-4b62727b19d2', 1, 1578173740190000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f8f1-727c-8e15-ea22c3ccb63f', 1, 1578173740210000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f8f2-7b98-9b7c-93e9564b3686', 1, 1578173740212000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f8f7-77bd-acec-9512b78496eb', 1, 1578173740216000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f8f8-769c-95d9-60c9d935140a', 1, 1578173740217000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f909-7e22-874b-7480d1bf7e1b', 1, 1578173740235000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-0528-7528-b2a1-3cf503c16a42', 1, 1578173743337000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-052c-74ce-af25-4616b6f4031b', 1, 1578173743341000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-0cfc-787f-8cbf-5d1df0d8ad87', 1, 1578173745341000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-0d8f-7740-8760-299dfba60646', 1, 1578173745488000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/activity/3600/1799096400', 2, 4323795945338000, CAST('' AS BLOB), CAST('{"commands":{"bill":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000041337,"max_seconds":0.000041337},"book":{"sent":2,"succeeded":0,"rejected":0,"failed":1,"dead":1,"seconds":0.000010159,"max_seconds":0.000010159},"charge":{"sent":3,"succeeded":3,"rejected":0,"failed":0,"dead":0,"seconds":0.000030698,"max_seconds":0.000016381},"do":{"sent":3,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.00733837,"max_seconds":0.007331558},"mail":{"sent":1,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.000536936,"max_seconds":0.000525134},"notify":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000011432,"max_seconds":0.000011432},"packed":{"sent":2,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"plan":{"sent":3,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.044425875000000004,"max_seconds":0.024532272}}}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/activity/60/1799097900', 2, 1578176745338000, CAST('' AS BLOB), CAST('{"commands":{"bill":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000041337,"max_seconds":0.000041337},"book":{"sent":2,"succeeded":0,"rejected":0,"failed":1,"dead":1,"seconds":0.000010159,"max_seconds":0.000010159},"charge":{"sent":3,"succeeded":3,"rejected":0,"failed":0,"dead":0,"seconds":0.000030698,"max_seconds":0.000016381},"do":{"sent":3,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.00733837,"max_seconds":0.007331558},"mail":{"sent":1,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.000536936,"max_seconds":0.000525134},"notify":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000011432,"max_seconds":0.000011432},"packed":{"sent":2,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"plan":{"sent":3,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.044425875000000004,"max_seconds":0.024532272}}}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/batch/01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5', 1, 4952697940203000, CAST('' AS BLOB), CAST('{"total":2,"created":"2020-01-04T21:25:40.200825503Z","then":{"command":"do","queue":"main","payload":"{\"n\":8}"}}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/control/service', 2, 4952697940219000, CAST('' AS BLOB), CAST('{"commands":{"ask":{"service":"testjobs.Jobs","queue":"main"},"bill":{"service":"testjobs.Customers","queue":"heavy","indexes":"customer=%2Fcustomer&invoice=%2Fn"},"book":{"service":"testjobs.Customers","queue":"main","flow":true,"indexes":"customer=%2Fcustomer"},"charge":{"service":"testjobs.Tasks","queue":"main"},"do":{"service":"testjobs.Jobs","queue":"main","was":"did"},"greet":{"service":"testjobs.Customers","queue":"main"},"heavy":{"service":"testjobs.Jobs","queue":"heavy"},"mail":{"service":"testjobs.Customers","queue":"main","indexes":"customer=%2Fcustomer"},"note":{"service":"testjobs.Jobs","queue":"main"},"notify":{"service":"testjobs.Tasks","queue":"main","was":"tell"},"packed":{"service":"testjobs.Events","queue":"main","signal":true,"indexes":"parcel=%2Fparcel"},"pay":{"service":"testjobs.Customers","queue":"main","indexes":"customer=%2Fcustomer"},"plan":{"service":"testjobs.Plans","queue":"main","workflow":true,"indexes":"key=%2Fkey"},"plan.limited":{"service":"testjobs.Plans","queue":"main","flow":true,"keyless":true,"workflow":true,"limit":{"set":true,"number":1},"rate":{"set":true,"number":3}},"plan.ordered":{"service":"testjobs.Plans","queue":"main","flow":true,"workflow":true,"group":"turns"},"plan.unique":{"service":"testjobs.Plans","queue":"main","flow":true,"workflow":true},"refund":{"service":"testjobs.Tasks","queue":"main"},"text":{"service":"testjobs.Jobs","queue":"main"},"thrice":{"service":"testjobs.Jobs","queue":"main"},"turn":{"service":"testjobs.Tasks","queue":"main","flow":true,"group":"turns"}},"limits":{"plan.limited":{"":{"limit":2}}}}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/dedupe/bill/623210167553939c87ed8c5f2bfe0b3e0684e12c3a3dd2513613c4e67263b5a1', 1, 4323965140195580, CAST('01a2e297-f8dd-7328-b874-c15e52138634' AS BLOB), CAST('{"id":"01a2e297-f8dd-7328-b874-c15e52138634","arguments":"1d75747141beae314379c1cd69a42ce9fc88bbe239b327657ef21c11b3f80c03","tracked":true,"until":"2107-01-08T21:25:40.18923586Z"}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/open-batch/01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5', 1, 4952697940203000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/progress/01a2e297-f8e7-7a9f-8477-8c0837ccba51', 1578173140201715, 4355241940209000, CAST('01a2e297-f8e7-7a9f-8477-8c0837ccba51' AS BLOB), CAST('{"done":3,"total":10,"cursor":"cm93IDM=","of":"11d0a896"}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/schedule/yearly', 1, 4952697940209000, CAST('' AS BLOB), CAST('{"plan":{"cron":"0 7 1 6 *","instances":1},"template":{"command":"do","queue":"main","payload":"{\"n\":9}"},"through":"2020-01-04T21:25:40.208052033Z","reminder":"01a2e297-f8f0-70e9-8976-1d4a056cc71e","remind_at":"2107-01-06T21:25:40.208057764Z"}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/scheduled/do/yearly', 1, 4952697940209000, CAST('' AS BLOB), CAST('yearly' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/tally/01a2e297-f8e8-7b67-b3cd-c84d9f17e9f5/succeeded/14', 1, 4952697940215000, CAST('' AS BLOB), CAST('' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/worker/01a2e297-f4ee-75ed-9fc8-eedb55c4fc57', 2, 1578173263221000, CAST('' AS BLOB), CAST('{"id":"01a2e297-f4ee-75ed-9fc8-eedb55c4fc57","host":"host","pid":26830,"build":"github.com/asyncgen/asyncgen/internal/testing/upgradetest.test (devel)","queues":["heavy","main"],"workers":{"heavy":16,"main":16},"started":"2020-01-04T21:25:39.183328711Z","seen":"2020-01-04T21:25:43.220630596Z","commands":["ask","bill","book","charge","did","do","greet","heavy","mail","note","notify","packed","pay","plan","plan.limited","plan.ordered","plan.unique","refund","tell","text","thrice","turn"],"stopped":true}' AS BLOB));
INSERT INTO asyncgen_state VALUES ('shop/worker/01a2e298-0523-7438-96b6-61a4c2203ff3', 2, 1578173265338000, CAST('' AS BLOB), CAST('{"id":"01a2e298-0523-7438-96b6-61a4c2203ff3","host":"host","pid":26830,"build":"github.com/asyncgen/asyncgen/internal/testing/upgradetest.test (devel)","queues":["heavy","main"],"workers":{"heavy":16,"main":16},"started":"2020-01-04T21:25:43.332127538Z","seen":"2020-01-04T21:25:45.337175999Z","commands":["ask","bill","book","charge","did","do","greet","heavy","mail","note","notify","packed","pay","plan","plan.limited","plan.ordered","plan.unique","refund","tell","text","thrice","turn"],"stopped":true}' AS BLOB));
INSERT INTO asyncgen_payloads VALUES (22, CAST('{"n":17,"text":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"}' AS BLOB));
