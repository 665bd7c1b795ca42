package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
)

// This file has what is asked of the server.
//
// A lease is a pending entry of the group, and lasts from when that was last claimed. All workers are one consumer,
// so that a killed one leaves nothing behind.
// The entry's count of deliveries, which only grows, says which of them has it.
// An entry that was given back belongs to a second consumer, and so is not taken for that of a crash.

const (
	group    = "workers"
	consumer = "asyncgen"
	released = "asyncgen-released"

	// maxWait bounds a read, which cannot be interrupted without losing track of what it may have been given.
	maxWait = 500 * time.Millisecond
)

// finishAndTake acks some entries, and deletes them unless another group may have yet to read them. It then gives up
// to so many others, first those whose leases have ended. Each is its ID, its deliveries, any consumer that had it, and
// its fields. An error of the second part is the answer, so that it does not look like a failure of the acks.
var finishAndTake = redis.NewScript(`
local stream, group, consumer, lease, wanted = KEYS[1], ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local finished, taken = {}, {}
for i = 5, #ARGV do
	if redis.call('XACK', stream, group, ARGV[i]) == 1 then finished[#finished + 1] = ARGV[i] end
end
if #finished > 0 and #redis.call('XINFO', 'GROUPS', stream) == 1 then
	redis.call('XDEL', stream, unpack(finished))
end
if wanted == 0 then return taken end

local function take(entry, deliveries, before)
	local answer = {entry[1], tostring(deliveries), before}
	for _, text in ipairs(entry[2]) do answer[#answer + 1] = text end
	taken[#taken + 1] = answer
end
local pending = redis.pcall('XPENDING', stream, group, 'IDLE', lease, '-', '+', wanted)
if pending.err then return pending.err end
for _, lapsed in ipairs(pending) do
	local entry = redis.call('XCLAIM', stream, group, consumer, 0, lapsed[1])[1]
	if entry and entry[2] then
		take(entry, lapsed[4] + 1, lapsed[2])
	else
		-- Someone has deleted it.
		redis.call('XACK', stream, group, lapsed[1])
	end
end
if #taken < wanted then
	local read = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', wanted - #taken, 'STREAMS', stream, '>')
	for _, entry in ipairs(read and read[1] and read[1][2] or {}) do take(entry, 1, '') end
end
return taken`)

// hand gives an entry to a consumer, with an idle time, unless the lease is another's by now, or the stream is gone.
var hand = redis.NewScript(`
local stream, group, consumer, id, deliveries, to, idle = KEYS[1], unpack(ARGV)
local found = redis.pcall('XPENDING', stream, group, id, id, 1, consumer)
if found.err and not string.find(found.err, 'NOGROUP') then return found end
local pending = found[1]
if not pending or tostring(pending[4]) ~= deliveries then return 0 end
redis.call('XCLAIM', stream, group, to, 0, id, 'IDLE', idle, 'JUSTID')
return 1`)

// force runs a command though the server is full.
// A script that has written is not stopped for that, so it first deletes an entry that cannot exist.
var force = redis.NewScript(`
redis.call('XDEL', KEYS[1], '0-0')
return redis.call(unpack(ARGV))`)

func isFull(err error) bool { return redis.HasErrorPrefix(err, "OOM") }

func (s *streams) force(ctx context.Context, stream string, command ...string) error {
	return force.Run(ctx, s.client, []string{stream}, command).Err()
}

// entry is one that this process has leased, no earlier than at asked.
type entry struct {
	id, deliveries string
	asked          time.Time
	msg            *message.Message
}

func newEntry(id, deliveries string, asked time.Time) *entry {
	return &entry{id, deliveries, asked, message.NewMessage("", nil)}
}

func (e *entry) set(field, value string) {
	switch field {
	case idField:
		e.msg.UUID = value
	case payloadField:
		e.msg.Payload = []byte(value)
	default:
		e.msg.Metadata[field] = value
	}
}

// createGroup starts it at the first entry, so that it gets what was sent before any worker ran.
func (s *subscription) createGroup(ctx context.Context) error {
	if slices.ContainsFunc(s.client.XInfoGroups(ctx, s.name).Val(), func(g redis.XInfoGroup) bool {
		return g.Name == group
	}) {
		return nil
	}
	err := s.client.XGroupCreateMkStream(ctx, s.name, group, "0").Err()
	if isFull(err) {
		// It needs workers most just then.
		err = s.force(ctx, s.name, "XGROUP", "CREATE", s.name, group, "0", "MKSTREAM")
	}
	if err != nil && !strings.Contains(err.Error(), "BUSYGROUP") {
		return err
	}
	return nil
}

