package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

var errSeveralPrimaries = errors.New("the server is one of several that take writes, as in Galera, where no lock " +
	"of flow control reaches the others; use a database with one primary")

// database is the [sqlq.Database] of a server.
type database struct {
	name     string
	dialect  sqlq.Dialect
	app      *sql.DB
	sessions *sessions
	// current has a statement lock the latest state of a row, where MariaDB might roll its transaction
	// back for a snapshot that is older.
	current string
	// readOnlySwitches has an expression for each of the readOnlyVariables that the server has.
	readOnlySwitches []string
	// takesBlocks says that the server is a MariaDB.
	takesBlocks bool
	// aside has a token while a session works for one of the application's transactions.
	aside chan struct{}
	// begun has the *ownTx of each open *sql.Tx from Begin.
	begun sync.Map
}

// openDatabase takes the engine's connections from own, which may be app.
func openDatabase(ctx context.Context, app, own *sql.DB, settings *sqlq.Settings) (*database, error) {
	db := &database{app: app, sessions: newSessions(own, settings.Connections+1), aside: make(chan struct{}, 1)}
	if err := db.inspect(ctx, settings); err != nil {
		db.sessions.close()
		return nil, err
	}
	db.dialect = dialect(db.name)
	return db, nil
}

// inspect finds the database's name, refuses a server that cannot hold the queue, and
// warns of one that may lose commits.
func (db *database) inspect(ctx context.Context, settings *sqlq.Settings) error {
	var name sql.NullString
	if err := db.Query(ctx, `SELECT CAST(CONVERT(DATABASE() USING utf8mb4) AS BINARY)`, nil,
		sqlq.ScanInto(&name)); err != nil {
		return err
	}
	if db.name = name.String; db.name == "" {
		return errors.New("the connection names no database; add one after the slash")
	}
	server, err := variables(ctx, db, append([]string{
		"version", "log_bin", "binlog_format", "sync_binlog", "innodb_flush_log_at_trx_commit",
		"innodb_snapshot_isolation", "wsrep_on", "group_replication_single_primary_mode",
	}, readOnlyVariables...)...)
	if err != nil {
		return err
	}
	for _, name := range readOnlyVariables {
		if _, exists := server[name]; exists {
			db.readOnlySwitches = append(db.readOnlySwitches, "@@"+name)
		}
	}
	if _, exists := server["innodb_snapshot_isolation"]; exists {
		db.current = "SET STATEMENT innodb_snapshot_isolation = OFF FOR "
	}
	if isOn(server["wsrep_on"]) || server["group_replication_single_primary_mode"] == "OFF" {
		settings.NoFlow = errSeveralPrimaries
	}
	db.takesBlocks = strings.Contains(server["version"], "MariaDB")
	logs := server["log_bin"] == "ON"
	switch err := db.Query(ctx, `SELECT 1`+exclusive, nil, sqlq.ScanInto(new(int))); {
	case isNumber(err, syntaxError):
		return fmt.Errorf("the server, of version %s, has no SKIP LOCKED; "+
			"the queue needs MySQL 8.0.19 or MariaDB 10.11, or a later one", server["version"])
	case err != nil:
		return err
	case logs && server["binlog_format"] == "STATEMENT":
		return errors.New("the server has binlog_format = STATEMENT, which cannot log the queue's transactions; " +
			"set it to ROW or MIXED")
	}
	// No session can choose these for itself. MariaDB also syncs with a 3.
	for setting, unsynced := range map[string]bool{
		"innodb_flush_log_at_trx_commit": server["innodb_flush_log_at_trx_commit"] == "0" ||
			server["innodb_flush_log_at_trx_commit"] == "2",
		"sync_binlog": logs && server["sync_binlog"] != "1",
	} {
		if unsynced {
			settings.Logger.Warn("mysql: the server does not sync each commit, "+
				"so a crash can lose commands that were accepted; set "+setting+" to 1", setting, server[setting])
		}
	}
	return nil
}

// on returns the querier of a session.
func (db *database) on(c *session) querier {
	return querier{
		db:     db,
		on:     sqlq.Std{DB: c},
		failed: func(ctx context.Context, err error) error { return db.sessions.failed(ctx, c, err) },
	}
}

// with runs fn on a session, outside any transaction.
func (db *database) with(ctx context.Context, fn func(querier) error) error {
	c, err := db.sessions.take(ctx, false)
	if err != nil {
		return err
	}
	defer db.sessions.give(c)
	return fn(db.on(c))
}

func (db *database) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	return db.with(ctx, func(q querier) error { return q.Query(ctx, query, args, row) })
}

func (db *database) Search(ctx context.Context, s sqlq.Search, row func(sqlq.Scanner) error) error {
	return db.with(ctx, func(q querier) error { return q.search(ctx, row, s) })
}
