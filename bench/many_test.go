package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// fanOut is the number of commands that one call sends.
const fanOut = 50_000

// bulk queues n commands in one go.
type bulk func(ctx context.Context, bus *async.Bus, n int, text string) error

func allAtOnce(ctx context.Context, bus *async.Bus, n int, text string) error {
	cmds := make([]WorkDoCommand, n)
	for i := range cmds {
		cmds[i] = WorkDoCommand{N: i, Text: text}
	}
	return async.SendAll(ctx, bus, cmds)
}

func inALoop(ctx context.Context, bus *async.Bus, n int, text string) (err error) {
	work := NewWorkProducer(bus)
	for i := 0; i < n && err == nil; i++ {
		err = work.Do(ctx, i, text)
	}
	return err
}

// asBatch has the command n follow.
func asBatch(ctx context.Context, bus *async.Bus, n int, text string) error {
	_, err := bus.Batch(ctx, WorkDoCommand{N: n}, func(ctx context.Context) error { return inALoop(ctx, bus, n, text) })
	return err
}

func perSecond(t testing.TB, n int, fn func() error) float64 {
	began := time.Now()
	must(t, fn())
	return float64(n) / time.Since(began).Seconds()
}

func sending(b *testing.B, name string, at place, n int, inTx bool, send bulk) *row {
	return single(name, func() float64 {
		return within(b, func(t testing.TB) float64 {
			backend := openBackend(t, vacuumed(t, at(t)))
			bus := newBus(t, backend, async.Config{Queue: newName()})
			around := func(ctx context.Context, fn func(context.Context) error) error { return fn(ctx) }
			if inTx {
				around = transactor(backend)
			}
			text := textOf(small)
			queue := func(n int) error {
				return around(t.Context(), func(ctx context.Context) error { return send(ctx, bus, n, text) })
			}
			must(t, queue(2))
			rate := perSecond(t, n, func() error { return queue(n) })
			if stored, err := bus.Backlog().Count(t.Context(), async.BacklogQuery{}); err == nil && stored != n+2 {
				t.Fatalf("%d are queued", stored)
			}
			return rate
		})
	})
}

// riverInsert is one of River's ways to insert many jobs. tx is nil outside a transaction.
type riverInsert func(ctx context.Context, client *river.Client[pgx.Tx], tx pgx.Tx, jobs []river.InsertManyParams) error

func insertMany(
	ctx context.Context, client *river.Client[pgx.Tx], tx pgx.Tx, jobs []river.InsertManyParams,
) (err error) {
	if tx == nil {
		_, err = client.InsertMany(ctx, jobs)
	} else {
		_, err = client.InsertManyTx(ctx, tx, jobs)
	}
	return err
}

func insertManyFast(
	ctx context.Context, client *river.Client[pgx.Tx], tx pgx.Tx, jobs []river.InsertManyParams,
) (err error) {
	if tx == nil {
		_, err = client.InsertManyFast(ctx, jobs)
	} else {
		_, err = client.InsertManyFastTx(ctx, tx, jobs)
	}
	return err
}

func riverSending(b *testing.B, name string, at place, inTx bool, insert riverInsert) *row {
	return single(name, func() float64 {
		return within(b, func(t testing.TB) float64 {
			client, pool := openRiver(t, at, riverTuning{workers: workers}, nil)
			ctx, text := t.Context(), textOf(small)
			queue := func(n int) error {
				if !inTx {
					return insert(ctx, client, nil, riverJobs(n, text))
				}
				return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
					return insert(ctx, client, tx, riverJobs(n, text))
				})
			}
			must(t, queue(2))
			return perSecond(t, fanOut, func() error { return queue(fanOut) })
		})
	})
}

func BenchmarkSendAll(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		if name == "RabbitMQ" {
			show(name, alternate(sending(b, "`SendAll`", f.at, fanOut, false, allAtOnce),
				sending(b, "`Send` in a loop", f.at, fanOut/25, false, inALoop)))
		}
		for _, inTx := range []bool{false, true} {
			rows := []*row{
				sending(b, "`SendAll`", f.at, fanOut, inTx, allAtOnce),
				sending(b, "`Batch`, with sends in a loop", f.at, fanOut, inTx, asBatch),
			}
			if name == "PostgreSQL" {
				rows = append(rows, riverSending(b, "River `InsertManyFast`", f.at, inTx, insertManyFast),
					riverSending(b, "River `InsertMany`", f.at, inTx, insertMany))
			}
			if name == "PostgreSQL" || name == "SQLite" {
				show(name+map[bool]string{true: ", in a transaction"}[inTx], alternate(rows...))
			}
		}
	})
}

