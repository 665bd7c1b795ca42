// Package mail writes to customers.
package mail

import (
	"context"
	"errors"
	"log"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

//go:generate go tool asyncgen

// Mailer sends mail.
type Mailer interface {
	//async:command attempts=3 timeout=10s
	Send(ctx context.Context, to, text string) error
}

// Gateway stands in for a flaky provider. It writes each mail to Log.
type Gateway struct {
	Log *log.Logger
	// lastFault is in Unix milliseconds.
	lastFault atomic.Int64
	reached   sync.Map
}

// Check fails for an address at the domain full.example.
func Check(to string) error {
	if strings.HasSuffix(to, "@full.example") {
		return errors.New("the mailbox is full")
	}
	return nil
}

// Send has a first attempt time out about once a second, and always fails where [Check] does.
func (g *Gateway) Send(ctx context.Context, to, text string) error {
	if err := Check(to); err != nil {
		return err
	}
	info, _ := async.InfoFrom(ctx)
	last, now := g.lastFault.Load(), time.Now().UnixMilli()
	if info.Attempt == 1 && now-last > 1000 && g.lastFault.CompareAndSwap(last, now) {
		return errors.New("the gateway timed out")
	}
	g.Log.Printf("mail to %q: %q", to, text)
	g.reached.Store(to, true)
	return nil
}

// Reached reports whether a mail has gone to an address.
func (g *Gateway) Reached(to string) bool {
	_, ok := g.reached.Load(to)
	return ok
}
