// Package sqltest is the tests that SQLite and PostgreSQL share, and the
// services of those that run in several processes.
package sqltest
