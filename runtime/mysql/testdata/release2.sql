-- A database as the second release stores it, with its times set back. Every later release must open it, so it never changes.
-- asyncgen revision 1
-- Each statement commits by itself, and may be run again. Texts are binary, so that no collation makes two of them equal.
CREATE TABLE IF NOT EXISTS asyncgen_messages (
    seq      bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    due      bigint NOT NULL DEFAULT 0,
    lease    bigint NOT NULL DEFAULT 0,
    expires  bigint,
    topic    varbinary(1024) NOT NULL,
    id       longblob NOT NULL DEFAULT (x''),
    command  longblob NOT NULL,
    metadata longblob NOT NULL DEFAULT (x''),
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

UPDATE asyncgen_schema SET version = 1;

UPDATE asyncgen_schema SET id = 'bc5b3f3f-05b9-11f2-b6be-02fc00000001';
DELETE FROM asyncgen_records;
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (1, 'shop.dead', 1767254568933091, 0, NULL, '1432cdda-e017-40d5-aa3d-f5b39023cf04', 'ordered', 'async-holds=true&async-version=1&async-row=1&async-sent=2026-01-01T08%3A02%3A48.921199151Z&async-dead-reason=permanent&async-dead-attempts=1&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t&async-key-order=held&async-dead-at=2026-01-01T08%3A02%3A48.930148271Z&async-dead-error=out+of+paper', '{"key":"held","n":1}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (2, 'shop flow/order/3yZOjP6MLd7ZaWPhm9cu4t/normal', 1767254568922642, 0, NULL, 'be6cc83b-1846-4da0-ba68-e362b8e330cf', 'ordered', 'async-key-order=held&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t&async-version=1&async-sent=2026-01-01T08%3A02%3A48.922022893Z', '{"key":"held","n":2}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (3, 'shop flow/order/3yZOjP6MLd7ZaWPhm9cu4t/normal', 1767254568923703, 0, NULL, '018f009f-6a45-4724-856f-352083d3df26', 'ordered', 'async-version=1&async-sent=2026-01-01T08%3A02%3A48.923588493Z&async-key-order=held&async-flow=TuXNl4eN+order%2F3yZOjP6MLd7ZaWPhm9cu4t', '{"key":"held","n":3}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (4, 'shop', 1767258168931429, 0, NULL, 'facc2500-4ac3-46f6-a547-95ed2432d207', 'do', 'async-due=2026-01-01T09%3A02%3A48.930032094Z&async-version=1&async-sent=2026-01-01T08%3A02%3A48.925084774Z&async-attempt=2&async-snoozes=1', '{"n":4}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (5, 'shop', 1767258168939653, 0, NULL, 'd0a5aac1-a396-49a4-9d27-4b61300eb578', 'do', 'async-attempt=2&async-last-error=busy&async-due=2026-01-01T09%3A02%3A48.937181346Z&async-tracked=true&async-store=bc5b3f3f-05b9-11f2-b6be-02fc00000001&async-version=1&async-sent=2026-01-01T08%3A02%3A48.925795053Z', '{"n":5}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (7, 'shop anchored', 1767258168929150, 0, NULL, '17551994-0557-4e6c-9e90-4d94e95d54b6', 'do', 'async-version=1&async-sent=2026-01-01T08%3A02%3A48.92743869Z&async-batch=ff8a8b81-130b-41d6-8dcd-12f8ac06e7ba&async-due=2026-01-01T09%3A02%3A48.92743869Z', '{"n":7}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (8, 'shop reminders', 1767254570931139, 0, NULL, 'ff8a8b81-130b-41d6-8dcd-12f8ac06e7ba', '', 'async-batch=ff8a8b81-130b-41d6-8dcd-12f8ac06e7ba&async-due=2026-01-01T08%3A02%3A50.929427593Z', '');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (12, 'shop flow/inbox', 1767254570997743, 0, NULL, '1a298a8f-04d8-4e55-b6fc-b7da35b65ecc', 'both', 'async-version=1&async-sent=2026-01-01T08%3A02%3A49.940602285Z&async-key-rate=k&async-flow=S5gcErXZ+limit%2FkyFHYYgganXY6xJiog_RPC+rate%2FR1ECW9dC-1aXUww3YJ3ymA', '{"key":"k","n":11}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (13, 'shop flow/sent', 1767254570211486, 0, NULL, 'de40ecab-1ac0-4229-803a-8ec11d0ff22e', 'ordered', 'async-key-order=sent&async-flow=TuXNl4eN+order%2F9PxsdhczWpHrortkE2jrnz&async-version=1&async-sent=2026-01-01T08%3A02%3A50.211168667Z', '{"key":"sent","n":12}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (14, 'shop flow/sent', 1767254570212273, 0, NULL, '8234a14d-50c6-4b96-aff8-81f85fb0d53b', 'ordered', 'async-key-order=sent&async-flow=TuXNl4eN+order%2F9PxsdhczWpHrortkE2jrnz&async-version=1&async-sent=2026-01-01T08%3A02%3A50.212161716Z', '{"key":"sent","n":13}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (15, 'shop flow/inbox', 1767254570212886, 0, NULL, '603ee102-e3bd-4334-9f30-feeb4dc52dde', 'newest', 'async-version=1&async-sent=2026-01-01T08%3A02%3A50.212774273Z&async-key-unique=k&async-flow=tkeo5_PO+unique%2FpcnEmv6EoYOnCE-tXcTNDD', '{"key":"k","n":14}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (16, 'shop flow/inbox', 1767254570213599, 0, NULL, '51dd367f-1213-48d3-9d88-15f33fa97cd9', 'newest', 'async-key-unique=k&async-flow=tkeo5_PO+unique%2FpcnEmv6EoYOnCE-tXcTNDD&async-version=1&async-sent=2026-01-01T08%3A02%3A50.213466779Z', '{"key":"k","n":15}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (17, 'shop flow/inbox', 1767254570214212, 0, NULL, '67a5af85-b189-4edd-810a-011dc3e41b07', 'debounced', 'async-debounce=30s&async-due=2026-01-01T08%3A03%3A20.214098742Z&async-key-unique=k&async-flow=9MJxBzUm+unique%2F3jBmD-vrtXzS1XrQkUPa-g&async-version=1&async-sent=2026-01-01T08%3A02%3A50.214098742Z', '{"key":"k","n":16}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (18, 'shop flow/inbox', 1767254570214785, 0, NULL, 'dcd92ccd-2680-454d-a886-e10d27c7425f', 'do', 'async-version=1&async-sent=2026-01-01T08%3A02%3A50.214668849Z&async-priority=high&async-flow=47DEQpj8', '{"n":17}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (19, 'shop.backlog.cancelled', 1767254570219049, 0, 4102444800000000, '9e651adf-5bec-42ec-87c1-13d3855fde8f', 'do', 'async-tracked=true&async-store=bc5b3f3f-05b9-11f2-b6be-02fc00000001&async-version=1&async-sent=2026-01-01T08%3A02%3A50.215375893Z&async-due=2026-01-01T09%3A02%3A50.215375893Z', '{"n":18}');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (20, 'shop reminders', 1767340970229483, 0, NULL, 'e271c426-fbe6-4a21-914f-23309331ef9b', '', 'async-due=2026-01-02T08%3A02%3A50.227711582Z&async-schedule=digest%2Facme', '');
INSERT INTO asyncgen_messages (seq, topic, due, lease, expires, id, command, metadata, payload) VALUES (21, 'shop reminders', 1767258000001584, 0, NULL, 'fe0138f1-ca3a-4edb-84be-69613b56ba89', '', 'async-schedule=stopped&async-due=2026-01-01T09%3A00%3A00Z', '');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('/lock/flow/shop', 1, 4952390568926076, '');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/activity/3600/1767254400', 2, 4102444800000000, '{"commands":{"both":{"dead":0,"failed":0,"max_seconds":0.000033573,"rejected":0,"seconds":0.00006714500000000001,"sent":3,"succeeded":2},"debounced":{"sent":1,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"do":{"dead":0,"failed":1,"max_seconds":0.000057627,"rejected":0,"seconds":0.000074359,"sent":6,"snoozed":1,"succeeded":1},"newest":{"sent":2,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"ordered":{"dead":1,"failed":1,"max_seconds":0.000028644,"rejected":0,"seconds":0.000028644,"sent":5,"succeeded":0}}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/activity/60/1767254520', 2, 4102444800000000, '{"commands":{"both":{"dead":0,"failed":0,"max_seconds":0.000033573,"rejected":0,"seconds":0.00006714500000000001,"sent":3,"succeeded":2},"debounced":{"sent":1,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"do":{"dead":0,"failed":1,"max_seconds":0.000057627,"rejected":0,"seconds":0.000074359,"sent":6,"snoozed":1,"succeeded":1},"newest":{"sent":2,"succeeded":0,"rejected":0,"failed":0,"dead":0,"seconds":0,"max_seconds":0},"ordered":{"dead":1,"failed":1,"max_seconds":0.000028644,"rejected":0,"seconds":0.000028644,"sent":5,"succeeded":0}}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/batch/ff8a8b81-130b-41d6-8dcd-12f8ac06e7ba', 1, 4952390568930556, '{"total":2,"queues":["main"],"witness":"17551994-0557-4e6c-9e90-4d94e95d54b6","created":"2026-01-01T08:02:48.927451253Z","then":{"command":"do","queue":"main","payload":"{\\"n\\":8}"}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/batch/ff8a8b81-130b-41d6-8dcd-12f8ac06e7ba/succeeded/1', 1, 4952390568940844, '');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/control/service', 1, 4952390568921168, '{"commands":{"ask":{"service":"testjobs.Jobs","queue":"main"},"both":{"service":"testjobs.Flow","queue":"main","flow":true},"debounced":{"service":"testjobs.Flow","queue":"main","flow":true},"do":{"service":"testjobs.Jobs","queue":"main","was":"did"},"heavy":{"service":"testjobs.Jobs","queue":"heavy"},"high":{"service":"testjobs.Flow","queue":"main","flow":true},"limited":{"service":"testjobs.Flow","queue":"main","flow":true},"limited.ask":{"service":"testjobs.Flow","queue":"main","flow":true},"limited.heavy":{"service":"testjobs.Flow","queue":"heavy","flow":true},"low":{"service":"testjobs.Flow","queue":"main","flow":true},"newest":{"service":"testjobs.Flow","queue":"main","flow":true},"note":{"service":"testjobs.Jobs","queue":"main"},"ordered":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.ask":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.newest":{"service":"testjobs.Flow","queue":"main","flow":true},"ordered.tx":{"service":"testjobs.Flow","queue":"main","flow":true},"rated":{"service":"testjobs.Flow","queue":"main","flow":true},"same":{"service":"testjobs.Flow","queue":"main","flow":true},"skipping":{"service":"testjobs.Flow","queue":"main","flow":true},"text":{"service":"testjobs.Jobs","queue":"main"},"thrice":{"service":"testjobs.Jobs","queue":"main"}}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/flow/both/tlqFhRi4eCY7xPbwt0Cn9N', 1, 4952390570007011, '{"holders":[{"row":12,"queue":"shop","level":1,"since":1767254570002385}]}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/flow/order/3yZOjP6MLd7ZaWPhm9cu4t', 1, 4952390568930016, '{"holders":[{"row":1}],"lines":[{"queue":"shop","level":1}]}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/flow/rate/R1ECW9dC-1aXUww3YJ3ymA', 1, 4952390570007011, '{"holders":[{"row":12,"queue":"shop","level":1,"since":1767254570997743}],"spent":1767254571972743,"interval":1000000}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/outcome/9e651adf-5bec-42ec-87c1-13d3855fde8f', 4294967294, 4102444800000000, '{"id":"9e651adf-5bec-42ec-87c1-13d3855fde8f","command":"do","arguments":{"n":18},"state":"dead","sent":"2026-01-01T08:02:50.215375893Z","finished":"2026-01-01T08:02:50.225233514Z","unsettled":true,"error":{"text":"the command was cancelled","cancelled":true}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/outcome/d0a5aac1-a396-49a4-9d27-4b61300eb578', 3, 4102444800000000, '{"id":"d0a5aac1-a396-49a4-9d27-4b61300eb578","command":"do","arguments":{"n":5},"state":"retrying","attempts":1,"sent":"2026-01-01T08:02:48.925795053Z","due":"2026-01-01T09:02:48.937181346Z","started":"2026-01-01T08:02:48.934621615Z","in_row":true,"error":{"text":"busy"}}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/schedule/digest%2Facme', 1, 4952390570229169, '{"plan":{"cron":"0 7 1 2 *","zone":"Asia/Tokyo","instances":1},"template":{"command":"do","queue":"main","payload":"{\\"n\\":19}","metadata":{"async-ctx-tenant":"acme"}},"through":"2026-01-01T08:02:50.227671117Z","reminder":"e271c426-fbe6-4a21-914f-23309331ef9b","remind_at":"2026-01-02T08:02:50.227711582Z"}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/schedule/stopped', 2, 4952390570233677, '{"plan":{"every":3600000000000,"instances":1},"stopped":true,"template":{"command":"do","payload":"{\\"n\\":20}","queue":"main"},"through":"2026-01-01T08:02:50.229823896Z"}');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/scheduled/do/digest%2Facme', 1, 4952390570229169, 'digest/acme');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/scheduled/do/stopped', 1, 4952390570231262, 'stopped');
INSERT INTO asyncgen_records (`key`, version, expires, value) VALUES ('shop/worker/531188f4-8040-444e-a270-bd42f7070a6b', 2, 4102444800000000, '{"id":"531188f4-8040-444e-a270-bd42f7070a6b","host":"host","pid":1771,"build":"shop (devel)","queues":["heavy","main"],"started":"2026-01-01T08:02:48.914252438Z","seen":"2026-01-01T08:02:50.207798029Z","stopped":true}');
