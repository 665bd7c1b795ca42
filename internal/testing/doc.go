// Package testing has no code. The packages below it support the tests, and this comment says where a test belongs.
//
//   - A rule of a feature goes in the table of backendtest/rules.go, and uses only the public API. The package that
//     owns the rule runs it in fake time, on the memory store and beside a pair.
//   - Each backend runs the rules that are marked contract on a real server, through backendtest.RunContract.
//     Mark a rule only if it reaches a statement that no other rule does.
//   - A database's traps are tested in its own package, or in sqltest if all databases have them. Only these tests may
//     know the layout of the tables.
//   - Fleet.SurviveAKill kills two workers and the server under load, once for each backend.
//   - upgradetest builds a program from each release, out of git, and has today's code run what that has stored.
//   - A test that calls testserver.Long runs only under make test-long: every rule on every backend, many kills, waits
//     for a real lease, a RabbitMQ cluster, and other versions of servers.
//   - A case of the generator is a folder of testdata/cases. Its output is compared, vetted and called through a bus.
//     "go test ./generator -run Cases -update" rewrites the golden files.
//   - A race belongs in runtime/internal/simulation, to which each feature adds its rules.
//   - Kafka and watermill-sql are tested in the module pairtest.
//
// e2e tests the docs. The Go of each page is compiled as one package. Its first example must stand alone, and the later
// ones may use the variables of testdata/docs. Other code is quoted from an example that has tests. The tutorial, the
// ways to install and the SQL are run as they are printed.
//
// # Servers
//
// A test on a database has a lease of an hour, and ends it by SQL, so that a busy machine cannot take it away.
// make test starts one PostgreSQL, MariaDB and RabbitMQ for all tests that neither stop their server nor change it, and
// those databases sync nothing. Under plain go test, each test starts its own. These variables name programs:
//
//	ASYNCGEN_RABBITMQ, ASYNCGEN_NATS   the server, if it is not the installed one
//	ASYNCGEN_OTHER_RABBITMQS           more versions of RabbitMQ for the long tests, with spaces between them
//	ASYNCGEN_MYSQL, ASYNCGEN_VALKEY    mysqld of MySQL, and valkey-server, for the long tests
//	ASYNCGEN_OLD_MYSQL                 mysqld of 5.7.20, which must be refused
//	ASYNCGEN_OLDEST_MYSQL              mysqld of the oldest version that the docs promise
//	ASYNCGEN_OLDEST_POSTGRES           initdb of that version of PostgreSQL
//	ASYNCGEN_OLDEST_REDIS              redis-server of that version of Redis
package testing
