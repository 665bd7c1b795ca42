// Package progress stores what a method gives SetProgress, for the command's later tries and for the lists that show
// it.
//
// The progress of an unfinished command is a record. The commit that ends the command moves the progress into the
// history.
package progress

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/encryption"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// maxCursor bounds a cursor, in bytes.
	maxCursor = 4 << 10
	// keep is how long a record outlasts its last change, if its command is lost by hand or stays a dead letter.
	keep = 365 * 24 * time.Hour
)

// Progress has the fields of async.Progress.
type Progress struct {
	Done, Total int64
	Cursor      string
}

// Check reports why p cannot be set.
func (p Progress) Check() error {
	switch {
	case p.Done < 0 || p.Total < 0:
		return errors.New("its Done or Total is negative")
	case len(p.Cursor) > maxCursor:
		return driver.TooLarge(fmt.Errorf("the cursor has %d bytes, over the limit of %d", len(p.Cursor), maxCursor))
	}
	return nil
}

// Keeper has the progress of one service's commands.
type Keeper struct {
	Service string
	Store   driver.Store
	Box     *encryption.Box
	Now     func() time.Time
}

// Set stores the progress of a command, inside the context's transaction if it has one.
// lease is nil if the command has no row.
func (k *Keeper) Set(ctx context.Context, msg *message.Message, lease *driver.Lease, p Progress) error {
	stored, err := k.seal(p, msg.Payload)
	if err != nil {
		return err
	}
	w := driver.Write{Set: []driver.Record{{
		Key: wire.ProgressKey(k.Service, msg.UUID), Version: k.Now().UnixMicro(), Value: wire.Marshal(stored),
		Owner: msg.UUID, Keep: keep,
	}}}
	if lease != nil {
		if w.Note, err = k.noteOf(ctx, lease); err != nil {
			return err
		}
	}
	for {
		err := k.Store.Commit(ctx, w)
		if !errors.Is(err, driver.ErrConflict) {
			return err
		}
		// The last one was set at the same instant, or by a clock that is ahead.
		last, err := k.Store.Get(ctx, w.Set[0].Key)
		if err != nil {
			return err
		}
		w.Set[0].Version = max(w.Set[0].Version, last.Version) + 1
	}
}

// noteOf returns the condition that a lease is held. In a transaction, where the row's lock would keep the lease from
// being renewed, it checks that now instead.
func (k *Keeper) noteOf(ctx context.Context, lease *driver.Lease) (*driver.Note, error) {
	note := &driver.Note{Lease: lease}
	switch {
	case !lease.Keeper.Held():
		return nil, driver.ErrLeaseLost
	case driver.TxFrom(ctx) == nil:
		return note, nil
	}
	own := driver.Filter{Part: driver.All, Seqs: []int64{lease.Row.Seq}, Match: driver.Match{NoPayloads: true}}
	rows, err := k.Store.List(driver.WithTx(ctx, nil), own, "", 1)
	if err != nil || len(rows) == 0 {
		return nil, cmp.Or(err, driver.ErrLeaseLost)
	}
	_, err = note.Apply(&rows[0].Row)
	return nil, err
}

func (k *Keeper) seal(p Progress, payload []byte) (*wire.Progress, error) {
	var reply wire.Reply
	var err error
	if p.Cursor != "" {
		// As bytes, it need not be UTF-8.
		reply.Result, err = json.Marshal([]byte(p.Cursor))
	}
	if err == nil && k.Box.Cipher != nil {
		reply, err = k.Box.EncryptReply(reply)
	}
	return &wire.Progress{
		Done: p.Done, Total: p.Total, Cursor: reply.Result, Encrypted: reply.Encrypted, Of: wire.PayloadDigest(payload),
	}, err
}

// Open decrypts a progress, which may be nil. With an error, it returns all but the cursor.
func Open(box *encryption.Box, stored *wire.Progress) (Progress, error) {
	if stored == nil {
		return Progress{}, nil
	}
	var cursor []byte
	reply, err := box.DecryptReply(wire.Reply{Result: stored.Cursor, Encrypted: stored.Encrypted})
	if err == nil && reply.Result != nil {
		err = json.Unmarshal(reply.Result, &cursor)
	}
	return Progress{Done: stored.Done, Total: stored.Total, Cursor: string(cursor)}, err
}

// Read returns the progress of each of some commands, or nil for one that has none.
func Read(ctx context.Context, store driver.Store, service string, msgs ...*message.Message) ([]*wire.Progress, error) {
	keys := make([]string, len(msgs))
	for i, msg := range msgs {
		keys[i] = wire.ProgressKey(service, msg.UUID)
	}
	records, err := store.GetAll(driver.WithTx(ctx, nil), keys)
	values := make(map[string][]byte, len(records))
	for _, r := range records {
		values[r.Key] = r.Value
	}
	found := make([]*wire.Progress, len(msgs))
	for i, msg := range msgs {
		found[i] = wire.ProgressIn(values[keys[i]], msg.Payload)
	}
	return found, err
}

// Drop is the change that deletes the progress of a command which ends, or is erased.
func Drop(service, id string) driver.Expiry {
	return driver.Expiry{Key: wire.ProgressKey(service, id), Owner: id}
}
