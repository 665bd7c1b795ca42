package backlog

import (
	"cmp"
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file tells what a command under flow control waits for.

// obstacles reads each key of one page only once.
type obstacles struct {
	Backlog
	// first has the row that each sequence waits for, or nil, and running the number of each limit's holders.
	first   map[string]*driver.Found
	running map[string]int
}

func (b Backlog) obstacles() *obstacles {
	return &obstacles{Backlog: b, first: map[string]*driver.Found{}, running: map[string]int{}}
}

// of names what flow control has a command wait for, if anything.
// behind is the ID of the command that holds its sequence.
func (o *obstacles) of(ctx context.Context, row *driver.Found) (text, behind string, err error) {
	md := row.Message.Metadata
	scope := wire.Cut(row.Command, wire.MaxID)
	if group := o.Commands[row.Command].Group; group != "" {
		scope = "the group " + group
	}
	forKey := func(kind string) string {
		if key, ok := md[wire.KeyPrefix+kind]; ok {
			return fmt.Sprintf(" for the key %q", key)
		}
		return ""
	}
	// A row that is due may not have been looked at yet, so its line does not tell all.
	isHeld := row.State == driver.Blocked || row.Line != "" && row.Due > o.Transport.Now().UnixMicro()
	if row.Order != "" && row.Turn != driver.Holds {
		if text, behind, err = o.ofSequence(ctx, row); text != "" || err != nil {
			return text, behind, err
		}
	}
	var running, limit int
	if row.Limit != "" {
		running, limit, err = o.ofLimit(ctx, row)
		isHeld = isHeld || running >= limit
	}
	switch {
	case !isHeld || err != nil:
		return "", "", err
	case row.Limit != "" && row.Rate != "":
		text = "the limit" + forKey(wire.Limit) + " and the rate" + forKey(wire.Rate) + " of " + scope
	case row.Limit != "":
		text = fmt.Sprintf("a place within the limit of %s, which is %d at once%s", scope, limit, forKey(wire.Limit))
	case row.Rate != "":
		text = "the rate of " + scope + forKey(wire.Rate)
	}
	return text, "", nil
}

// ofSequence returns no text for a row whose turn it may be.
func (o *obstacles) ofSequence(ctx context.Context, row *driver.Found) (text, behind string, err error) {
	first, known := o.first[row.Order]
	if !known {
		sequence := driver.Filter{Part: driver.All, Order: row.Order, Match: driver.Match{NoPayloads: true}}
		rows, err := o.Store.List(ctx, sequence, "", 1)
		if err != nil {
			return "", "", err
		}
		if len(rows) > 0 {
			first = &rows[0]
		}
		o.first[row.Order] = first
	}
	// A delayed command may come before the first of those that were not.
	isKnown := first != nil && first.Seq != row.Seq && first.State != driver.Blocked &&
		(first.Turn == driver.Holds || row.Turn == 0)
	switch {
	case !isKnown && row.Line == row.Order:
		return "an earlier command of its sequence", "", nil
	case !isKnown:
		return "", "", nil
	}
	name := cmp.Or(wire.Cut(first.Command, wire.MaxID), "one with no name") + " " + wire.Cut(first.ID, wire.MaxID)
	if first.State == driver.Dead {
		return "the dead letter that holds its sequence, " + name + ", to be replayed or deleted", first.ID, nil
	}
	return "an earlier command of its sequence, " + name, first.ID, nil
}

// ofLimit returns how many commands hold the limit of a row that waits, and how many may.
func (o *obstacles) ofLimit(ctx context.Context, row *driver.Found) (running, limit int, err error) {
	running, known := o.running[row.Limit]
	if !known {
		running, err = o.Store.Count(ctx, driver.Filter{Line: wire.HoldersOf(row.Limit)})
		o.running[row.Limit] = running
	}
	return running, cmp.Or(o.numbersOf(row, wire.Limit).Limit, running, 1), err
}
