-- This is the index of tracking numbers. The backend adds to it, in runs, the rows that stay for a while.
CREATE TABLE IF NOT EXISTS asyncgen_ids (
    run INTEGER NOT NULL,
    id  BLOB NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (run, id, seq)
) WITHOUT ROWID;
-- A message that has no ID is given one by its first worker.
CREATE TRIGGER IF NOT EXISTS asyncgen_ids_update AFTER UPDATE OF id ON asyncgen_messages WHEN new.id <> old.id BEGIN
    INSERT OR IGNORE INTO asyncgen_ids VALUES (0, CAST(new.id AS BLOB), new.seq);
END;
