package testserver

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A test that neither stops its server nor changes its settings uses one that the whole run shares. Those sync nothing.
// make test starts them once, and names them in the environment. Under plain go test, each such test starts its own.

// sharedServer is what a test needs of a server that another process has started.
type sharedServer struct{ URL, Dir, Bin, Port string }

const (
	sharedPostgres = "ASYNCGEN_SHARED_POSTGRES"
	sharedMariaDB  = "ASYNCGEN_SHARED_MARIADB"
	sharedRabbit   = "ASYNCGEN_SHARED_RABBITMQ"
	// virtualHosts is how many tests of a run can each have one of the shared RabbitMQ.
	virtualHosts = 16
)

// Starters has, by the variable that is to name it, the function that starts each shared server and
// returns that variable's value.
func Starters() map[string]func(testing.TB) string {
	describe := func(t testing.TB, s *Server, bin, port string) string {
		text, err := json.Marshal(sharedServer{s.URL, s.dir, bin, port})
		must(t, err)
		return string(text)
	}
	return map[string]func(testing.TB) string{
		sharedPostgres: func(t testing.TB) string {
			p := unsyncedPostgres(t)
			return describe(t, p.Server, p.bin, p.port)
		},
		sharedMariaDB: func(t testing.TB) string {
			m := unsyncedMariaDB(t)
			return describe(t, m.Server, "", m.port)
		},
		sharedRabbit: func(t testing.TB) string { return describe(t, rabbitWithHosts(t).Server, "", "") },
	}
}

func findShared(t testing.TB, variable string) (s sharedServer, found bool) {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" || testing.Short() {
		return s, false
	}
	must(t, json.Unmarshal([]byte(text), &s))
	return s, true
}

// server has no process, and so cannot be stopped.
func (s sharedServer) server(t testing.TB) *Server { return &Server{URL: s.URL, t: t, dir: s.Dir} }

// SharedPostgreSQL returns the run's server.
func SharedPostgreSQL(t testing.TB) *Postgres {
	t.Helper()
	if s, found := findShared(t, sharedPostgres); found {
		return &Postgres{Server: s.server(t), bin: s.Bin, port: s.Port}
	}
	return unsyncedPostgres(t)
}

func unsyncedPostgres(t testing.TB) *Postgres {
	t.Helper()
	return PostgreSQL(t, "fsync=off", "full_page_writes=off", "max_connections=1000")
}

// SharedMariaDB returns the run's server, which has a binary log.
func SharedMariaDB(t testing.TB) *MySQL {
	t.Helper()
	if s, found := findShared(t, sharedMariaDB); found {
		return &MySQL{Server: s.server(t), port: s.Port}
	}
	return unsyncedMariaDB(t)
}

func unsyncedMariaDB(t testing.TB) *MySQL {
	t.Helper()
	// These leave the variables that the backend looks at as they are on a server that syncs.
	return MariaDB(t, "--log-bin", "--sync-binlog=1", "--debug-no-sync", "--innodb-flush-method=nosync",
		"--max-connections=2000")
}

// SharedRabbitMQ returns the URL of a virtual host that no other test has.
func SharedRabbitMQ(t testing.TB) string {
	t.Helper()
	if s, found := findShared(t, sharedRabbit); found {
		for i := range virtualHosts {
			if host := virtualHost(i); os.Mkdir(filepath.Join(s.Dir, host), 0o700) == nil {
				return s.URL + host
			}
		}
	}
	return RabbitMQ(t).URL
}

func virtualHost(i int) string { return fmt.Sprint("host", i) }

func rabbitWithHosts(t testing.TB) *Rabbit {
	t.Helper()
	type entry = map[string]string
	hosts := []entry{{"name": "/"}}
	for i := range virtualHosts {
		hosts = append(hosts, entry{"name": virtualHost(i)})
	}
	var permissions []entry
	for _, host := range hosts {
		permissions = append(permissions, entry{
			"user":      "guest",
			"vhost":     host["name"],
			"configure": ".*",
			"read":      ".*",
			"write":     ".*",
		})
	}
	users := []entry{{"name": "guest", "password": "guest", "tags": "administrator"}}
	definitions, err := json.Marshal(map[string][]entry{"users": users, "vhosts": hosts, "permissions": permissions})
	must(t, err)
	file := filepath.Join(t.TempDir(), "definitions.json")
	must(t, os.WriteFile(file, definitions, 0o600))
	return RabbitMQ(t, "load_definitions = "+file)
}
