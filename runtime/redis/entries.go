package redis

import (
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

// take gives an entry whose lease has ended, or else a new one: its ID, its deliveries, any
// consumer that had it, and its fields.
var take = redis.NewScript(`
local stream, group, consumer, lease = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local entry, deliveries, before = nil, 1, ''
local lapsed = redis.call('XPENDING', stream, group, 'IDLE', lease, '-', '+', 1)[1]
if lapsed then
	entry = redis.call('XCLAIM', stream, group, consumer, 0, lapsed[1])[1]
	if entry and entry[2] then
		deliveries, before = lapsed[4] + 1, lapsed[2]
	else
		-- Someone has deleted it.
		entry = nil
		redis.call('XACK', stream, group, lapsed[1])
	end
end
if not entry then
	local read = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', 1, 'STREAMS', stream, '>')
	entry = read and read[1] and read[1][2][1]
end
if not entry then return false end
local answer = {entry[1], tostring(deliveries), before}
for _, text in ipairs(entry[2]) do answer[#answer + 1] = text end
return answer`)

// hand gives an entry to a consumer, with an idle time, unless the lease is another's by now, or the stream is gone.
var hand = redis.NewScript(`
local stream, group, consumer, id, deliveries, to, idle = KEYS[1], unpack(ARGV)
local found = redis.pcall('XPENDING', stream, group, id, id, 1, consumer)
if found.err and not string.find(found.err, 'NOGROUP') then return found end
local pending = found[1]
if not pending or tostring(pending[4]) ~= deliveries then return 0 end
redis.call('XCLAIM', stream, group, to, 0, id, 'IDLE', idle, 'JUSTID')
return 1`)

// finish acks an entry. It deletes that too, unless another group may have yet to read it.
var finish = redis.NewScript(`
if redis.call('XACK', KEYS[1], ARGV[1], ARGV[2]) == 1 and #redis.call('XINFO', 'GROUPS', KEYS[1]) == 1 then
	redis.call('XDEL', KEYS[1], ARGV[2])
end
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
	if slices.ContainsFunc(s.client.XInfoGroups(ctx, s.stream).Val(), func(g redis.XInfoGroup) bool {
		return g.Name == group
	}) {
		return nil
	}
	err := s.client.XGroupCreateMkStream(ctx, s.stream, group, "0").Err()
	if isFull(err) {
		// It needs workers most just then.
		err = s.force(ctx, s.stream, "XGROUP", "CREATE", s.stream, group, "0", "MKSTREAM")
	}
	if err != nil && !strings.Contains(err.Error(), "BUSYGROUP") {
		return err
	}
	return nil
}

// take returns nil if there is nothing.
func (s *subscription) take(ctx context.Context) (*entry, error) {
	asked := time.Now()
	answer, err := take.Run(ctx, s.client, []string{s.stream}, group, consumer, s.lease.Milliseconds()).StringSlice()
	if err != nil {
		return nil, unlessEmpty(err)
	}
	e := newEntry(answer[0], answer[1], asked)
	for field := range slices.Chunk(answer[3:], 2) {
		e.set(field[0], field[1])
	}
	if before := answer[2]; before != "" && before != released {
		e.msg.Metadata["async-redelivered"] = "true"
	}
	return e, nil
}

// await returns nil if nothing new comes within maxWait.
func (s *subscription) await(ctx context.Context) (*entry, error) {
	asked := time.Now()
	read, err := s.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group:    group,
		Consumer: consumer,
		Streams:  []string{s.stream, ">"},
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
	return hand.Run(ctx, s.client, []string{s.stream}, group, consumer, e.id, e.deliveries, consumer, 0).Bool()
}

// release makes the entry look as if it had been idle for longer than any lease, so that it is the next to be taken.
func (s *subscription) release(ctx context.Context, e *entry) error {
	return hand.Run(ctx, s.client, []string{s.stream}, group, consumer, e.id, e.deliveries, released,
		(s.lease + 24*time.Hour).Milliseconds()).Err()
}

func (s *subscription) ack(ctx context.Context, e *entry) error {
	return finish.Run(ctx, s.client, []string{s.stream}, group, e.id).Err()
}
