package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	echoTimeout = 3 * time.Second
	// deafPause is how long a process that heard no echo waits to try again.
	deafPause = 10 * time.Minute
	// quietTime is how long the listener waits for a notice before it makes sure that it could hear one.
	quietTime = 5 * time.Second
)

var errDeaf = errors.New("notifications do not arrive")

func (db *database) Listen(ctx context.Context, tell func(sqlq.Notice)) error {
	for {
		if err := db.listen(ctx, tell); !errors.Is(err, errDeaf) {
			return err
		}
		if !driver.Sleep(deafPause, ctx.Done()) {
			return ctx.Err()
		}
	}
}

func (db *database) listen(ctx context.Context, tell func(sqlq.Notice)) error {
	starting, cancel := context.WithTimeout(ctx, connectTimeout+echoTimeout)
	defer cancel()
	conn, closeConn, err := db.extraConn(starting)
	if err != nil {
		return err
	}
	defer closeConn()
	if err := db.echo(starting, conn); err != nil {
		return err
	}
	if _, err := conn.Exec(starting, "UNLISTEN *; LISTEN asyncgen"); err != nil {
		return err
	}
	// Whatever came before this was missed.
	tell(sqlq.Notice{})
	for {
		heard, err := hear(ctx, conn, quietTime)
		if err != nil {
			return err
		}
		if heard == nil {
			continue
		}
		var n sqlq.Notice
		var micros int64
		if fields := strings.SplitN(heard.Payload, " ", 3); len(fields) == 3 {
			if _, err := fmt.Sscan(heard.Payload, &n.Due, &micros); err == nil {
				n.Topic, n.Wait = fields[2], time.Duration(micros)*time.Microsecond
				tell(n)
			}
		}
	}
}

// hear returns the next notification, or nil if none comes in time to a connection that still answers.
func hear(ctx context.Context, conn *pgx.Conn, timeout time.Duration) (*pgconn.Notification, error) {
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	heard, err := conn.WaitForNotification(wait)
	if err == nil || wait.Err() == nil || ctx.Err() != nil {
		return heard, err
	}
	wait, cancel = context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return nil, conn.Ping(wait)
}

// echo returns errDeaf unless notifications reach conn, on a channel that is used
// only this once. Behind a transaction pooler they do not, and a real LISTEN would
// stay on one of its connections and pile notices up in other clients.
func (db *database) echo(ctx context.Context, conn *pgx.Conn) error {
	channel := "asyncgen_" + rand.Text()
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	if _, err := db.own.Exec(ctx, "NOTIFY "+channel); err != nil {
		return err
	}
	heard, err := hear(ctx, conn, echoTimeout)
	if err == nil && heard == nil {
		return errDeaf
	}
	return err
}
