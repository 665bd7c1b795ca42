-- A database as the second release stores it, with its times set back. Every later release must open it, so it never changes.
-- asyncgen revision 1
CREATE TABLE asyncgen_schema (
    version integer NOT NULL,
    id      text PRIMARY KEY
);
INSERT INTO asyncgen_schema VALUES (0, gen_random_uuid());

-- Rows come and go fast, so vacuum is to run often and unthrottled, and never to lock the table.
CREATE TABLE asyncgen_messages (
    seq      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due      bigint NOT NULL DEFAULT 0,
    lease    bigint NOT NULL DEFAULT 0,
    expires  bigint,
    topic    text COLLATE "C" NOT NULL,
    id       bytea NOT NULL DEFAULT '',
    command  bytea NOT NULL,
    metadata text NOT NULL DEFAULT '',
    payload  bytea NOT NULL
) WITH (
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);
CREATE INDEX asyncgen_messages_due ON asyncgen_messages (topic, due, seq);
CREATE INDEX asyncgen_messages_expires ON asyncgen_messages (expires) WHERE expires IS NOT NULL;

CREATE TABLE asyncgen_records (
    key     text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    expires bigint NOT NULL,
    value   bytea NOT NULL
);
CREATE INDEX asyncgen_records_expires ON asyncgen_records (expires);

-- A notice is "due wait topic", for the rows that fall due together within five seconds.
CREATE FUNCTION asyncgen_notify() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    now bigint := (date_part('epoch', statement_timestamp()) * 1000000)::bigint;
BEGIN
    PERFORM pg_notify('asyncgen', concat_ws(' ', min(due), greatest(max(due) - now, 0), topic))
    FROM added WHERE due < now + 5000000
    GROUP BY topic, (greatest(due - now, 0) + 9999) / 10000;
    RETURN NULL;
END $$;
CREATE TRIGGER asyncgen_notify AFTER INSERT ON asyncgen_messages
    REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION asyncgen_notify();

UPDATE asyncgen_schema SET version = 1;
-- asyncgen revision 2
-- A transaction that notifies holds a lock of the whole server through its commit. A sender that
-- notifies after the commit, from another connection, says so with asyncgen.quiet.
CREATE OR REPLACE FUNCTION asyncgen_notify() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    now bigint;
    quiet text := current_setting('asyncgen.quiet', true);
BEGIN
    IF quiet = 'on' THEN
        quiet := set_config('asyncgen.quiet', '', true);
        RETURN NULL;
    END IF;
    now := (date_part('epoch', statement_timestamp()) * 1000000)::bigint;
    PERFORM pg_notify('asyncgen', concat_ws(' ', min(due), greatest(max(due) - now, 0), topic))
    FROM added WHERE due < now + 5000000
    GROUP BY topic, (greatest(due - now, 0) + 9999) / 10000;
    RETURN NULL;
END $$;
-- This keeps the table from being written while it runs. To avoid that, first run it
-- by itself, outside any transaction, with CONCURRENTLY after CREATE INDEX.
CREATE INDEX IF NOT EXISTS asyncgen_messages_id ON asyncgen_messages (hashtext(encode(id, 'escape')));
INSERT INTO asyncgen_records (key, version, value, expires) VALUES ('/revision', 2, ''::bytea, 9223372036854775807)
    ON CONFLICT (key) DO UPDATE SET version = excluded.version WHERE asyncgen_records.version < excluded.version;

