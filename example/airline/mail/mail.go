// Package mail writes to customers.
package mail

import (
	"context"
	"errors"
	"log"
	"strings"
	"sync/atomic"
	"time"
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
}

// Send times out about once a second, and always fails for the domain full.example.
func (g *Gateway) Send(_ context.Context, to, text string) error {
	if strings.HasSuffix(to, "@full.example") {
		return errors.New("the mailbox is full")
	}
	if last, now := g.lastFault.Load(), time.Now().UnixMilli(); now-last > 1000 && g.lastFault.CompareAndSwap(last, now) {
		return errors.New("the gateway timed out")
	}
	g.Log.Printf("mail to %q: %q", to, text)
	return nil
}
