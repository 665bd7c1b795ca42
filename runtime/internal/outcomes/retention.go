package outcomes

import (
	"cmp"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// encryptedResult starts a result in the history that is a reply's Encrypted. No JSON does.
const encryptedResult = "encrypted:"

// Retention is how long ends are remembered.
type Retention struct {
	// Ticket is how long a ticket lasts.
	Ticket time.Duration
	// Default is for the commands whose marks have no keep=. Of those with no ticket, about the latest Limit are kept.
	Default time.Duration
	Limit   int
	// Brokered says that most commands have no row. Default then needs a ticket or an index.
	Brokered bool
}

// Of returns how long a command is remembered, whose mark has keep, and whether the limit applies to it.
func (r Retention) Of(md message.Metadata, keep time.Duration, tracked bool) (_ time.Duration, isLimited bool) {
	switch {
	case tracked:
		return max(r.Ticket, cmp.Or(keep, r.Default)), false
	case keep != 0 || r.Brokered && !wire.IsIndexed(md):
		return max(keep, 0), false
	}
	return max(r.Default, 0), true
}

// Ending returns what the history is to have of a final outcome, or nil for nothing. The rest is as for Of.
func (r Retention) Ending(
	service string, o *wire.Outcome, md message.Metadata, keep time.Duration, tracked bool,
) *driver.Ending {
	keep, isLimited := r.Of(md, keep, tracked)
	if keep == 0 {
		return nil
	}
	e := &driver.Ending{
		Service: service, ID: o.ID, State: o.State, Attempts: o.Attempts, Result: o.Result, Metadata: md, Keep: keep,
	}
	if tracked {
		e.Ticket = r.Ticket
	}
	if isLimited {
		e.Limit = r.Limit
	}
	if o.Encrypted != "" {
		e.Result = []byte(encryptedResult + o.Encrypted)
	}
	if o.Error != nil {
		e.Error = wire.Marshal(o.Error)
	}
	return e
}