UPDATE asyncgen_schema SET id = '626cd231-c5f2-477f-89cc-c8d356a2cb77';
DELETE FROM asyncgen_records;
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (1, 'shop.dead', 1767254566472722, 0, NULL, 'e7f74a45-dfd0-43fd-bf67-0229e99e1bef', 'ordered', 'async-dead-reason=permanent&async-dead-at=2026-01-01T08%3A02%3A46.47130376Z&async-dead-attempts=1&async-holds=true&async-key-order=held&async-row=1&async-dead-error=out+of+paper&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t&async-version=1&async-sent=2026-01-01T08%3A02%3A46.460585518Z', '{"key":"held","n":1}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (2, 'shop flow/order/3yZOjP6MLd7ZaWPhm9cu4t/normal', 1767254566466496, 0, NULL, '521a661b-91c9-4587-96f8-409e7822db5f', 'ordered', 'async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t&async-version=1&async-sent=2026-01-01T08%3A02%3A46.465169298Z&async-key-order=held', '{"key":"held","n":2}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (3, 'shop flow/order/3yZOjP6MLd7ZaWPhm9cu4t/normal', 1767254566470987, 0, NULL, 'c536f5b6-5f2a-4d6e-9d57-97acea090d3c', 'ordered', 'async-version=1&async-sent=2026-01-01T08%3A02%3A46.470643254Z&async-key-order=held&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t', '{"key":"held","n":3}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (5, 'shop', 1767258166480045, 0, NULL, '82ded8a1-427d-4215-8bab-6e76e70cd5bb', 'do', 'async-sent=2026-01-01T08%3A02%3A46.471802043Z&async-attempt=2&async-snoozes=1&async-due=2026-01-01T09%3A02%3A46.47832892Z&async-version=1', '{"n":4}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (6, 'shop', 1767258166482963, 0, NULL, '9cb4ae2c-77e9-4bc4-9415-e5f3c906363a', 'do', 'async-due=2026-01-01T09%3A02%3A46.481817259Z&async-version=1&async-sent=2026-01-01T08%3A02%3A46.473554043Z&async-tracked=true&async-store=626cd231-c5f2-477f-89cc-c8d356a2cb77&async-attempt=2&async-last-error=busy', '{"n":5}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (8, 'shop anchored', 1767258166479714, 0, NULL, '9aca32c6-6a64-4394-890b-a489079d640c', 'do', 'async-version=1&async-sent=2026-01-01T08%3A02%3A46.476336351Z&async-batch=cde92011-492f-42cc-b919-ab96f555c99e&async-due=2026-01-01T09%3A02%3A46.476336351Z', '{"n":7}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (9, 'shop reminders', 1767254568480116, 0, NULL, 'cde92011-492f-42cc-b919-ab96f555c99e', '', 'async-batch=cde92011-492f-42cc-b919-ab96f555c99e&async-due=2026-01-01T08%3A02%3A48.476737872Z', '');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (12, 'shop flow/inbox', 1767254568541189, 0, NULL, 'f5b40f15-2aa6-45d5-92e3-2ac0fc675522', 'both', 'async-sent=2026-01-01T08%3A02%3A47.486432765Z&async-key-rate=k&async-flow=S5gcErXZ+limit%2FkyFHYYgganXY6xJiog_RPC+rate%2FR1ECW9dC-1aXUww3YJ3ymA&async-version=1', '{"key":"k","n":11}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (13, 'shop flow/sent', 1767254567749293, 0, NULL, 'c804dc13-f650-4282-a5a5-817476021868', 'ordered', 'async-sent=2026-01-01T08%3A02%3A47.748996127Z&async-key-order=sent&async-flow=TuXNl4eN+order%2F9PxsdhczWpHrortkE2jrnz&async-version=1', '{"key":"sent","n":12}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (14, 'shop flow/sent', 1767254567750295, 0, NULL, '1b0696b3-9588-4bb9-8272-8089aff24df9', 'ordered', 'async-version=1&async-sent=2026-01-01T08%3A02%3A47.750072372Z&async-key-order=sent&async-flow=TuXNl4eN+order%2F9PxsdhczWpHrortkE2jrnz', '{"key":"sent","n":13}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (15, 'shop flow/inbox', 1767254567751013, 0, NULL, '596fc935-cc98-4cca-92d9-c6b3f023f11f', 'newest', 'async-version=1&async-sent=2026-01-01T08%3A02%3A47.750816114Z&async-key-unique=k&async-flow=tkeo5_PO+unique%2FpcnEmv6EoYOnCE-tXcTNDD', '{"key":"k","n":14}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (16, 'shop flow/inbox', 1767254567751678, 0, NULL, 'e7efd9b1-3681-41c3-88f4-663b914d392b', 'newest', 'async-sent=2026-01-01T08%3A02%3A47.751495636Z&async-key-unique=k&async-flow=tkeo5_PO+unique%2FpcnEmv6EoYOnCE-tXcTNDD&async-version=1', '{"key":"k","n":15}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (17, 'shop flow/inbox', 1767254567753478, 0, NULL, 'a7c4c0de-0aff-4c58-8c95-4a777f2c1ffb', 'debounced', 'async-key-unique=k&async-flow=9MJxBzUm+unique%2F3jBmD-vrtXzS1XrQkUPa-g&async-version=1&async-sent=2026-01-01T08%3A02%3A47.753267402Z&async-debounce=30s&async-due=2026-01-01T08%3A03%3A17.753267402Z', '{"key":"k","n":16}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (18, 'shop flow/inbox', 1767254567754300, 0, NULL, '85631d15-0fda-4bb0-9979-6c394748eef2', 'do', 'async-version=1&async-sent=2026-01-01T08%3A02%3A47.754057381Z&async-priority=high&async-flow=47DEQpj8', '{"n":17}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (19, 'shop.backlog.cancelled', 1767254567758845, 0, 4102444800000000, '782ff328-788c-418f-b417-673cb92b9c07', 'do', 'async-version=1&async-sent=2026-01-01T08%3A02%3A47.75484222Z&async-due=2026-01-01T09%3A02%3A47.75484222Z&async-tracked=true&async-store=626cd231-c5f2-477f-89cc-c8d356a2cb77', '{"n":18}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (20, 'shop reminders', 1767340967768662, 0, NULL, '0c1a09ad-0453-4b5f-a6f4-22d7aad5e2ed', '', 'async-schedule=digest%2Facme&async-due=2026-01-02T08%3A02%3A47.767216091Z', '');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) OVERRIDING SYSTEM VALUE VALUES (21, 'shop reminders', 1767258000001431, 0, NULL, 'a4f35809-19bc-4cde-bebe-4480e92618ba', '', 'async-schedule=stopped&async-due=2026-01-01T09%3A00%3A00Z', '');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('/revision', 2, 9223372036854775807, '');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/activity/3600/1767254400', 2, 4102444800000000, '{"commands":{"both":{"dead":0,"failed":0,"max_seconds":0.000041968,"rejected":0,"seconds":0.00007586100000000001,"sent":3,"succeeded":2},"debounced":{"sent":1,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"do":{"dead":0,"failed":1,"max_seconds":0.000024235,"rejected":0,"seconds":0.000054934000000000006,"sent":6,"snoozed":1,"succeeded":1},"newest":{"sent":2,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"ordered":{"dead":1,"failed":1,"max_seconds":0.000037761,"rejected":0,"seconds":0.000037761,"sent":5,"succeeded":0}}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/activity/60/1767254520', 2, 4102444800000000, '{"commands":{"both":{"dead":0,"failed":0,"max_seconds":0.000041968,"rejected":0,"seconds":0.00007586100000000001,"sent":3,"succeeded":2},"debounced":{"sent":1,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"do":{"dead":0,"failed":1,"max_seconds":0.000024235,"rejected":0,"seconds":0.000054934000000000006,"sent":6,"snoozed":1,"succeeded":1},"newest":{"sent":2,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"ordered":{"dead":1,"failed":1,"max_seconds":0.000037761,"rejected":0,"seconds":0.000037761,"sent":5,"succeeded":0}}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/batch/cde92011-492f-42cc-b919-ab96f555c99e', 1, 4952390566478624, '{"total":2,"queues":["main"],"witness":"9aca32c6-6a64-4394-890b-a489079d640c","created":"2026-01-01T08:02:46.476345157Z","then":{"command":"do","queue":"main","payload":"{\\"n\\":8}"}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/batch/cde92011-492f-42cc-b919-ab96f555c99e/succeeded/2', 1, 4952390566486439, '');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/control/service', 1, 4952390566458286, '{"commands":{"ask":{"service":"testjobs.Jobs","queue":"main"},"both":{"service":"testjobs.Flow","queue":"main","flow":true},"debounced":{"service":"testjobs.Flow","queue":"main","flow":true},"do":{"service":"testjobs.Jobs","queue":"main","was":"did"},"heavy":{"service":"testjobs.Jobs","queue":"heavy"},"high":{"service":"testjobs.Flow","queue":"main","flow":true},"limited":{"service":"testjobs.Flow","queue":"main","flow":true},"limited.ask":{"service":"testjobs.Flow","queue":"main","flow":true},"limited.heavy":{"service":"testjobs.Flow","queue":"heavy","flow":true},"low":{"service":"testjobs.Flow","queue":"main","flow":true},"newest":{"service":"testjobs.Flow","queue":"main","flow":true},"note":{"service":"testjobs.Jobs","queue":"main"},"ordered":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.ask":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.newest":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.tx":{"service":"testjobs.Flow","queue":"main","flow":true},"rated":{"service":"testjobs.Flow","queue":"main","flow":true},"same":{"service":"testjobs.Flow","queue":"main","flow":true},"skipping":{"service":"testjobs.Flow","queue":"main","flow":true},"text":{"service":"testjobs.Jobs","queue":"main"},"thrice":{"service":"testjobs.Jobs","queue":"main"}}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/flow/both/tlqFhRi4eCY7xPbwt0Cn9N', 1, 4952390567545625, '{"holders":[{"row":12,"queue":"shop","level":1,"since":1767254567543184}]}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/flow/order/3yZOjP6MLd7ZaWPhm9cu4t', 1, 4952390566473494, '{"holders":[{"row":1}],"lines":[{"queue":"shop","level":1}]}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/flow/rate/R1ECW9dC-1aXUww3YJ3ymA', 1, 4952390567545625, '{"holders":[{"row":12,"queue":"shop","level":1,"since":1767254568541189}],"spent":1767254569516189,"interval":1000000}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/782ff328-788c-418f-b417-673cb92b9c07', 4294967294, 4102444800000000, '{"id":"782ff328-788c-418f-b417-673cb92b9c07","command":"do","arguments":{"n":18},"state":"dead","sent":"2026-01-01T08:02:47.75484222Z","finished":"2026-01-01T08:02:47.765145275Z","unsettled":true,"error":{"text":"the command was cancelled","cancelled":true}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/outcome/9cb4ae2c-77e9-4bc4-9415-e5f3c906363a', 3, 4102444800000000, '{"id":"9cb4ae2c-77e9-4bc4-9415-e5f3c906363a","command":"do","arguments":{"n":5},"state":"retrying","attempts":1,"sent":"2026-01-01T08:02:46.473554043Z","due":"2026-01-01T09:02:46.481817259Z","started":"2026-01-01T08:02:46.480360212Z","in_row":true,"error":{"text":"busy"}}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/schedule/digest%2Facme', 1, 4952390567768444, '{"plan":{"cron":"0 7 1 2 *","zone":"Asia/Tokyo","instances":1},"template":{"command":"do","queue":"main","payload":"{\\"n\\":19}","metadata":{"async-ctx-tenant":"acme"}},"through":"2026-01-01T08:02:47.767143796Z","reminder":"0c1a09ad-0453-4b5f-a6f4-22d7aad5e2ed","remind_at":"2026-01-02T08:02:47.767216091Z"}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/schedule/stopped', 2, 4952390567772218, '{"plan":{"every":3600000000000,"instances":1},"stopped":true,"template":{"command":"do","payload":"{\\"n\\":20}","queue":"main"},"through":"2026-01-01T08:02:47.769015639Z"}');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/scheduled/do/digest%2Facme', 1, 4952390567768444, 'digest/acme');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/scheduled/do/stopped', 1, 4952390567770236, 'stopped');
INSERT INTO asyncgen_records (key, version, expires, value) VALUES ('shop/worker/919caf7b-5166-413d-90eb-7fd506126d34', 2, 4102444800000000, '{"id":"919caf7b-5166-413d-90eb-7fd506126d34","host":"host","pid":1771,"build":"shop (devel)","queues":["heavy","main"],"started":"2026-01-01T08:02:46.432362721Z","seen":"2026-01-01T08:02:47.746449801Z","stopped":true}');
SELECT setval('asyncgen_messages_seq_seq', max(seq)) FROM asyncgen_messages;
