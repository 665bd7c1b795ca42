-- Each statement commits by itself, and may be run again. Texts are binary, so that no collation makes two of them equal.
-- SPACE(0) is an empty default that MySQL 8.0 takes, and that no mode of MariaDB reads as null.
CREATE TABLE IF NOT EXISTS asyncgen_messages (
    seq      bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    due      bigint NOT NULL DEFAULT 0,
    lease    bigint NOT NULL DEFAULT 0,
    expires  bigint,
    topic    varbinary(1024) NOT NULL,
    id       longblob NOT NULL DEFAULT (SPACE(0)),
    command  longblob NOT NULL,
    metadata longblob NOT NULL DEFAULT (SPACE(0)),
    payload  longblob NOT NULL,
    INDEX asyncgen_messages_due (topic, due, seq),
    INDEX asyncgen_messages_expires (expires),
    INDEX asyncgen_messages_id (id(64))
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- written rises with each change, and so tells which of two readings of a record is the later.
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
