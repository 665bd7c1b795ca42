package mysql

import (
	"database/sql"
	"errors"
	"slices"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// The numbers of the errors that are told apart.
const (
	recordChanged      = 1020
	diskFull           = 1021
	tooManyConnections = 1040
	duplicateKey       = 1062
	syntaxError        = 1064
	tableFull          = 1114
	lockWaitTimeout    = 1205
	deadlock           = 1213
	optionPrevents     = 1290
	noSuchSavepoint    = 1305
	interrupted        = 1317
	readOnlyTx         = 1792
	readOnlyMode       = 1836
	connectionKilled   = 1927
	groupConflict      = 3101
	lockNotAvailable   = 3572
	idleTooLong        = 4031
)

// isNumber reports whether err is the server's, and one of these.
func isNumber(err error, numbers ...uint16) bool {
	e, ok := errors.AsType[*gomysql.MySQLError](err)
	return ok && slices.Contains(numbers, e.Number)
}

// refusal is an error of the backend's own that would come again.
type refusal struct{ error }

func (e refusal) Unwrap() error { return e.error }

// uncommitted is the error of a transaction whose COMMIT was never sent.
type uncommitted struct{ error }

func (e uncommitted) Unwrap() error { return e.error }

// inDoubt is the error of a COMMIT. One that is not known may be a proxy's, which has lost its server.
type inDoubt struct{ error }

func (e inDoubt) Unwrap() error { return e.error }

var (
	errReadOnly = errors.New("the server is read-only, as a replica is")
	errRaced    = errors.New("another transaction has just written the record")
)

func isReadOnly(err error) bool {
	return errors.Is(err, errReadOnly) || isNumber(err, optionPrevents, readOnlyTx, readOnlyMode)
}

func (*database) Classify(err error) sqlq.Fault {
	fault := classify(err)
	if fault == sqlq.Lost && errors.As(err, new(uncommitted)) {
		return sqlq.Unwritable
	}
	return fault
}

func classify(err error) sqlq.Fault {
	e, answered := errors.AsType[*gomysql.MySQLError](err)
	switch {
	case errors.As(err, new(refusal)) || errors.Is(err, sql.ErrTxDone) || errors.Is(err, gomysql.ErrPktTooLarge):
		return sqlq.Refused
	case errors.Is(err, errRaced) ||
		isNumber(err, lockWaitTimeout, deadlock, lockNotAvailable, recordChanged, groupConflict):
		return sqlq.Busy
	case isReadOnly(err) || isNumber(err, diskFull, tableFull, tooManyConnections):
		return sqlq.Unwritable
	// Class 08 has a shutdown.
	case !answered || errors.As(err, new(inDoubt)) || strings.HasPrefix(string(e.SQLState[:]), "08") ||
		isNumber(err, interrupted, connectionKilled, idleTooLong):
		return sqlq.Lost
	}
	return sqlq.Refused
}
