package sqlq

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// savepointNames lends each open savepoint of the process a name of its own, since on MySQL one replaces
// any other of its name. They are used again, so that a server's statistics do not fill up with them.
var savepointNames namePool

type namePool struct {
	mu   sync.Mutex
	free []string
	made int
}

func (p *namePool) borrow() (name string, giveBack func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.free) - 1; last >= 0 {
		name, p.free = p.free[last], p.free[:last]
	} else {
		p.made++
		name = "asyncgen_" + strconv.Itoa(p.made)
	}
	return name, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.free = append(p.free, name)
	})
}

// savepoint begins one in the context's transaction. Its Rollback must be called, after a Commit too.
func (e *Engine) savepoint(ctx context.Context) (*driver.Tx, error) {
	name, giveBack := savepointNames.borrow()
	q, err := e.Join(ctx)
	if err == nil {
		ctx, cancel := driver.WithTimeout(ctx, statementTimeout)
		defer cancel()
		_, err = q.Exec(ctx, "SAVEPOINT "+name)
	}
	if err != nil {
		giveBack()
		return nil, err
	}
	released := false
	release := func(ctx context.Context) error {
		_, err := q.Exec(ctx, "RELEASE SAVEPOINT "+name)
		released = err == nil
		return err
	}
	return &driver.Tx{Handle: driver.TxFrom(ctx).Handle, Owner: e, Commit: release, Rollback: func() {
		defer giveBack()
		if released {
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
		defer cancel()
		// If either fails, the outer transaction is broken or over.
		_, err := q.Exec(ctx, "ROLLBACK TO SAVEPOINT "+name)
		_ = errors.Join(err, release(ctx))
	}}, nil
}
