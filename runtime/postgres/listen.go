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
)

const (
	echoTimeout = 3 * time.Second
	// deafPause is how long a process that heard no echo waits to try again.
	deafPause = 10 * time.Minute
	// quietTime is how long the listener waits for a notice before it makes sure that it could hear one.
	quietTime = 5 * time.Second
)

var errDeaf = errors.New("notifications do not arrive")

func (db *database) Listen(ctx context.Context, tell func(driver.Notice)) error {
	for {
		if err := db.listen(ctx, tell); !errors.Is(err, errDeaf) {
			return err
		}
		if !driver.Sleep(deafPause, ctx.Done()) {
			return ctx.Err()
		}
	}
}

func (db *database) listen(ctx context.Context, tell func(driver.Notice)) error {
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
	tell(driver.Notice{})
	for {
		heard, err := hear(ctx, conn, quietTime)
		if err != nil {
			return err
		}
		if heard == nil {
			continue
		}
		if n, ok := noticeIn(heard.Payload); ok {
			tell(n)
		}
	}
}

// payloadOf returns a notice as the table's trigger writes it.
func payloadOf(n driver.Notice) string {
	return fmt.Sprintf("%d %d %d %s", n.Due, n.Wait.Microseconds(), n.State, n.Topic)
}

func noticeIn(payload string) (n driver.Notice, ok bool) {
	fields := strings.SplitN(payload, " ", 4)
	var micros int64
	if _, err := fmt.Sscan(payload, &n.Due, &micros, &n.State); err != nil || len(fields) < 4 {
		return n, false
	}
	n.Topic = fields[3]
	n.Wait = time.Duration(micros) * time.Microsecond
	return n, true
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
