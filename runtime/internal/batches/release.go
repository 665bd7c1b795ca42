package batches

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/command"
	"github.com/asyncgen/asyncgen/runtime/internal/dedupe"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/redact"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Release queues all members in one transaction, with the batch's record, and returns their queues.
// then may be nil. After any error but a [*command.MayRunError], nothing was queued.
func (s *Stage) Release(ctx context.Context, then *wire.Template) (queues []string, err error) {
	if err := s.close(); err != nil {
		return nil, err
	}
	r := release{Stage: s}
	r.state.Value = wire.BatchState{Created: s.batches.Now(), Then: then}
	written := false
	// No worker can make room in a full queue for what it cannot see.
	ctx, begun, cancel := s.batches.boundBeginning(driver.Unbounded(ctx))
	defer cancel()
	err = s.batches.Store.InTx(ctx, func(ctx context.Context) error {
		begun()
		err := r.writeAll(ctx)
		written = err == nil
		return err
	})
	if err != nil && errors.Is(context.Cause(ctx), errNoTx) {
		return nil, errNoTx
	}
	if err = redact.Error(err); err != nil && written && !driver.IsNotSent(err) {
		err = &command.MayRunError{ID: s.ID, Err: err}
	}
	return r.queues, err
}

var errNoTx = fmt.Errorf("the database is busy or not answering, so no transaction could begin: %w",
	context.DeadlineExceeded)

// boundBeginning gives a context that has no deadline the timeout of one send, until begun is called.
func (bs *Batches) boundBeginning(ctx context.Context) (_ context.Context, begun func() bool, cancel func()) {
	_, bounded := ctx.Deadline()
	ctx, stop := context.WithCancelCause(ctx)
	timer := time.AfterFunc(bs.Records.Timeout, func() { stop(errNoTx) })
	if bounded {
		timer.Stop()
	}
	return ctx, timer.Stop, func() {
		timer.Stop()
		stop(nil)
	}
}

// release is the transaction that turns packs into messages.
type release struct {
	*Stage
	state  state
	queues []string
	// next is what has been read and is not yet written, and size its bytes, about.
	next driver.Write
	size int
}

func (r *release) writeAll(ctx context.Context) error {
	for _, n := range r.spilled {
		stored, err := r.get(r.batches.forSpilling(ctx), n)
		if err == nil && stored.Version == 0 {
			err = errors.New("some of its staged members are gone from the store")
		}
		if err == nil {
			err = r.unpack(ctx, stored.Value)
		}
		if err != nil {
			return err
		}
	}
	if err := r.unpack(ctx, r.buffer.data.Bytes()); err != nil {
		return err
	}
	bs := r.batches
	if r.state.Value.Total > 0 {
		r.next.Set = append(r.next.Set, bs.recordsOf(r.ID, &r.state)...)
		return r.flush(ctx)
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, bs.Records.Timeout)
	defer cancel()
	return bs.Records.Commit(ctx, bs.finish(r.ID, &r.state))
}

// recordsOf returns those of a new batch that has members.
func (bs *Batches) recordsOf(id string, s *state) []driver.Record {
	open := driver.Record{Key: wire.OpenBatchKey(bs.Queue, id), Version: 1, Keep: driver.Forever}
	return []driver.Record{s.Next(wire.BatchKey(bs.Queue, id), driver.Forever), open}
}

// Opening returns what has to commit together with the members of a batch that was not staged. then may be nil.
func (bs *Batches) Opening(id string, total int, then *wire.Template) driver.Write {
	s := &state{Value: wire.BatchState{Total: total, Created: bs.Now(), Then: then}}
	if total > 0 {
		return driver.Write{Set: bs.recordsOf(id, s)}
	}
	w := bs.finish(id, s)
	for i := range w.Put {
		w.Put[i].Own = true
	}
	return w
}

// unpackOptional takes in a pack that was written in another transaction, if that has committed.
func (r *release) unpackOptional(ctx context.Context, n int) error {
	stored, err := r.get(ctx, n)
	if err == nil && stored.Version == 0 {
		// Its transaction has rolled back, or is still open. This write waits for that to end.
		err = r.batches.commit(ctx, driver.Write{Set: []driver.Record{{Key: r.key(n), Version: 1, Value: []byte{}}}})
		if !errors.Is(err, driver.ErrConflict) {
			return err
		}
		stored, err = r.get(ctx, n)
	}
	if err != nil {
		return err
	}
	r.next.Set = append(r.next.Set, r.expired(n))
	return r.unpack(ctx, stored.Value)
}

func (r *release) get(ctx context.Context, n int) (driver.Record, error) {
	ctx, cancel := driver.WithDefaultTimeout(ctx, r.batches.Records.Timeout)
	defer cancel()
	return r.batches.Store.Get(ctx, r.key(n))
}

func (r *release) unpack(ctx context.Context, data []byte) error {
	for decoder := gob.NewDecoder(bytes.NewReader(data)); ; {
		var e entry
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && e.Member != nil {
			err = r.add(ctx, e.Member)
		}
		for n := e.From; err == nil && n < e.To; n++ {
			err = r.unpackOptional(ctx, n)
		}
		if err != nil {
			return err
		}
	}
}

func (r *release) add(ctx context.Context, m *Member) error {
	msg := message.NewMessage(m.ID, m.Payload)
	msg.Metadata = m.Metadata
	e := driver.Envelope{
		Topic:     wire.Topic(r.batches.Queue, m.Queue),
		Message:   msg,
		Keys:      m.Keys,
		Own:       true,
		Once:      m.Once,
		DedupeKey: m.Dedupe,
	}
	if m.Dedupe == "" {
		r.next.Put = append(r.next.Put, e)
		r.size += len(m.Payload) + wire.Size(m.Metadata)
	} else if first, err := r.takeKey(ctx, e, m.Arguments); !first {
		return err
	}
	r.state.Value.Total++
	if !slices.Contains(r.queues, m.Queue) {
		r.queues = append(r.queues, m.Queue)
	}
	if r.size < packSize/4 {
		return nil
	}
	return r.flush(ctx)
}

// takeKey writes a member together with its dedupe key, and reports false for a repeat.
func (r *release) takeKey(ctx context.Context, e driver.Envelope, arguments string) (first bool, err error) {
	if err := r.flush(ctx); err != nil {
		return false, err
	}
	ctx, cancel := driver.WithDefaultTimeout(ctx, r.batches.Records.Timeout)
	defer cancel()
	own := dedupe.Holder{Dedupe: wire.Dedupe{Arguments: arguments}}
	holder, err := r.batches.Keys.Take(ctx, r.batches.Queue, e, own)
	if err != nil {
		return false, fmt.Errorf("send %s: %w", e.Message.Metadata[wire.Command], err)
	}
	return holder.ID == e.Message.UUID, nil
}

func (r *release) flush(ctx context.Context) error {
	b := r.next
	if r.next, r.size = (driver.Write{}), 0; b.IsEmpty() {
		return nil
	}
	return r.batches.commit(ctx, b)
}
