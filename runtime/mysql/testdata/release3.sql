-- A database as the third release stores it, with its past times set back and its future ones forward.
-- Every later release must open it, so it never changes.
-- asyncgen revision 3
-- Each statement commits by itself, and may be run again. Texts are binary, so that no collation makes two of them equal.
-- SPACE(0) is an empty default that MySQL 8.0 takes, and that no mode of MariaDB reads as null.
CREATE TABLE IF NOT EXISTS asyncgen_messages (
    seq        bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    due        bigint NOT NULL DEFAULT (TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', UTC_TIMESTAMP(6))),
    token      bigint NOT NULL DEFAULT 0,
    sent       bigint NOT NULL DEFAULT (TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', UTC_TIMESTAMP(6))),
    started    bigint NOT NULL DEFAULT 0,
    stamp      bigint NOT NULL DEFAULT 0,
    turn       bigint NOT NULL DEFAULT 0,
    start_at   bigint NOT NULL DEFAULT 0,
    since      bigint NOT NULL DEFAULT 0,
    expires_at bigint NOT NULL DEFAULT 0,
    size       bigint NOT NULL DEFAULT 0,
    keep_until bigint,
    elements   integer NOT NULL DEFAULT 0,
    attempt    integer NOT NULL DEFAULT 1,
    state      tinyint NOT NULL DEFAULT 3,
    priority   tinyint NOT NULL DEFAULT 0,
    own        tinyint NOT NULL DEFAULT 0,
    once       tinyint NOT NULL DEFAULT 0,
    debounced  tinyint NOT NULL DEFAULT 0,
    is_nested  tinyint NOT NULL DEFAULT 0,
    compared   tinyint NOT NULL DEFAULT 0,
    replaced   tinyint NOT NULL DEFAULT 0,
    erased     tinyint NOT NULL DEFAULT 0,
    stepped    tinyint NOT NULL DEFAULT 0,
    cancelling tinyint NOT NULL DEFAULT 0,
    topic      varbinary(1024) NOT NULL,
    target     varbinary(1024) NOT NULL DEFAULT (SPACE(0)),
    batch      varbinary(255) NOT NULL DEFAULT (SPACE(0)),
    mark       varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    order_key  varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    limit_key  varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    rate_key   varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    unique_key varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    gather_key varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    line       varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    index1     varbinary(768) NOT NULL DEFAULT '?',
    index2     varbinary(768) NOT NULL DEFAULT (SPACE(0)),
    index3     varbinary(768) NOT NULL DEFAULT (SPACE(0)),
    caller     varbinary(768) NOT NULL DEFAULT (SPACE(0)),
    wait_key   varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    id         longblob NOT NULL DEFAULT (SPACE(0)),
    command    longblob NOT NULL,
    metadata   longblob NOT NULL DEFAULT (SPACE(0)),
    payload    longblob NOT NULL,
    INDEX asyncgen_messages_due (topic, state, due, seq),
    INDEX asyncgen_messages_id (id(64)),
    INDEX asyncgen_messages_expiry (keep_until),
    INDEX asyncgen_messages_order (order_key, turn, seq),
    INDEX asyncgen_messages_unique (unique_key, seq),
    INDEX asyncgen_messages_gather (gather_key, start_at, seq),
    INDEX asyncgen_messages_overdue (expires_at, seq),
    INDEX asyncgen_messages_line (line, topic, priority, since, seq),
    INDEX asyncgen_messages_batch (batch),
    INDEX asyncgen_messages_index1 (index1, topic, seq),
    INDEX asyncgen_messages_index2 (index2, topic, seq),
    INDEX asyncgen_messages_index3 (index3, topic, seq),
    INDEX asyncgen_messages_caller (caller, topic, seq),
    INDEX asyncgen_messages_wait (wait_key, seq),
    INDEX asyncgen_messages_attempt (attempt, state)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_history (
    seq          bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    kind         bigint NOT NULL,
    sent         bigint NOT NULL,
    started      bigint NOT NULL,
    ended        bigint NOT NULL,
    expires      bigint NOT NULL,
    ticket_until bigint NOT NULL,
    attempts     integer NOT NULL,
    steps        integer NOT NULL,
    limited      tinyint NOT NULL,
    service      varbinary(1024) NOT NULL,
    topic        varbinary(1024) NOT NULL,
    state        varbinary(32) NOT NULL,
    batch        varbinary(255) NOT NULL,
    index1       varbinary(768) NOT NULL,
    index2       varbinary(768) NOT NULL,
    index3       varbinary(768) NOT NULL,
    caller       varbinary(768) NOT NULL,
    journal      varbinary(32) NOT NULL,
    parent       varbinary(255) NOT NULL,
    id           longblob NOT NULL,
    command      longblob NOT NULL,
    metadata     longblob NOT NULL,
    error        longblob NOT NULL,
    result       longblob NOT NULL,
    payload      longblob NOT NULL,
    INDEX asyncgen_history_id (id(64)),
    INDEX asyncgen_history_expiry (service, limited, expires),
    INDEX asyncgen_history_kind (kind, ended, seq),
    INDEX asyncgen_history_batch (batch, ended, seq),
    INDEX asyncgen_history_parent (parent, ended, seq),
    INDEX asyncgen_history_index1 (index1, ended, seq),
    INDEX asyncgen_history_index2 (index2, ended, seq),
    INDEX asyncgen_history_index3 (index3, ended, seq),
    INDEX asyncgen_history_caller (caller, ended, seq)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_steps (
    journal varbinary(32) NOT NULL,
    number  integer NOT NULL,
    erased  tinyint NOT NULL,
    service varbinary(1024) NOT NULL,
    index1  varbinary(768) NOT NULL,
    index2  varbinary(768) NOT NULL,
    index3  varbinary(768) NOT NULL,
    head    longblob NOT NULL,
    body    longblob NOT NULL,
    PRIMARY KEY (journal, number),
    INDEX asyncgen_steps_index1 (index1),
    INDEX asyncgen_steps_index2 (index2),
    INDEX asyncgen_steps_index3 (index3)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_gates (
    name          varbinary(32) NOT NULL PRIMARY KEY,
    running       bigint NOT NULL,
    spent         bigint NOT NULL,
    step          bigint NOT NULL,
    starter       bigint NOT NULL,
    doubt         bigint NOT NULL,
    snoozed_until bigint NOT NULL,
    probe         bigint NOT NULL,
    passed_normal bigint NOT NULL,
    passed_low    bigint NOT NULL,
    expires       bigint NOT NULL,
    topics        blob NOT NULL,
    INDEX asyncgen_gates_expiry (expires)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_cancellations (
    row_seq bigint NOT NULL PRIMARY KEY,
    row_id  longblob NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- written rises with each change, and so tells which of two readings of a record is the later.
CREATE TABLE IF NOT EXISTS asyncgen_state (
    name    varbinary(2700) NOT NULL PRIMARY KEY,
    version bigint NOT NULL,
    expires bigint NOT NULL,
    written bigint NOT NULL DEFAULT 0,
    owner   blob NOT NULL,
    value   longblob NOT NULL,
    INDEX asyncgen_state_expiry (expires)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_schema (
    only_row tinyint NOT NULL DEFAULT 1 PRIMARY KEY,
    version  integer NOT NULL,
    id       varbinary(36) NOT NULL
) ENGINE = InnoDB;
INSERT INTO asyncgen_schema (version, id) VALUES (0, uuid()) ON DUPLICATE KEY UPDATE only_row = 1;

UPDATE asyncgen_schema SET version = 3 WHERE version < 3;
DELETE FROM asyncgen_schema;
INSERT INTO asyncgen_schema VALUES (1, 3, '6353920e-0885-11f2-9662-02fc00000001');
INSERT INTO asyncgen_messages VALUES (3, 1578173140239164, 0, 1578173140219586, 1578173140225209, 0, -1, 0, 0, 0, 0, NULL, 0, 1, 8, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', 'order/mO9fWyrk0MlDkltwS0mM3i', '', '', '', '', '', 'customer=c2', '', '', '', '', '01a2e297-f8fa-7a2d-a2e3-efe877f17021', 'book', 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.21866308Z&async-key-order=k&async-index-customer=c2&async-dead-attempts=1&async-holds=true&async-dead-reason=permanent&async-dead-at=2020-01-04T21%3A25%3A40.231508217Z&async-dead-error=out+of+paper&async-failures=%5B%7B%22at%22%3A%222020-01-04T21%3A25%3A40.231508217Z%22%2C%22attempt%22%3A1%2C%22error%22%3A%22out+of+paper%22%2C%22worker%22%3A%22host%2F26830%22%7D%5D', '{"customer":"c2","note":"k","n":3}');
INSERT INTO asyncgen_messages VALUES (4, 1578173140221609, 0, 1578173140221609, 0, 0, 0, 0, 1578173140221609, 0, 0, NULL, 0, 1, 6, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', 'AZ_k5iYL', 'order/mO9fWyrk0MlDkltwS0mM3i', '', '', '', '', 'order/mO9fWyrk0MlDkltwS0mM3i', 'customer=c2', '', '', '', '', '01a2e297-f8fc-7102-8389-9397221b88a4', 'book', 'async-sent=2020-01-04T21%3A25%3A40.22006014Z&async-key-order=k&async-index-customer=c2&async-version=1', '{"customer":"c2","note":"k","n":4}');
INSERT INTO asyncgen_messages VALUES (5, 4324569940244589, 0, 1578173140222088, 1578173140232302, 0, 0, 0, 0, 0, 0, NULL, 0, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e297-f8fe-7084-9998-848db2ef9e2c', 'do', 'async-due=2107-01-15T21%3A25%3A40.243353989Z&async-version=1&async-sent=2020-01-04T21%3A25%3A40.222029783Z&async-has-progress=true&async-attempt=2&async-last-error=busy&async-failures=%5B%7B%22at%22%3A%222020-01-04T21%3A25%3A40.243353989Z%22%2C%22attempt%22%3A1%2C%22error%22%3A%22busy%22%2C%22worker%22%3A%22host%2F26830%22%7D%5D', '{"n":5}');
INSERT INTO asyncgen_messages VALUES (7, 4324569940227851, 0, 1578173140230558, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '01a2e297-f8fe-77cf-97c7-f09272a5b5c7', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e297-f8fe-7868-b83b-d90ca799460d', 'do', 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.222549879Z&async-batch=01a2e297-f8fe-77cf-97c7-f09272a5b5c7&async-due=2107-01-15T21%3A25%3A40.222549879Z', '{"n":7}');
INSERT INTO asyncgen_messages VALUES (8, 4323792340244172, 0, 1578173140243190, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop reminders', '', '', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e297-f90d-7b07-8d43-03d89d06dbc2', '', 'async-schedule=yearly&async-due=2107-01-06T21%3A25%3A40.237720305Z', '');
INSERT INTO asyncgen_messages VALUES (10, 4325433940303340, 0, 1578173140246929, 1578173140250562, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 'shop', '', '', '', '', '', '', '', '', '', 'key=awaits', '', '', '', 'await/WCli-DPk8_lUuhaWaUHmkA', '01a2e297-f916-7889-8e77-0e240bd00735', 'plan', 'async-index-key=awaits&async-tracked=true&async-version=1&async-steps=3&async-store=6353920e-0885-11f2-9662-02fc00000001&async-attempt=1&async-sent=2020-01-04T21%3A25%3A40.24655428Z&async-waits-for=the+signal+packed+with+the+key+%22awaits%22', '{"key":"awaits","n":11}');
INSERT INTO asyncgen_messages VALUES (12, 4326297940255279, 0, 1578173140251876, 1578173140255178, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', 'parcel=second', '', '', '', 'signal/Ik_hn9P1OlEHaZqMBqmOuv', '01a2e297-f91b-73aa-9da2-b3d24616549a', 'packed', 'async-attempt=1&async-arrived=2020-01-04T21%3A25%3A40.251876Z&async-sent=2020-01-04T21%3A25%3A40.251235858Z&async-index-parcel=second&async-key-signal=early&async-version=1', '{"key":"early","parcel":"second"}');
INSERT INTO asyncgen_messages VALUES (16, 4325433943353483, 0, 1578173143343867, 1578173143347725, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 'shop', '', '', '', '', '', '', '', '', '', 'key=sleeps', '', '', '', 'time', '01a2e298-052f-76ed-88df-ad2aaa9772f3', 'plan', 'async-waits-for=the+end+of+its+sleep+%22rest%22&async-store=6353920e-0885-11f2-9662-02fc00000001&async-steps=3&async-index-key=sleeps&async-version=2&async-sent=2020-01-04T21%3A25%3A43.343449759Z&async-attempt=1&async-tracked=true', '"TDWYuTMdfKkNUrwO/YS1B046Sbb9WJzNZqBFj/R6zmBtR8wArDiM92F80B5krLNO0CDa"');
INSERT INTO asyncgen_messages VALUES (18, 1578173145426986, 0, 1578173145426986, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', 'key=early', '', '', '', '', '01a2e298-0d51-7517-907c-50e50693551d', 'plan', 'async-steps=0&async-index-key=early&async-tracked=true&async-store=6353920e-0885-11f2-9662-02fc00000001&async-version=1&async-sent=2020-01-04T21%3A25%3A45.42532496Z', '{"key":"early","n":13}');
INSERT INTO asyncgen_messages VALUES (19, 1578173145459890, 0, 1578173145459890, 0, 0, 0, 1578173145459891, 0, 0, 26, NULL, 1, 1, 5, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', 'tqiopYvP', '', '', '', '', 'gather/WL6Viu0km1qUiJ33xWnTGB', '', '', '', '', '', '', '01a2e298-0d73-7b97-b815-03a37e8485c5', 'few', 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.45974933Z', '{"tenant":"a","docs":[14]}');
INSERT INTO asyncgen_messages VALUES (20, 1578173145486189, 0, 1578173145486189, 0, 0, 0, 1578173145486190, 0, 0, 26, NULL, 1, 1, 5, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', 'tqiopYvP', '', '', '', '', 'gather/WL6Viu0km1qUiJ33xWnTGB', '', '', '', '', '', '', '01a2e298-0d8d-7807-8704-9f681434ddab', 'few', 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.485519543Z', '{"tenant":"a","docs":[15]}');
INSERT INTO asyncgen_messages VALUES (21, 1578173145492252, 0, 1578173145492252, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e298-0d92-7d33-8f44-2aefb97345d3', 'do', 'async-version=2&async-sent=2020-01-04T21%3A25%3A45.490860758Z', '"o5gG5Cb/NGg0psK1WKuUyp947JZWj9bs7zVd/zYotCRb73aa"');
INSERT INTO asyncgen_messages VALUES (22, 1578173145493712, 0, 1578173145493712, 0, 0, 0, 0, 0, 0, 0, NULL, 0, 1, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e298-0d95-7714-9219-18cfc3489b45', 'text', 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.493450895Z', '{"n":17,"text":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"}');
INSERT INTO asyncgen_messages VALUES (23, 1578173145494943, 0, 1578173145494943, 0, 0, 0, 0, 0, 1578173445494865, 0, NULL, 0, 1, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e298-0d96-7d48-9219-ab8c668ebda1', 'code', 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.494865568Z&async-expires-after=300000', '{"n":18}');
INSERT INTO asyncgen_messages VALUES (24, 1578173145498563, 0, 1578173145495689, 0, 0, 0, 0, 0, 0, 0, 4326297945498563, 0, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 'shop', '', '', '', '', '', '', '', '', '', '', '', '', '', '', '01a2e298-0d97-76d9-b3aa-017ed5db1db8', 'do', 'async-version=1&async-sent=2020-01-04T21%3A25%3A45.495430968Z&async-tracked=true&async-store=6353920e-0885-11f2-9662-02fc00000001', '{"n":19}');
INSERT INTO asyncgen_history VALUES (1, 3493140068505983770, 1578173139210581, 1578173139232878, 1578173139235058, 4323965139235058, 1578173139235058, 2, 0, 1, 'shop', 'shop', 'succeeded', '', 'customer=c1', '', '', '', '', '', '01a2e297-f509-7dbb-a4fb-ddf8e3330ee0', 'mail', 'async-version=1&async-sent=2020-01-04T21%3A25%3A39.209895137Z&async-index-customer=c1&async-attempt=2&async-last-error=busy&async-failures=%5B%7B%22at%22%3A%222020-01-04T21%3A25%3A39.219350597Z%22%2C%22attempt%22%3A1%2C%22error%22%3A%22busy%22%2C%22worker%22%3A%22host%2F26830%22%7D%5D&async-due=2020-01-04T21%3A25%3A39.229350597Z', '', '', '{"customer":"c1","note":"","n":1}');
INSERT INTO asyncgen_history VALUES (2, 6391169897791125906, 1578173140216864, 1578173140220834, 1578173140227015, 4331481940227015, 4324310740227015, 1, 0, 0, 'shop', 'shop.heavy', 'succeeded', '', 'customer=c1', 'invoice=2', '', '', '', '', '01a2e297-f8f5-7873-b189-de32a2a607d2', 'bill', 'async-version=1&async-index-customer=c1&async-index-invoice=2&async-store=6353920e-0885-11f2-9662-02fc00000001&async-dedupe=shop%2Fdedupe%2Fbill%2F623210167553939c87ed8c5f2bfe0b3e0684e12c3a3dd2513613c4e67263b5a1&async-sent=2020-01-04T21%3A25%3A40.21354859Z&async-tracked=true&async-dedupe-until=2107-01-08T21%3A25%3A40.213561625Z', '', '"c1  2"', '{"customer":"c1","note":"","n":2}');
INSERT INTO asyncgen_history VALUES (3, 4195009462037289397, 1578173140230558, 1578173140239164, 1578173140245843, 4323965140245843, 1578173140245843, 1, 0, 1, 'shop', 'shop', 'succeeded', '01a2e297-f8fe-77cf-97c7-f09272a5b5c7', '', '', '', '', '', '', '01a2e297-f8fe-77dd-90d7-e2baa204d64f', 'do', 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.222514041Z&async-batch=01a2e297-f8fe-77cf-97c7-f09272a5b5c7', '', '', '{"n":6}');
INSERT INTO asyncgen_history VALUES (4, 7685336454649322539, 1578173140259935, 1578173140264285, 1578173140266864, 4323965140266864, 1578173140266864, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e297-f913-78ed-a47a-dcf201821209', '', '01a2e297-f913-78ed-a47a-dcf201821209', '01a2e297-f91e-72d3-966e-14d512465b94', 'charge', 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.254157327Z&async-priority=high&async-parent=01a2e297-f913-78ed-a47a-dcf201821209&async-caller=01a2e297-f913-78ed-a47a-dcf201821209&async-answers=fjeyqch9hk.9+1+0&async-awaited=true', '', '20', '{"key":"ended","n":10}');
INSERT INTO asyncgen_history VALUES (5, 47541511356769055, 1578173140250214, 1578173140276988, 1578173140280639, 4323965140280639, 1578173140280639, 0, 0, 1, 'shop', 'shop', 'succeeded', '', 'parcel=first', '', '', '', '', '', '01a2e297-f91a-7201-88be-aa1f9291b273', 'packed', 'async-attempt=1&async-arrived=2020-01-04T21%3A25%3A40.250214Z&async-sent=2020-01-04T21%3A25%3A40.250125476Z&async-index-parcel=first&async-key-signal=ended&async-version=1', '', '', '{"key":"ended","parcel":"first"}');
INSERT INTO asyncgen_history VALUES (6, 123078308218136374, 1578173140246088, 1578173140246746, 1578173140291920, 4324310740291920, 4324310740291920, 1, 4, 0, 'shop', 'shop', 'succeeded', '', 'key=ended', '', '', '', 'fjeyqch9hk.9', '', '01a2e297-f913-78ed-a47a-dcf201821209', 'plan', 'async-version=1&async-sent=2020-01-04T21%3A25%3A40.243577819Z&async-steps=0&async-index-key=ended&async-tracked=true&async-store=6353920e-0885-11f2-9662-02fc00000001', '', '20', '{"key":"ended","n":10}');
INSERT INTO asyncgen_history VALUES (7, 7685336454649322539, 1578173140264034, 1578173140291259, 1578173140295899, 4323965140295899, 1578173140295899, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e297-f916-7889-8e77-0e240bd00735', '', '01a2e297-f916-7889-8e77-0e240bd00735', '01a2e297-f920-75a1-a05d-68ec28e0db9d', 'charge', 'async-sent=2020-01-04T21%3A25%3A40.256366058Z&async-priority=high&async-parent=01a2e297-f916-7889-8e77-0e240bd00735&async-caller=01a2e297-f916-7889-8e77-0e240bd00735&async-answers=fjeyqcha4x.a+1+0&async-awaited=true&async-version=1', '', '22', '{"key":"awaits","n":11}');
INSERT INTO asyncgen_history VALUES (8, 5487650446956191449, 1578173140285299, 1578173140291259, 1578173140300008, 4323965140300008, 1578173140300008, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e297-f913-78ed-a47a-dcf201821209', '', '01a2e297-f913-78ed-a47a-dcf201821209', '01a2e297-f93c-75e4-86c7-3fa43227e44d', 'notify', 'async-parent=01a2e297-f913-78ed-a47a-dcf201821209&async-caller=01a2e297-f913-78ed-a47a-dcf201821209&async-version=1&async-sent=2020-01-04T21%3A25%3A40.284381832Z', '', '', '{"key":"ended","n":10}');
INSERT INTO asyncgen_history VALUES (9, 7685336454649322539, 1578173143350132, 1578173143350480, 1578173143351895, 4323965143351895, 1578173143351895, 1, 0, 1, 'shop', 'shop', 'succeeded', '', '', '', '', '@01a2e298-052f-76ed-88df-ad2aaa9772f3', '', '01a2e298-052f-76ed-88df-ad2aaa9772f3', '01a2e298-0535-773a-9a46-0d0d93162bf6', 'charge', 'async-version=2&async-sent=2020-01-04T21%3A25%3A43.349470899Z&async-priority=high&async-parent=01a2e298-052f-76ed-88df-ad2aaa9772f3&async-caller=01a2e298-052f-76ed-88df-ad2aaa9772f3&async-answers=fjeyqebnqz.g+1+0&async-awaited=true', '', 'encrypted:nMT7q9c19x3w19QbZArnC0LrCnCDKjNa/fFh1EXS8Dud0DrC2vJpQWI=', '"B7oPd8+a2LMRh/DLofmKSGhKyDuPB071akennZ9Cc+JxlOBcyAJcNI7MBBvtUiZ4V3PC"');
INSERT INTO asyncgen_steps VALUES ('fjeyqch9hk.9', 0, 0, 'shop', '', '', '', '{"kind":"step","names":["quote"],"started":"2020-01-04T21:25:40.250475443Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:40.250482917Z"}}', '{"result":true}');
INSERT INTO asyncgen_steps VALUES ('fjeyqch9hk.9', 2, 0, 'shop', '', '', '', '{"kind":"call","names":["charge"],"id":"01a2e297-f91e-72d3-966e-14d512465b94","started":"2020-01-04T21:25:40.254193585Z"}', '{"result":{"key":"ended","n":10}}');
INSERT INTO asyncgen_steps VALUES ('fjeyqch9hk.9', 3, 0, 'shop', '', '', '', '{"state":"succeeded","ended":"2020-01-04T21:25:40.266214405Z"}', '{"result":20}');
INSERT INTO asyncgen_steps VALUES ('fjeyqch9hk.9', 4, 0, 'shop', '', '', '', '{"kind":"await","names":["packed"],"started":"2020-01-04T21:25:40.271215794Z","until":"2107-01-25T21:25:40.271215794Z"}', '{"result":"ended"}');
INSERT INTO asyncgen_steps VALUES ('fjeyqch9hk.9', 5, 0, 'shop', 'parcel=first', '', '', '{"state":"succeeded","ended":"2020-01-04T21:25:40.280015544Z","id":"01a2e297-f91a-7201-88be-aa1f9291b273"}', '{"result":{"key":"ended","parcel":"first"}}');
INSERT INTO asyncgen_steps VALUES ('fjeyqch9hk.9', 6, 0, 'shop', '', '', '', '{"kind":"send","names":["notify","tell"],"id":"01a2e297-f93c-75e4-86c7-3fa43227e44d","started":"2020-01-04T21:25:40.284391961Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:40.284391961Z"}}', '{"result":{"key":"ended","n":10}}');
INSERT INTO asyncgen_steps VALUES ('fjeyqcha4x.a', 0, 0, 'shop', '', '', '', '{"kind":"step","names":["quote"],"started":"2020-01-04T21:25:40.252009179Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:40.252014729Z"}}', '{"result":true}');
INSERT INTO asyncgen_steps VALUES ('fjeyqcha4x.a', 2, 0, 'shop', '', '', '', '{"kind":"call","names":["charge"],"id":"01a2e297-f920-75a1-a05d-68ec28e0db9d","started":"2020-01-04T21:25:40.256392187Z"}', '{"result":{"key":"awaits","n":11}}');
INSERT INTO asyncgen_steps VALUES ('fjeyqcha4x.a', 3, 0, 'shop', '', '', '', '{"state":"succeeded","ended":"2020-01-04T21:25:40.292966589Z"}', '{"result":22}');
INSERT INTO asyncgen_steps VALUES ('fjeyqcha4x.a', 4, 0, 'shop', '', '', '', '{"kind":"await","names":["packed"],"started":"2020-01-04T21:25:40.300933999Z","until":"2107-01-25T21:25:40.300933999Z"}', '{"result":"awaits"}');
INSERT INTO asyncgen_steps VALUES ('fjeyqebnqz.g', 0, 0, 'shop', '', '', '', '{"kind":"step","names":["quote"],"started":"2020-01-04T21:25:43.34873544Z","answer":{"state":"succeeded","ended":"2020-01-04T21:25:43.348741061Z"}}', '{"encrypted":"LmFMncpBLs1zRrNOk7jnEUWpJTFSxZURmu+EJ82PMOQSgBdh0OTzxL99Kw=="}');
INSERT INTO asyncgen_steps VALUES ('fjeyqebnqz.g', 2, 0, 'shop', '', '', '', '{"kind":"call","names":["charge"],"id":"01a2e298-0535-773a-9a46-0d0d93162bf6","started":"2020-01-04T21:25:43.349480888Z"}', '{"encrypted":"J5/Ah3E0ngWHo/XGDF27ycKQgAdUnwqi33n80yRRoz0Kuo55RIlRmLJYW5uCzTyKw1pFjCJ86B3uLpEpHVg="}');
INSERT INTO asyncgen_steps VALUES ('fjeyqebnqz.g', 3, 0, 'shop', '', '', '', '{"state":"succeeded","ended":"2020-01-04T21:25:43.351413151Z"}', '{"encrypted":"nMT7q9c19x3w19QbZArnC0LrCnCDKjNa/fFh1EXS8Dud0DrC2vJpQWI="}');
INSERT INTO asyncgen_steps VALUES ('fjeyqebnqz.g', 4, 0, 'shop', '', '', '', '{"kind":"sleep","names":["rest"],"started":"2020-01-04T21:25:43.352389472Z","until":"2107-01-25T21:25:43.352389472Z"}', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f8f8-7101-8c58-689e8f3e5e0f', 1, 1578173740217970, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f914-78d2-83e6-2ac847ca4c99', 1, 1578173740247153, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f916-79d5-a4cb-e27f688b3840', 1, 1578173740248082, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f923-767a-9200-06cb4de75042', 1, 1578173740261033, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f927-7974-b601-fac0b97ebbc1', 1, 1578173740265115, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e297-f93c-7ea5-bcc4-fce9afa24a83', 1, 1578173740286457, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-052f-788c-a932-8588ab59bd2e', 1, 1578173743345121, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-0535-7f2f-9d98-9294bbbe4692', 1, 1578173743351237, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-0d52-7cb5-895a-2df2d3591bf8', 1, 1578173745428168, 0, '', '');
INSERT INTO asyncgen_state VALUES ('/receipt/01a2e298-0d97-7871-9467-2c0c04dd2842', 1, 1578173745496771, 0, '', '');
INSERT INTO asyncgen_state VALUES ('shop/activity/3600/1799096400', 2, 4323795945388353, 1578173145387353, '', '{"commands":{"bill":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000013516,"max_seconds":0.000013516},"book":{"sent":2,"succeeded":0,"rejected":0,"failed":1,"dead":1,"seconds":0.00002137,"max_seconds":0.00002137},"charge":{"sent":3,"succeeded":3,"rejected":0,"failed":0,"dead":0,"seconds":0.000026668999999999998,"max_seconds":0.000011391},"do":{"sent":3,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.0035264429999999998,"max_seconds":0.003519239},"mail":{"sent":1,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.000026770999999999998,"max_seconds":0.000013576},"notify":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000012303,"max_seconds":0.000012303},"packed":{"sent":2,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"plan":{"sent":3,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.09076812100000001,"max_seconds":0.050237311}}}');
INSERT INTO asyncgen_state VALUES ('shop/activity/60/1799097900', 2, 1578176745388353, 1578173145387353, '', '{"commands":{"bill":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000013516,"max_seconds":0.000013516},"book":{"sent":2,"succeeded":0,"rejected":0,"failed":1,"dead":1,"seconds":0.00002137,"max_seconds":0.00002137},"charge":{"sent":3,"succeeded":3,"rejected":0,"failed":0,"dead":0,"seconds":0.000026668999999999998,"max_seconds":0.000011391},"do":{"sent":3,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.0035264429999999998,"max_seconds":0.003519239},"mail":{"sent":1,"succeeded":1,"rejected":0,"failed":1,"dead":0,"seconds":0.000026770999999999998,"max_seconds":0.000013576},"notify":{"sent":1,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.000012303,"max_seconds":0.000012303},"packed":{"sent":2,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"plan":{"sent":3,"succeeded":1,"rejected":0,"failed":0,"dead":0,"seconds":0.09076812100000001,"max_seconds":0.050237311}}}');
INSERT INTO asyncgen_state VALUES ('shop/batch/01a2e297-f8fe-77cf-97c7-f09272a5b5c7', 1, 4952697940227721, 1578173140226721, '', '{"total":2,"created":"2020-01-04T21:25:40.222555559Z","then":{"command":"do","queue":"main","payload":"{\\"n\\":8}"}}');
INSERT INTO asyncgen_state VALUES ('shop/control/service', 2, 4952697940264389, 1578173140263389, '', '{"commands":{"ask":{"service":"testjobs.Jobs","queue":"main"},"bill":{"service":"testjobs.Customers","queue":"heavy","indexes":"customer=%2Fcustomer&invoice=%2Fn"},"book":{"service":"testjobs.Customers","queue":"main","flow":true,"indexes":"customer=%2Fcustomer"},"charge":{"service":"testjobs.Tasks","queue":"main"},"do":{"service":"testjobs.Jobs","queue":"main","was":"did"},"greet":{"service":"testjobs.Customers","queue":"main"},"heavy":{"service":"testjobs.Jobs","queue":"heavy"},"mail":{"service":"testjobs.Customers","queue":"main","indexes":"customer=%2Fcustomer"},"note":{"service":"testjobs.Jobs","queue":"main"},"notify":{"service":"testjobs.Tasks","queue":"main","was":"tell"},"packed":{"service":"testjobs.Events","queue":"main","signal":true,"indexes":"parcel=%2Fparcel"},"pay":{"service":"testjobs.Customers","queue":"main","indexes":"customer=%2Fcustomer"},"plan":{"service":"testjobs.Plans","queue":"main","workflow":true,"indexes":"key=%2Fkey"},"plan.limited":{"service":"testjobs.Plans","queue":"main","flow":true,"keyless":true,"workflow":true,"limit":{"set":true,"number":1},"rate":{"set":true,"number":3}},"plan.ordered":{"service":"testjobs.Plans","queue":"main","flow":true,"workflow":true,"group":"turns"},"plan.unique":{"service":"testjobs.Plans","queue":"main","flow":true,"workflow":true},"refund":{"service":"testjobs.Tasks","queue":"main"},"text":{"service":"testjobs.Jobs","queue":"main"},"thrice":{"service":"testjobs.Jobs","queue":"main"},"turn":{"service":"testjobs.Tasks","queue":"main","flow":true,"group":"turns"}},"limits":{"plan.limited":{"":{"limit":2}}}}');
INSERT INTO asyncgen_state VALUES ('shop/dedupe/bill/623210167553939c87ed8c5f2bfe0b3e0684e12c3a3dd2513613c4e67263b5a1', 1, 4323965140219474, 1578173140229485, '01a2e297-f8f5-7873-b189-de32a2a607d2', '{"id":"01a2e297-f8f5-7873-b189-de32a2a607d2","arguments":"1d75747141beae314379c1cd69a42ce9fc88bbe239b327657ef21c11b3f80c03","tracked":true,"until":"2107-01-08T21:25:40.213561625Z"}');
INSERT INTO asyncgen_state VALUES ('shop/open-batch/01a2e297-f8fe-77cf-97c7-f09272a5b5c7', 1, 4952697940228327, 1578173140227327, '', '');
INSERT INTO asyncgen_state VALUES ('shop/progress/01a2e297-f8fe-7084-9998-848db2ef9e2c', 1578173140235849, 4355241940239043, 1578173140238043, '01a2e297-f8fe-7084-9998-848db2ef9e2c', '{"done":3,"total":10,"cursor":"cm93IDM=","of":"11d0a896"}');
INSERT INTO asyncgen_state VALUES ('shop/schedule/yearly', 1, 4952697940241106, 1578173140240106, '', '{"plan":{"cron":"0 7 1 6 *","instances":1},"template":{"command":"do","queue":"main","payload":"{\\"n\\":9}"},"through":"2020-01-04T21:25:40.237712831Z","reminder":"01a2e297-f90d-7b07-8d43-03d89d06dbc2","remind_at":"2107-01-06T21:25:40.237720305Z"}');
INSERT INTO asyncgen_state VALUES ('shop/scheduled/do/yearly', 1, 4952697940241106, 1578173140240106, '', 'yearly');
INSERT INTO asyncgen_state VALUES ('shop/tally/01a2e297-f8fe-77cf-97c7-f09272a5b5c7/succeeded/15', 1, 4952697940247175, 1578173140246175, '', '');
INSERT INTO asyncgen_state VALUES ('shop/worker/01a2e297-f503-7afa-a00e-0bda5c3301d8', 2, 1578173263267867, 1578173143266867, '', '{"id":"01a2e297-f503-7afa-a00e-0bda5c3301d8","host":"host","pid":26830,"build":"github.com/asyncgen/asyncgen/internal/testing/upgradetest.test (devel)","queues":["heavy","main"],"workers":{"heavy":16,"main":16},"started":"2020-01-04T21:25:39.204774034Z","seen":"2020-01-04T21:25:43.266368451Z","commands":["ask","bill","book","charge","did","do","greet","heavy","mail","note","notify","packed","pay","plan","plan.limited","plan.ordered","plan.unique","refund","tell","text","thrice","turn"],"stopped":true}');
INSERT INTO asyncgen_state VALUES ('shop/worker/01a2e298-0522-7f35-b343-f000eea70d27', 2, 1578173265347246, 1578173145346246, '', '{"id":"01a2e298-0522-7f35-b343-f000eea70d27","host":"host","pid":26830,"build":"github.com/asyncgen/asyncgen/internal/testing/upgradetest.test (devel)","queues":["heavy","main"],"workers":{"heavy":16,"main":16},"started":"2020-01-04T21:25:43.333348037Z","seen":"2020-01-04T21:25:45.345337523Z","commands":["ask","bill","book","charge","did","do","greet","heavy","mail","note","notify","packed","pay","plan","plan.limited","plan.ordered","plan.unique","refund","tell","text","thrice","turn"],"stopped":true}');
