-- This is the index of tracking numbers. It is a table, since SQLite can build an index only while nobody else writes.
CREATE TABLE IF NOT EXISTS asyncgen_ids (
    id  BLOB NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (id, seq)
) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS asyncgen_ids_insert AFTER INSERT ON asyncgen_messages BEGIN
    INSERT OR IGNORE INTO asyncgen_ids VALUES (CAST(new.id AS BLOB), new.seq);
END;
CREATE TRIGGER IF NOT EXISTS asyncgen_ids_update AFTER UPDATE OF id ON asyncgen_messages WHEN new.id <> old.id BEGIN
    UPDATE OR REPLACE asyncgen_ids SET id = CAST(new.id AS BLOB) WHERE id = CAST(old.id AS BLOB) AND seq = old.seq;
END;
CREATE TRIGGER IF NOT EXISTS asyncgen_ids_delete AFTER DELETE ON asyncgen_messages BEGIN
    DELETE FROM asyncgen_ids WHERE id = CAST(old.id AS BLOB) AND seq = old.seq;
END;
