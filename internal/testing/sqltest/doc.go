// Package sqltest has the tests that the SQL databases share, and the services that those tests run in several
// processes.
package sqltest
