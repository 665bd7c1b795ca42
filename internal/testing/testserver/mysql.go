package testserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// MySQL is a MySQL or MariaDB server with its default durability and modes. Its URL has no
// database, and a user who has all rights on those from [MySQL.Database], but is no administrator.
type MySQL struct {
	*Server
	port string
}

// MariaDB starts a server, with more options if there are any.
func MariaDB(t testing.TB, options ...string) *MySQL {
	t.Helper()
	const install = "MariaDB (the package mariadb-server)"
	return startMySQL(t, Program(t, install, "mariadbd", "/usr/sbin/mariadbd"), options,
		Program(t, install, "mariadb-install-db"), "--auth-root-authentication-method=normal", "--skip-test-db",
		"--skip-name-resolve")
}

// OracleMySQL starts the mysqld that the variable ASYNCGEN_MYSQL names, since that name on PATH is often MariaDB's.
func OracleMySQL(t testing.TB, options ...string) *MySQL {
	t.Helper()
	Long(t)
	program := Program(t, "MySQL (mysql-server on conda-forge), and set ASYNCGEN_MYSQL to its mysqld",
		os.Getenv("ASYNCGEN_MYSQL"))
	return startMySQL(t, program, append([]string{"--mysqlx=OFF", "--performance-schema=OFF"}, options...),
		program, "--initialize-insecure", "--performance-schema=OFF", "--innodb-flush-method=nosync",
		"--innodb-doublewrite=OFF", "--innodb-redo-log-capacity=8M")
}

// OldestMySQL starts the mysqld that the variable ASYNCGEN_OLDEST_MYSQL names, which is of the oldest
// version that the backend supports.
func OldestMySQL(t testing.TB) *MySQL {
	t.Helper()
	Long(t)
	program := Program(t, "MySQL 8.0.19 (mysql-server on conda-forge), and set ASYNCGEN_OLDEST_MYSQL to its mysqld",
		os.Getenv("ASYNCGEN_OLDEST_MYSQL"))
	return startMySQL(t, program, []string{"--mysqlx=OFF", "--performance-schema=OFF"},
		program, "--initialize-insecure", "--performance-schema=OFF", "--innodb-flush-method=nosync",
		"--innodb-doublewrite=OFF")
}

// OldMySQL starts the mysqld that the variable ASYNCGEN_OLD_MYSQL names.
func OldMySQL(t testing.TB) *MySQL {
	t.Helper()
	Long(t)
	program := Program(t, "MySQL 5.7 (mysql=5.7.20 on conda-forge), and set ASYNCGEN_OLD_MYSQL to its mysqld",
		os.Getenv("ASYNCGEN_OLD_MYSQL"))
	return startMySQL(t, program, nil, program, "--initialize-insecure")
}

func startMySQL(t testing.TB, program string, options []string, installer string, installOptions ...string) *MySQL {
	t.Helper()
	m := &MySQL{Server: newServer(t)}
	common := []string{
		"--no-defaults", "--datadir=" + filepath.Join(m.dir, "data"), "--tmpdir=" + m.dir, "--innodb-use-native-aio=0",
	}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if out, err := exec.Command(installer, slices.Concat(common, installOptions)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", installer, err, out)
	}
	// The installer takes a while, in which another test might have taken the port.
	m.port = FreePort(t)
	m.URL = "mysql://test@127.0.0.1:" + m.port
	m.command = func() *exec.Cmd {
		return exec.Command(program, slices.Concat(common, []string{
			"--bind-address=127.0.0.1", "--port=" + m.port, "--socket=" + m.socket(), "--skip-name-resolve",
			"--max-connections=500",
		}, options)...)
	}
	m.ready = func() error {
		_, err := m.run("", "SELECT 1")
		return err
	}
	m.Start()
	m.SQL(t, m.URL, "CREATE USER test@'127.0.0.1'; GRANT ALL ON `db%`.* TO test@'127.0.0.1'")
	return m
}

func (m *MySQL) socket() string { return filepath.Join(m.dir, "socket") }

// SQL runs a script as the administrator, on the database at url.
// It returns the rows of the last statement, with bars between their columns.
func (m *MySQL) SQL(t testing.TB, url, script string) string {
	t.Helper()
	rows, err := m.run(databaseOf(url), script)
	must(t, err)
	return rows
}

func (m *MySQL) run(database, script string) (string, error) {
	config := mysql.NewConfig()
	config.User = "root"
	config.Net = "unix"
	config.Addr = m.socket()
	config.DBName = database
	config.MultiStatements = true
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return "", err
	}
	db := sql.OpenDB(connector)
	defer func() { _ = db.Close() }()
	rows, err := db.QueryContext(context.Background(), script)
	if err != nil {
		return "", err
	}
	var lines []string
	for more := true; more && err == nil; more = rows.NextResultSet() {
		columns, _ := rows.Columns()
		for lines = nil; err == nil && rows.Next(); {
			values, into := make([]string, len(columns)), make([]any, len(columns))
			for i := range values {
				into[i] = &values[i]
			}
			err = rows.Scan(into...)
			lines = append(lines, strings.Join(values, "|"))
		}
	}
	return strings.Join(lines, "\n"), errors.Join(err, rows.Err(), rows.Close())
}

// Database creates an empty database, and returns its URL.
func (m *MySQL) Database(t testing.TB) string {
	t.Helper()
	name := "db" + strings.ToLower(rand.Text()[:10])
	m.SQL(t, m.URL, "CREATE DATABASE "+name)
	return m.URL + "/" + name
}

// Drop removes the database at url.
func (m *MySQL) Drop(t testing.TB, url string) {
	t.Helper()
	m.SQL(t, m.URL, "DROP DATABASE "+databaseOf(url))
}

func databaseOf(address string) string {
	u, _ := url.Parse(address)
	return strings.TrimPrefix(u.Path, "/")
}

// DSN returns a mysql:// URL that has no password in the driver's own form.
func DSN(address string) string {
	u, _ := url.Parse(address)
	return u.User.Username() + "@tcp(" + u.Host + ")" + u.RequestURI()
}