// addition is the call that adds one entry.
type addition struct {
	fields []string
	// deadline is its caller's.
	deadline time.Time
	err      error
}

func (s *stream) add(ctx context.Context, fields []string) error {
	a := addition{fields: fields, deadline: time.Now().Add(callTimeout)}
	if deadline, ok := ctx.Deadline(); ok {
		a.deadline = deadline
	}
	if err := s.additions.do(ctx, &a); err != nil {
		return err
	}
	return a.err
}

// sendAdditions waits for as long as the most patient of the callers.
func (s *stream) sendAdditions(additions []*addition) {
	last := slices.MaxFunc(additions, func(a, b *addition) int { return a.deadline.Compare(b.deadline) })
	ctx, cancel := context.WithDeadline(context.Background(), last.deadline)
	defer cancel()
	pipeline := s.client.Pipeline()
	for _, a := range additions {
		pipeline.XAdd(ctx, &redis.XAddArgs{Stream: s.name, Values: a.fields})
	}
	answers, err := pipeline.Exec(ctx)
	for i, a := range additions {
		// Only the ID of its entry shows that the server has it.
		if answer := answers[i].(*redis.StringCmd); answer.Val() == "" {
			a.err = cmp.Or(answer.Err(), err, errNoAnswer)
		}
	}
}

var errNoAnswer = errors.New("the server has not confirmed the entry")

// exchange is one subscription's part of [finishAndTake].
type exchange struct {
	// finished is the ID to ack, or empty.
	finished   string
	wantsEntry bool

	entry *entry
	err   error
}

// exchange returns nil if there is no entry.
func (s *stream) exchange(ctx context.Context, x exchange) (*entry, error) {
	if err := s.exchanges.do(ctx, &x); err != nil {
		return nil, err
	}
	return x.entry, x.err
}

func (s *stream) take(ctx context.Context) (*entry, error) {
	return s.exchange(ctx, exchange{wantsEntry: true})
}

func (s *stream) sendExchanges(exchanges []*exchange) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var takers []*exchange
	var finished []any
	for _, x := range exchanges {
		if x.wantsEntry {
			takers = append(takers, x)
		}
		if x.finished != "" {
			finished = append(finished, x.finished)
		}
	}
	args := append([]any{group, consumer, s.lease.Milliseconds(), len(takers)}, finished...)
	asked := time.Now()
	answer, err := finishAndTake.Run(ctx, s.client, []string{s.name}, args...).Result()
	refusal, isRefused := answer.(string)
	for _, x := range exchanges {
		x.err = err
		if isRefused && x.finished == "" {
			x.err = errors.New(refusal)
		}
	}
	taken, _ := answer.([]any)
	for i, texts := range taken {
		takers[i].entry = entryOf(texts.([]any), asked)
	}
}

// entryOf reads one that [finishAndTake] has given.
func entryOf(texts []any, asked time.Time) *entry {
	e := newEntry(texts[0].(string), texts[1].(string), asked)
	for field := range slices.Chunk(texts[3:], 2) {
		e.set(field[0].(string), field[1].(string))
	}
	if before := texts[2]; before != "" && before != released {
		e.msg.Metadata["async-redelivered"] = "true"
	}
	return e
}

// await returns nil if nothing new comes within maxWait.
func (s *subscription) await(ctx context.Context) (*entry, error) {
	asked := time.Now()
	read, err := s.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group:    group,
		Consumer: consumer,
		Streams:  []string{s.name, ">"},
		Count:    1,
		Block:    maxWait,
	}).Result()
	if err != nil || len(read) == 0 || len(read[0].Messages) == 0 {
		return nil, unlessEmpty(err)
	}
	e := newEntry(read[0].Messages[0].ID, "1", asked)
	for field, value := range read[0].Messages[0].Values {
		e.set(field, fmt.Sprint(value))
	}
	return e, nil
}

func unlessEmpty(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

func (s *subscription) renew(ctx context.Context, e *entry) (ours bool, err error) {
	return hand.Run(ctx, s.client, []string{s.name}, group, consumer, e.id, e.deliveries, consumer, 0).Bool()
}

// release makes the entry look as if it had been idle for longer than any lease, so that it is the next to be taken.
func (s *subscription) release(ctx context.Context, e *entry) error {
	return hand.Run(ctx, s.client, []string{s.name}, group, consumer, e.id, e.deliveries, released,
		(s.lease + 24*time.Hour).Milliseconds()).Err()
}
