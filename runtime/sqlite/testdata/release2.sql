-- A database as the second release stores it, with its times set back. Every later release must open it, so it never changes.
-- asyncgen revision 1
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

UPDATE asyncgen_schema SET version = 1;
-- asyncgen revision 2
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
INSERT INTO asyncgen_records (key, version, value, expires) VALUES ('/revision', 2, x'', 9223372036854775807)
    ON CONFLICT (key) DO UPDATE SET version = excluded.version WHERE asyncgen_records.version < excluded.version;

UPDATE asyncgen_schema SET id = 'bc2ff406a59d448280d2200bb8fc44f1';
DELETE FROM asyncgen_records;
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (1, 'shop.dead', 1767254563907000, 0, NULL, CAST('00753dcb-1f6d-49a4-b512-0b0fbc589861' AS BLOB), CAST('ordered' AS BLOB), 'async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t&async-row=1&async-sent=2026-01-01T08%3A02%3A43.903722698Z&async-dead-at=2026-01-01T08%3A02%3A43.907583785Z&async-dead-attempts=1&async-dead-error=out+of+paper&async-version=1&async-dead-reason=permanent&async-holds=true&async-key-order=held', CAST('{"key":"held","n":1}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (2, 'shop flow/order/3yZOjP6MLd7ZaWPhm9cu4t/normal', 1767254563905000, 0, NULL, CAST('b3823425-0668-4cb8-9f29-2e00671b01a9' AS BLOB), CAST('ordered' AS BLOB), 'async-key-order=held&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t&async-version=1&async-sent=2026-01-01T08%3A02%3A43.904472391Z', CAST('{"key":"held","n":2}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (3, 'shop flow/order/3yZOjP6MLd7ZaWPhm9cu4t/normal', 1767254563907000, 0, NULL, CAST('53f3e586-d6a8-461d-9818-885800efb4b5' AS BLOB), CAST('ordered' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A43.906039655Z&async-key-order=held&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t', CAST('{"key":"held","n":3}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (5, 'shop', 1767258163913991, 0, NULL, CAST('f1bca03b-7210-489f-aa41-2a27dc3b7697' AS BLOB), CAST('do' AS BLOB), 'async-attempt=2&async-snoozes=1&async-due=2026-01-01T09%3A02%3A43.913261933Z&async-version=1&async-sent=2026-01-01T08%3A02%3A43.908964129Z', CAST('{"n":4}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (6, 'shop', 1767258163916980, 0, NULL, CAST('64973a69-f611-431d-9372-40e509351a19' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A43.909907926Z&async-attempt=2&async-last-error=busy&async-due=2026-01-01T09%3A02%3A43.916273871Z&async-tracked=true&async-store=bc2ff406a59d448280d2200bb8fc44f1', CAST('{"n":5}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (8, 'shop anchored', 1767258163914318, 0, NULL, CAST('811ab106-3df0-4aaf-8c55-b900d1e92c48' AS BLOB), CAST('do' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A43.913387027Z&async-batch=31338d73-1e8c-447d-9f52-dce15742a581&async-due=2026-01-01T09%3A02%3A43.913387027Z', CAST('{"n":7}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (9, 'shop reminders', 1767254565914994, 0, NULL, CAST('31338d73-1e8c-447d-9f52-dce15742a581' AS BLOB), CAST('' AS BLOB), 'async-batch=31338d73-1e8c-447d-9f52-dce15742a581&async-due=2026-01-01T08%3A02%3A45.914063504Z', CAST('' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (12, 'shop flow/inbox', 1767254565978101, 0, NULL, CAST('b067d8db-473a-47e3-9e2b-296e8b7dbf69' AS BLOB), CAST('both' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A44.925813473Z&async-key-rate=k&async-flow=S5gcErXZ+limit%2FkyFHYYgganXY6xJiog_RPC+rate%2FR1ECW9dC-1aXUww3YJ3ymA', CAST('{"key":"k","n":11}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (13, 'shop flow/sent', 1767254565188000, 0, NULL, CAST('9017d69f-4a48-4010-a02a-c55d2e617990' AS BLOB), CAST('ordered' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A45.188151714Z&async-key-order=sent&async-flow=TuXNl4eN+order%2F9PxsdhczWpHrortkE2jrnz', CAST('{"key":"sent","n":12}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (14, 'shop flow/sent', 1767254565188000, 0, NULL, CAST('ee6a5172-05cd-463f-a5e6-bd49699aa6fc' AS BLOB), CAST('ordered' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A45.188823682Z&async-key-order=sent&async-flow=TuXNl4eN+order%2F9PxsdhczWpHrortkE2jrnz', CAST('{"key":"sent","n":13}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (15, 'shop flow/inbox', 1767254565189000, 0, NULL, CAST('2943c37e-2606-42a4-9402-a8eb9b97e39f' AS BLOB), CAST('newest' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A45.189451798Z&async-key-unique=k&async-flow=tkeo5_PO+unique%2FpcnEmv6EoYOnCE-tXcTNDD', CAST('{"key":"k","n":14}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (16, 'shop flow/inbox', 1767254565190000, 0, NULL, CAST('e2bd3822-e122-412c-ad90-1798941bda1a' AS BLOB), CAST('newest' AS BLOB), 'async-sent=2026-01-01T08%3A02%3A45.190116121Z&async-key-unique=k&async-flow=tkeo5_PO+unique%2FpcnEmv6EoYOnCE-tXcTNDD&async-version=1', CAST('{"key":"k","n":15}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (17, 'shop flow/inbox', 1767254565190000, 0, NULL, CAST('24b72e1a-51fd-42c1-beeb-32c6e73eca06' AS BLOB), CAST('debounced' AS BLOB), 'async-version=1&async-sent=2026-01-01T08%3A02%3A45.190706707Z&async-debounce=30s&async-due=2026-01-01T08%3A03%3A15.190706707Z&async-key-unique=k&async-flow=9MJxBzUm+unique%2F3jBmD-vrtXzS1XrQkUPa-g', CAST('{"key":"k","n":16}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (18, 'shop flow/inbox', 1767254565191000, 0, NULL, CAST('1d0d3ac8-a545-431c-ae96-3e51bd585ece' AS BLOB), CAST('do' AS BLOB), 'async-priority=high&async-flow=47DEQpj8&async-version=1&async-sent=2026-01-01T08%3A02%3A45.191406797Z', CAST('{"n":17}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (19, 'shop.backlog.cancelled', 1767254565194000, 0, 4102444800000000, CAST('7c45c3f6-fe96-42af-bcde-fca716f1925a' AS BLOB), CAST('do' AS BLOB), 'async-store=bc2ff406a59d448280d2200bb8fc44f1&async-version=1&async-sent=2026-01-01T08%3A02%3A45.191999256Z&async-due=2026-01-01T09%3A02%3A45.191999256Z&async-tracked=true', CAST('{"n":18}' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (20, 'shop reminders', 1767340965206917, 0, NULL, CAST('dc155e51-7305-44a1-a4d3-3639c4531c85' AS BLOB), CAST('' AS BLOB), 'async-schedule=digest%2Facme&async-due=2026-01-02T08%3A02%3A45.206157487Z', CAST('' AS BLOB));
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (21, 'shop reminders', 1767258000000077, 0, NULL, CAST('14996b3b-20f6-47ca-9e60-edd1fdfaccfd' AS BLOB), CAST('' AS BLOB), 'async-due=2026-01-01T09%3A00%3A00Z&async-schedule=stopped', CAST('' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('/revision', 2, 9223372036854775807, CAST('' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/activity/3600/1767254400', 2, 4102444800000000, CAST('{"commands":{"both":{"dead":0,"failed":0,"max_seconds":0.000039444,"rejected":0,"seconds":0.000069601,"sent":3,"succeeded":2},"debounced":{"sent":1,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"do":{"dead":0,"failed":1,"max_seconds":0.000026099,"rejected":0,"seconds":0.000065973,"sent":6,"snoozed":1,"succeeded":1},"newest":{"sent":2,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"ordered":{"dead":1,"failed":1,"max_seconds":0.0000269,"rejected":0,"seconds":0.0000269,"sent":5,"succeeded":0}}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/activity/60/1767254520', 2, 4102444800000000, CAST('{"commands":{"both":{"dead":0,"failed":0,"max_seconds":0.000039444,"rejected":0,"seconds":0.000069601,"sent":3,"succeeded":2},"debounced":{"sent":1,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"do":{"dead":0,"failed":1,"max_seconds":0.000026099,"rejected":0,"seconds":0.000065973,"sent":6,"snoozed":1,"succeeded":1},"newest":{"sent":2,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"ordered":{"dead":1,"failed":1,"max_seconds":0.0000269,"rejected":0,"seconds":0.0000269,"sent":5,"succeeded":0}}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/batch/31338d73-1e8c-447d-9f52-dce15742a581', 1, 4952390563915000, CAST('{"total":2,"queues":["main"],"witness":"811ab106-3df0-4aaf-8c55-b900d1e92c48","created":"2026-01-01T08:02:43.913397798Z","then":{"command":"do","queue":"main","payload":"{\"n\":8}"}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/batch/31338d73-1e8c-447d-9f52-dce15742a581/succeeded/8', 1, 4952390563923000, CAST('' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/control/service', 1, 4952390563903000, CAST('{"commands":{"ask":{"service":"testjobs.Jobs","queue":"main"},"both":{"service":"testjobs.Flow","queue":"main","flow":true},"debounced":{"service":"testjobs.Flow","queue":"main","flow":true},"do":{"service":"testjobs.Jobs","queue":"main","was":"did"},"heavy":{"service":"testjobs.Jobs","queue":"heavy"},"high":{"service":"testjobs.Flow","queue":"main","flow":true},"limited":{"service":"testjobs.Flow","queue":"main","flow":true},"limited.ask":{"service":"testjobs.Flow","queue":"main","flow":true},"limited.heavy":{"service":"testjobs.Flow","queue":"heavy","flow":true},"low":{"service":"testjobs.Flow","queue":"main","flow":true},"newest":{"service":"testjobs.Flow","queue":"main","flow":true},"note":{"service":"testjobs.Jobs","queue":"main"},"ordered":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.ask":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.newest":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.tx":{"service":"testjobs.Flow","queue":"main","flow":true},"rated":{"service":"testjobs.Flow","queue":"main","flow":true},"same":{"service":"testjobs.Flow","queue":"main","flow":true},"skipping":{"service":"testjobs.Flow","queue":"main","flow":true},"text":{"service":"testjobs.Jobs","queue":"main"},"thrice":{"service":"testjobs.Jobs","queue":"main"}}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/flow/both/tlqFhRi4eCY7xPbwt0Cn9N', 1, 4952390564984000, CAST('{"holders":[{"row":12,"queue":"shop","level":1,"since":1767254564982000}]}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/flow/order/3yZOjP6MLd7ZaWPhm9cu4t', 1, 4952390563907000, CAST('{"holders":[{"row":1}],"lines":[{"queue":"shop","level":1}]}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/flow/rate/R1ECW9dC-1aXUww3YJ3ymA', 1, 4952390564984000, CAST('{"holders":[{"row":12,"queue":"shop","level":1,"since":1767254565978101}],"spent":1767254566953101,"interval":1000000}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/64973a69-f611-431d-9372-40e509351a19', 3, 4102444800000000, CAST('{"id":"64973a69-f611-431d-9372-40e509351a19","command":"do","arguments":{"n":5},"state":"retrying","attempts":1,"sent":"2026-01-01T08:02:43.909907926Z","due":"2026-01-01T09:02:43.916273871Z","started":"2026-01-01T08:02:43.915600931Z","in_row":true,"error":{"text":"busy"}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/7c45c3f6-fe96-42af-bcde-fca716f1925a', 4294967294, 4102444800000000, CAST('{"id":"7c45c3f6-fe96-42af-bcde-fca716f1925a","command":"do","arguments":{"n":18},"state":"dead","sent":"2026-01-01T08:02:45.191999256Z","finished":"2026-01-01T08:02:45.204585184Z","unsettled":true,"error":{"text":"the command was cancelled","cancelled":true}}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/schedule/digest%2Facme', 1, 4952390565207000, CAST('{"plan":{"cron":"0 7 1 2 *","zone":"Asia/Tokyo","instances":1},"template":{"command":"do","queue":"main","payload":"{\"n\":19}","metadata":{"async-ctx-tenant":"acme"}},"through":"2026-01-01T08:02:45.206127481Z","reminder":"dc155e51-7305-44a1-a4d3-3639c4531c85","remind_at":"2026-01-02T08:02:45.206157487Z"}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/schedule/stopped', 2, 4952390565210000, CAST('{"plan":{"every":3600000000000,"instances":1},"stopped":true,"template":{"command":"do","payload":"{\"n\":20}","queue":"main"},"through":"2026-01-01T08:02:45.207894358Z"}' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/scheduled/do/digest%2Facme', 1, 4952390565207000, CAST('digest/acme' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/scheduled/do/stopped', 1, 4952390565208000, CAST('stopped' AS BLOB));
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/worker/54cbec8b-3586-4a7d-a055-b528e1174352', 2, 4102444800000000, CAST('{"id":"54cbec8b-3586-4a7d-a055-b528e1174352","host":"host","pid":1771,"build":"shop (devel)","queues":["heavy","main"],"started":"2026-01-01T08:02:43.901070954Z","seen":"2026-01-01T08:02:45.185955363Z","stopped":true}' AS BLOB));
