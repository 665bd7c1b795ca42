-- Each statement commits by itself, and may be run again. Texts are binary, so that no collation makes two of them equal.
-- SPACE(0) is an empty default that MySQL 8.0 takes, and that no mode of MariaDB reads as null.
CREATE TABLE IF NOT EXISTS asyncgen_messages (
    seq        bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    due        bigint NOT NULL DEFAULT ({now}),
    token      bigint NOT NULL DEFAULT 0,
    sent       bigint NOT NULL DEFAULT ({now}),
    started    bigint NOT NULL DEFAULT 0,
    stamp      bigint NOT NULL DEFAULT 0,
    turn       bigint NOT NULL DEFAULT 0,
    start_at   bigint NOT NULL DEFAULT 0,
    since      bigint NOT NULL DEFAULT 0,
    keep_until bigint,
    attempt    integer NOT NULL DEFAULT 1,
    state      tinyint NOT NULL DEFAULT 3,
    priority   tinyint NOT NULL DEFAULT 0,
    own        tinyint NOT NULL DEFAULT 0,
    once       tinyint NOT NULL DEFAULT 0,
    debounced  tinyint NOT NULL DEFAULT 0,
    is_nested  tinyint NOT NULL DEFAULT 0,
    compared   tinyint NOT NULL DEFAULT 0,
    replaced   tinyint NOT NULL DEFAULT 0,
    topic      varbinary(1024) NOT NULL,
    target     varbinary(1024) NOT NULL DEFAULT (SPACE(0)),
    batch      varbinary(255) NOT NULL DEFAULT (SPACE(0)),
    mark       varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    order_key  varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    limit_key  varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    rate_key   varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    unique_key varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    line       varbinary(32) NOT NULL DEFAULT (SPACE(0)),
    id         longblob NOT NULL DEFAULT (SPACE(0)),
    command    longblob NOT NULL,
    metadata   longblob NOT NULL DEFAULT (SPACE(0)),
    payload    longblob NOT NULL,
    INDEX asyncgen_messages_due (topic, state, due, seq),
    INDEX asyncgen_messages_id (id(64)),
    INDEX asyncgen_messages_expiry (keep_until),
    INDEX asyncgen_messages_order (order_key, turn, seq),
    INDEX asyncgen_messages_unique (unique_key, seq),
    INDEX asyncgen_messages_line (line, topic, priority, since, seq),
    INDEX asyncgen_messages_batch (batch)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS asyncgen_history (
    seq      bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    sent     bigint NOT NULL,
    started  bigint NOT NULL,
    ended    bigint NOT NULL,
    expires  bigint NOT NULL,
    attempts integer NOT NULL,
    tracked  tinyint NOT NULL,
    service  varbinary(1024) NOT NULL,
    topic    varbinary(1024) NOT NULL,
    state    varbinary(32) NOT NULL,
    batch    varbinary(255) NOT NULL,
    id       longblob NOT NULL,
    command  longblob NOT NULL,
    metadata longblob NOT NULL,
    payload  longblob NOT NULL,
    result   longblob NOT NULL,
    error    longblob NOT NULL,
    INDEX asyncgen_history_id (id(64)),
    INDEX asyncgen_history_expiry (service, tracked, expires)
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
