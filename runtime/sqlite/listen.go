package sqlite

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// SQLite has no way to signal, so the file's change counter is watched. It is read after a quarter of the time since
// another connection was last known to write, within these bounds. An answer from another process is thus found
// at once, and a file that only this process writes costs no more than an idle one.
const minWatch, maxWatch = 200 * time.Microsecond, 20 * time.Millisecond

// watchRest is how many times as long as its search the watcher then rests, at least.
const watchRest = 3

// dataVersion is changed by each commit of another connection.
const dataVersion = "PRAGMA data_version"

// neighbours knows when a connection that does not pass this backend's gate last wrote.
type neighbours struct {
	// version is the writer's last dataVersion. appWrote says that the application has had the gate since then.
	// Both belong to whoever has the gate.
	version  int64
	appWrote bool
	// last is when that was found changed, in Unix nanoseconds. wrote tells the watcher of it.
	last  atomic.Int64
	wrote chan struct{}
}

// look is called as the writer begins a transaction. After an error, the watcher only stays slow.
func (n *neighbours) look(ctx context.Context, w *writer) {
	version := n.version
	_ = w.Query(ctx, dataVersion, nil, sqlq.ScanInto(&version))
	isNeighbour := version != n.version && !n.appWrote
	n.version = version
	n.appWrote = false
	if !isNeighbour {
		return
	}
	n.last.Store(time.Now().UnixNano())
	select {
	case n.wrote <- struct{}{}:
	default:
	}
}

// await returns when the counter is to be read again, or false if ctx has ended.
func (n *neighbours) await(ctx context.Context, least time.Duration) bool {
	least = min(max(least, minWatch), maxWatch)
	wait := min(time.Since(time.Unix(0, n.last.Load()))/4, maxWatch)
	if wait <= least {
		return driver.Sleep(least, ctx.Done())
	}
	select {
	case <-time.After(wait):
		return true
	case <-n.wrote:
		return driver.Sleep(least, ctx.Done())
	case <-ctx.Done():
		return false
	}
}

// Listen implements [sqlq.Listener].
func (db *database) Listen(ctx context.Context, tell func(driver.Notice)) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	statements := newPrepared(conn)
	defer func() { _ = statements.close() }()
	for last, took := int64(-1), time.Duration(0); db.neighbours.await(ctx, watchRest*took); {
		var version int64
		if err := statements.Query(ctx, dataVersion, nil, sqlq.ScanInto(&version)); err != nil {
			return err
		}
		began := time.Now()
		if version != last {
			last = version
			tell(driver.Notice{})
		}
		took = time.Since(began)
	}
	return ctx.Err()
}
