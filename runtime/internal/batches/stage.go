package batches

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// packSize is the bytes of members that wait in memory. Each time there are more, they go to the store as a pack.
	// With one more member of the largest usual size, it still fits in a statement of a MariaDB with default settings.
	packSize = 3 << 20
	// packKeep is how long a pack outlasts a sender that has died, and maxStaging how long a
	// batch may take to add its members.
	packKeep, maxStaging = 24 * time.Hour, 23 * time.Hour
)

// Member is a command of a batch, as it is staged.
type Member struct {
	// Queue is [wire.MainQueue], or the name in queue=.
	ID, Queue string
	Metadata  message.Metadata
	Payload   []byte
	// Keys and Once are as in a [driver.Envelope]. One that has the key Dedupe has the digest of its Arguments too.
	Keys              driver.Keys
	Once              bool
	Dedupe, Arguments string
}

// entry is a member, or else stands for the packs from From up to To, which were written in other
// transactions and may not exist.
type entry struct {
	Member   *Member
	From, To int
}

// pack is a series of entries.
type pack struct {
	data    bytes.Buffer
	encoder *gob.Encoder
}

func (p *pack) add(e entry) {
	if p.encoder == nil {
		p.encoder = gob.NewEncoder(&p.data)
	}
	// Its types are all known, and a buffer takes any bytes.
	_ = p.encoder.Encode(e)
}

// Stage is a batch whose members are being added. No worker can see any of them yet. It is safe for concurrent use.
type Stage struct {
	ID      string
	batches *Batches
	// tx is the transaction that the batch joins, or nil.
	tx    *driver.Tx
	began time.Time
	// writing counts the packs that are on their way to the store.
	writing sync.WaitGroup

	mu sync.Mutex
	// The members are those of the packs in spilled, then those of buffer, and then those of elsewhere.
	spilled   []int
	buffer    *pack
	elsewhere entry
	packs     int
	closed    bool
	// failure is set once members may be missing.
	failure error
}

type stageKey struct{}

// Begin returns a batch with no members, and the context whose sends are to add some.
func (bs *Batches) Begin(ctx context.Context) (*Stage, context.Context) {
	s := &Stage{ID: wire.NewID(), batches: bs, tx: driver.TxFrom(ctx), began: time.Now(), buffer: new(pack)}
	return s, context.WithValue(ctx, stageKey{}, s)
}

// StageFrom returns the batch that ctx adds to, or nil.
func StageFrom(ctx context.Context) *Stage {
	s, _ := ctx.Value(stageKey{}).(*Stage)
	return s
}

// Takes reports whether a service's commands, sent through a store, can be members.
func (s *Stage) Takes(service string, store driver.Store) bool {
	return service == s.batches.Queue && store != nil && store.ID() == s.batches.Store.ID()
}

// Add stages members. If ctx has a transaction besides the batch's own, they are members only once that has committed.
func (s *Stage) Add(ctx context.Context, members ...Member) error {
	if tx := driver.TxFrom(ctx); tx != nil && tx != s.tx {
		return s.addInTx(ctx, members)
	}
	s.mu.Lock()
	if err := s.checkOpen(); err != nil {
		s.mu.Unlock()
		return err
	}
	s.flushElsewhere()
	for i := range members {
		s.buffer.add(entry{Member: &members[i]})
	}
	full := s.buffer
	if full.data.Len() < packSize {
		s.mu.Unlock()
		return nil
	}
	n := s.nextPack()
	s.spilled, s.buffer = append(s.spilled, n), new(pack)
	s.mu.Unlock()
	// The pack has other callers' members too, so this one's context may not end the write.
	return s.write(s.batches.forSpilling(driver.WithTx(context.WithoutCancel(ctx), s.tx)), n, full, true)
}

// forSpilling leaves the context's transaction if the store allows.
// Its caller may be reading rows there, which takes the whole connection.
func (bs *Batches) forSpilling(ctx context.Context) context.Context {
	if bs.OneWriter {
		return ctx
	}
	return driver.WithTx(ctx, nil)
}

// addInTx never spills the buffer, since on SQLite that would wait for the caller's own transaction.
func (s *Stage) addInTx(ctx context.Context, members []Member) error {
	own := new(pack)
	for i := range members {
		own.add(entry{Member: &members[i]})
	}
	s.mu.Lock()
	if err := s.checkOpen(); err != nil {
		s.mu.Unlock()
		return err
	}
	n := s.nextPack()
	if s.elsewhere.To != n {
		s.flushElsewhere()
		s.elsewhere.From = n
	}
	s.elsewhere.To = n + 1
	s.mu.Unlock()
	return s.write(ctx, n, own, false)
}

func (s *Stage) checkOpen() error {
	switch {
	case s.closed:
		return errors.New("its context is that of a batch whose function has returned")
	case time.Since(s.began) > maxStaging:
		s.failure = cmp.Or(s.failure, fmt.Errorf("adding to the batch has taken more than %v", maxStaging))
	}
	return s.failure
}

func (s *Stage) flushElsewhere() {
	if s.elsewhere.From < s.elsewhere.To {
		s.buffer.add(s.elsewhere)
		s.elsewhere.From = s.elsewhere.To
	}
}

// nextPack numbers one that write is about to be called for.
func (s *Stage) nextPack() int {
	s.writing.Add(1)
	s.packs++
	return s.packs - 1
}

func (s *Stage) key(n int) string { return wire.PackKey(s.batches.Queue, s.ID, n) }

// write stores a pack. A failure fails the batch, unless only the caller's own members are certainly left out.
func (s *Stage) write(ctx context.Context, n int, p *pack, shared bool) error {
	defer s.writing.Done()
	err := s.batches.commit(ctx, driver.Write{
		Set: []driver.Record{{Key: s.key(n), Version: 1, Value: p.data.Bytes(), Keep: packKeep}},
	})
	if err == nil || shared && errors.Is(err, driver.ErrConflict) {
		// Nobody else knows this key, so a commit that seemed lost has happened.
		return nil
	}
	if err = fmt.Errorf("stage the batch's members: %w", err); shared || !driver.IsNotSent(err) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = cmp.Or(s.failure, err)
	}
	return err
}

// close ends the adding, and reports why the members may be incomplete. The fields need no lock from then on.
func (s *Stage) close() error {
	s.mu.Lock()
	_ = s.checkOpen()
	s.closed = true
	s.flushElsewhere()
	s.mu.Unlock()
	s.writing.Wait()
	return s.failure
}

// End has the spilled packs expire, whether or not they were released. If it cannot, they do so by themselves.
func (s *Stage) End(ctx context.Context) {
	_ = s.close()
	var b driver.Write
	for _, n := range s.spilled {
		b.Set = append(b.Set, s.expired(n))
	}
	if !b.IsEmpty() {
		_ = s.batches.commit(s.batches.forSpilling(context.WithoutCancel(ctx)), b)
	}
}

func (s *Stage) expired(n int) driver.Record {
	return driver.Record{Key: s.key(n), Version: 2, Value: []byte{}}
}

func (bs *Batches) commit(ctx context.Context, b driver.Write) error {
	ctx, cancel := driver.WithDefaultTimeout(ctx, bs.Records.Timeout+b.Allowance())
	defer cancel()
	return bs.Commit(ctx, b)
}
