package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

const (
	echoTimeout = 3 * time.Second
	// deafPause is how long a connection that heard no echo waits to try again.
	deafPause = 10 * time.Minute
)

func (db *database) Listen(ctx context.Context, tell func(sqlq.Notice)) error {
	pooled, err := db.own.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), goodbye)
		defer cancel()
		_ = conn.Close(ctx)
	}()
	for {
		heard, err := db.echo(ctx, conn)
		if err != nil {
			return err
		}
		if heard {
			break
		}
		if !driver.Sleep(deafPause, ctx.Done()) {
			return ctx.Err()
		}
	}
	if _, err := conn.Exec(ctx, "UNLISTEN *; LISTEN asyncgen"); err != nil {
		return err
	}
	// Whatever came before this was missed.
	tell(sqlq.Notice{})
	for {
		heard, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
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

// echo reports whether notifications reach conn, on a channel that is used only
// this once. Behind a transaction pooler they do not, and a real LISTEN would
// stay on one of its connections and pile notices up in other clients.
func (db *database) echo(ctx context.Context, conn *pgx.Conn) (bool, error) {
	channel := "asyncgen_" + rand.Text()
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return false, err
	}
	if _, err := db.own.Exec(ctx, "NOTIFY "+channel); err != nil {
		return false, err
	}
	wait, cancel := context.WithTimeout(ctx, echoTimeout)
	defer cancel()
	_, err := conn.WaitForNotification(wait)
	if wait.Err() != nil {
		return err == nil, ctx.Err()
	}
	return err == nil, err
}
