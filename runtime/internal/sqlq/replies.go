package sqlq

import (
	"context"
	"math"
	"sync"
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
	*watch
	ctx context.Context
	// spent has the numbers of the rows that were handed on and not deleted, and spentSize their bytes.
	spent     map[int64]bool
	spentSize int

	// handing is held to close out, and shared to send on it.
	handing sync.RWMutex
	out     chan *message.Message
}

func (r replies) Listen(ctx context.Context, address string) (<-chan *message.Message, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := context.Cause(r.open); err != nil {
		return nil, r.named(err)
	}
	ctx, cancel := driver.Either(driver.WithTx(ctx, nil), r.open)
	in := &inbox{
		Engine: r.Engine,
		watch:  r.startWatch(address),
		ctx:    ctx,
		spent:  map[int64]bool{},
		out:    make(chan *message.Message, replyBatch),
	}
	r.inboxes[address] = in
	r.subscribers.Go(func() {
		defer in.close()
		defer cancel()
		in.run()
	})
	return in.out, nil
}

func (in *inbox) run() {
	for misses := 0; in.ctx.Err() == nil; {
		from, wanted := in.start()
		if !wanted {
			select {
			case <-in.changed:
			case <-in.ctx.Done():
			}
			continue
		}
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
	look := Claim{Topic: in.topic, From: from, UpTo: math.MaxInt64, Limit: replyBatch}
	if err := in.read(in.ctx, statementTimeout, `SELECT `+Columns+` `+Claimable, look.Args(),
		CollectRows(&rows)); err != nil {
		return err
	}
	before, full := len(in.spent), len(rows) == replyBatch
	for i := range rows {
		if row := &rows[i]; !in.spent[row.Seq] {
			in.spent[row.Seq], in.spentSize = true, in.spentSize+row.size()
			in.litter.add(row)
			in.hand(row.message())
		}
	}
	in.took(rows, full)
	// The poll finds any that are left when the calls stop.
	if idle := len(in.spent) == before; in.spentSize < replyLitter && (!idle || before == 0) {
		return nil
	}
	var w work
	for seq := range in.spent {
		w.acks = append(w.acks, Lease{Seq: seq})
	}
	_, err := in.do(in.ctx, in.fetches, w)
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
	in.endWatch(in.watch)
	in.Engine.mu.Lock()
	delete(in.inboxes, in.topic)
	in.Engine.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_, _ = in.exec(ctx, `DELETE FROM {messages} {by due} WHERE topic = $1`, in.topic)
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
	row := rowOf(driver.Envelope{Topic: address, Message: msg})
	row.Keep = replyKeep
	if deadline := wire.Time(msg.Metadata, wire.Deadline); !deadline.IsZero() {
		row.Keep = max(time.Until(deadline), time.Millisecond)
	}
	_, err := r.do(ctx, r.sends, work{insert: []Row{row}})
	return r.named(err)
}
