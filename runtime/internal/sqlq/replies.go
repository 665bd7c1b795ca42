package sqlq

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

const (
	// replyBatch bounds the replies of one read.
	// Those that were read are deleted together, once they have replyLitter bytes.
	replyBatch  = 256
	replyLitter = 32 << 10
	// replyKeep is how long a reply to a call with no deadline waits for its caller.
	replyKeep = time.Hour
)

// replies stores each reply on its caller's address, unless that is in this process.
// One whose caller has gone expires with the call.
type replies struct{ *Engine }

// inbox reads one address. Nobody else does, so its rows need no lease, and a reply is handed on without a commit.
type inbox struct {
	*Engine
	address string
	ctx     context.Context
	changed signal
	// floor is the due time from which rows may be new. It is the largest there is for those after the last.
	floor atomic.Int64
	// last is the due time of the last row that was read.
	last int64
	// spent has the numbers of the rows that were handed on and not deleted, and spentSize their bytes.
	spent     map[int64]bool
	spentSize int

	// handing is held to close out, and shared to send on it.
	handing sync.RWMutex
	out     chan *message.Message
}

func (r replies) Listen(ctx context.Context, address string) (<-chan *message.Message, error) {
	in := &inbox{
		Engine:  r.Engine,
		address: address,
		changed: newSignal(),
		spent:   map[int64]bool{},
		out:     make(chan *message.Message, replyBatch),
	}
	open, done, err := r.Watch(address, []driver.State{driver.Ready}, func(n driver.Notice) { in.want(n.Due) })
	if err != nil {
		return nil, err
	}
	var cancel context.CancelFunc
	in.ctx, cancel = driver.Either(driver.WithTx(ctx, nil), open)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inboxes[address] = in
	go func() {
		defer done()
		defer in.close()
		defer cancel()
		in.run()
	}()
	return in.out, nil
}

func (in *inbox) want(due int64) {
	for floor := in.floor.Load(); due < floor && !in.floor.CompareAndSwap(floor, due); {
		floor = in.floor.Load()
	}
	in.changed.raise()
}

func (in *inbox) run() {
	for misses := 0; ; {
		select {
		case <-in.changed:
		case <-in.ctx.Done():
			return
		}
		from := min(in.last, in.floor.Swap(math.MaxInt64))
		if err := in.collect(from); err == nil {
			misses = 0
			in.report("read replies", nil)
		} else if in.ctx.Err() == nil {
			in.report("read replies", err)
			in.want(from)
			driver.Pause(in.ctx, misses)
			misses++
		}
	}
}

func (in *inbox) collect(from int64) error {
	var rows []Row
	after := driver.Place{Due: from}
	look := Claim{Claim: driver.Claim{Topic: in.address, State: driver.Ready, After: after, Limit: replyBatch}}
	err := in.read(in.ctx, urgent, `SELECT `+MessageColumns+Claimable, look.Args(), CollectMessages(&rows))
	if err != nil {
		return err
	}
	before := len(in.spent)
	for i := range rows {
		row := &rows[i]
		in.last = row.Due
		if !in.spent[row.Seq] {
			reply := row.Message()
			in.spent[row.Seq] = true
			in.spentSize += sizeOf(reply)
			in.litter.add(reply)
			in.hand(reply)
		}
	}
	if len(rows) == replyBatch {
		in.changed.raise()
	}
	// The poll finds any that are left when the calls stop.
	if idle := len(in.spent) == before; in.spentSize < replyLitter && (!idle || before == 0) {
		return nil
	}
	var w work
	for seq := range in.spent {
		// A row that has no lease has the token 0.
		lease := &driver.Lease{Row: driver.Row{Seq: seq}, Message: new(message.Message)}
		w.remove = append(w.remove, &driver.Settlement{Lease: lease})
	}
	_, err = in.do(in.ctx, in.fetches, w)
	if err == nil {
		clear(in.spent)
		in.spentSize = 0
	}
	return err
}

func (in *inbox) hand(reply *message.Message) {
	in.handing.RLock()
	defer in.handing.RUnlock()
	if in.ctx.Err() == nil {
		select {
		case in.out <- reply:
		case <-in.ctx.Done():
		}
	}
}

// close follows the end of ctx.
func (in *inbox) close() {
	in.mu.Lock()
	delete(in.inboxes, in.address)
	in.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_, _ = in.exec(ctx, `DELETE FROM {messages} {by due} WHERE topic = $1`, in.address)
	in.handing.Lock()
	defer in.handing.Unlock()
	close(in.out)
}

func (r replies) Reply(ctx context.Context, address string, msg *message.Message) error {
	r.mu.Lock()
	in := r.inboxes[address]
	r.mu.Unlock()
	if in != nil {
		in.hand(msg.Copy())
		return nil
	}
	w := work{keep: replyKeep}
	w.Put = []driver.Envelope{{Topic: address, Message: msg}}
	if deadline := wire.Time(msg.Metadata, wire.Deadline); !deadline.IsZero() {
		w.keep = max(time.Until(deadline), time.Millisecond)
	}
	_, err := r.do(ctx, r.sends, w)
	return r.named(err)
}