// The time of a batch runs until the command that follows it has started.
func BenchmarkMembers(b *testing.B) {
	const members = 200_000
	onEachField(b, func(b *testing.B, name string, f field) {
		drain := func(name string, send bulk, following int) *row {
			return single(name, func() float64 {
				return within(b, func(t testing.TB) float64 {
					tally := newTally(members + following)
					bus := openBus(t, vacuumed(t, f.at(t)), async.Config{Queue: newName(), Workers: workers})
					q := serve(t, bus, tally.run, plain, true)
					must(t, send(t.Context(), bus, members, textOf(small)))
					return perSecond(t, members, func() error {
						q.start()
						tally.wait(t)
						return nil
					})
				})
			})
		}
		if name == "PostgreSQL" || name == "SQLite" {
			show(name, alternate(drain("members of a batch", asBatch, 1), drain("plain commands", allAtOnce, 0)))
		}
	})
}

const schedules = 10_000

// lateness returns the median and the longest time from a schedule's tick to its method, in
// milliseconds, with three workers.
func lateness(t testing.TB, at place, when func(first time.Time, n int) async.TimerConfig) []float64 {
	url, name, tally := vacuumed(t, at(t)), newName(), newTally(schedules)
	late := make([]float64, schedules)
	var bus *async.Bus
	for range 3 {
		bus = openBus(t, url, async.Config{Queue: name})
		must(t, errors.Join(async.Register(bus, method(tally.run),
			async.Handle(func(ctx context.Context, cmd WorkDoCommand) error {
				info, _ := async.InfoFrom(ctx)
				if late[cmd.N] != 0 {
					t.Errorf("schedule %d has ticked twice", cmd.N)
				}
				late[cmd.N] = float64(time.Since(info.Tick)) / float64(time.Millisecond)
				tally.run(cmd.N)
				return nil
			})), bus.Start(t.Context())))
	}
	first := time.Now().Add(15 * time.Second)
	sendAll(t, queue{send: func(ctx context.Context, n int, text string) error {
		return bus.Schedule(ctx, fmt.Sprint("tenant/", n), when(first, n), WorkDoCommand{N: n, Text: text})
	}}, 0, schedules, callers, small, nil)
	tally.wait(t)
	slices.Sort(late)
	return []float64{late[schedules/2], late[schedules-1]}
}

func BenchmarkSchedules(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		if name == "PostgreSQL" || name == "SQLite" {
			show(name, alternate(
				&row{
					name: "spread over a minute",
					measure: func() []float64 {
						return within(b, func(t testing.TB) []float64 { return lateness(t, f.at, spread) })
					},
				},
				&row{name: "all in one minute's first instant", measure: func() []float64 {
					return within(b, func(t testing.TB) []float64 { return lateness(t, f.at, together) })
				}}))
		}
	})
}

// spread gives the schedules moments within the minute after first.
// A cron line has no seconds, so each has an interval of its own, of an hour or so.
func spread(first time.Time, n int) async.TimerConfig {
	moment := first.Add(time.Duration(n) * time.Minute / schedules)
	every := time.Hour
	for moment.Sub(moment.Truncate(every)) > 20*time.Millisecond {
		// The search takes a few steps, since each moves the multiple before the moment on by
		// as much as there are multiples.
		multiples := (moment.Unix() - time.Time{}.Unix()) / int64(every/time.Second)
		every += max(1, moment.Sub(moment.Truncate(every))/time.Duration(multiples))
	}
	return async.TimerConfig{Every: every}
}

// together gives them cron lines in many zones, all of which name the first whole minute after first.
func together(first time.Time, n int) async.TimerConfig {
	zones := strings.Fields(
		"UTC Asia/Tokyo Asia/Kolkata Asia/Kathmandu Europe/Berlin America/New_York America/Sao_Paulo Australia/Sydney")
	zone, _ := time.LoadLocation(zones[n%len(zones)])
	at := first.Truncate(time.Minute).Add(time.Minute).In(zone)
	return async.TimerConfig{Cron: fmt.Sprintf("%d %d * * *", at.Minute(), at.Hour()), Zone: zone.String()}
}
