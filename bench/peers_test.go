package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
)

// field is one of our backends, and its peers.
type field struct {
	at place
	// defaults have only their number of workers set. tuned are the fastest set-ups that were found.
	defaults, tuned []entrant
	// controls show where a difference in throughput comes from.
	controls []entrant
	// asking is the peer for a call that waits, if there is one.
	asking []entrant
}

var fields = []struct {
	name  string
	start func(testing.TB) field
}{
	{"RabbitMQ", func(t testing.TB) field {
		at := onRabbitMQ(t)
		return field{
			at:       at,
			defaults: []entrant{watermillCQRS("Watermill CQRS", watermillAMQP(at, 0), 1)},
			tuned: []entrant{
				bareAMQP("bare amqp091", at, noHeaders),
				watermillCQRS("Watermill CQRS, tuned", watermillAMQP(at, 2*callers), workers),
			},
			controls: []entrant{bareAMQP("bare amqp091, with our headers", at, ourHeaders)},
			asking:   []entrant{watermillRequestReply(watermillAMQP(at, 1), watermillReplies(at))},
		}
	}},
	{"PostgreSQL", func(t testing.TB) field {
		at := onPostgres(t)
		return field{
			at:       at,
			defaults: []entrant{riverQueue("River", at, riverTuning{workers: workers})},
			tuned: []entrant{
				riverForRate(at),
				riverQueue("River, tuned for latency", at, riverTuning{2000, time.Millisecond, 36}),
			},
		}
	}},
	{"SQLite", func(t testing.TB) field {
		redis := volatileRedis(t)
		return field{
			at:       onSQLite,
			defaults: []entrant{asynqQueue("asynq on Redis", redis, 0, 0)},
			tuned:    []entrant{asynqQueue("asynq on Redis, tuned", redis, time.Millisecond, 2*workers)},
		}
	}},
	{"Memory", func(testing.TB) field {
		return field{
			at:       inMemory,
			defaults: []entrant{watermillCQRS("Watermill CQRS", goChannel(gochannel.Config{}), 1)},
			tuned: []entrant{
				watermillCQRS("Watermill CQRS, tuned",
					goChannel(gochannel.Config{OutputChannelBuffer: 1024, BlockPublishUntilSubscriberAck: true}), 1),
			},
			asking: []entrant{watermillRequestReply(goChannel(gochannel.Config{}), goChannel(gochannel.Config{}))},
		}
	}},
}

func (f field) ours(name string, use usage) entrant { return ours(name, f.at, workers, use) }

func (f field) contenders() []entrant {
	return append([]entrant{f.ours("asyncgen", plain)}, f.tuned...)
}

// onEachField runs a benchmark once for each backend, with only that one's server up.
func onEachField(b *testing.B, run func(b *testing.B, name string, f field)) {
	for _, f := range fields {
		b.Run(f.name, func(b *testing.B) {
			started := f.start(b)
			for b.Loop() {
				run(b, f.name, started)
			}
		})
	}
}

func race(t testing.TB, title string, w workload, entrants ...entrant) []*row {
	var rows []*row
	for _, e := range entrants {
		rows = append(rows, single(e.name, throughput(t, e, w)))
	}
	rows = alternate(rows...)
	show(title, rows)
	return rows
}

func BenchmarkThroughput(b *testing.B) {
	var groups []group
	onEachField(b, func(b *testing.B, name string, f field) {
		entrants := slices.Concat(f.contenders(), f.defaults, f.controls)
		if *quick {
			entrants = entrants[:2]
		}
		groups = append(groups, group{name, race(b, name, mainLoad, entrants...)})
	})
	if *chartFile != "" {
		drawChart(b, groups)
	}
}

// Half load is half the rate of the slowest tuned entrant, so that all can keep it up.
func BenchmarkLatency(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		var rates []float64
		for _, e := range f.contenders() {
			rates = append(rates, throughput(b, e, shortLoad)())
		}
		for _, perSecond := range []float64{97, slices.Min(rates) / 2} {
			var rows []*row
			for _, e := range f.contenders() {
				rows = append(rows, &row{name: e.name, measure: func() []float64 { return latency(b, e, perSecond) }})
			}
			show(fmt.Sprintf("%s, %s a second", name, figure(perSecond)), alternate(rows...))
		}
	})
}

func BenchmarkOneCaller(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) { race(b, name, oneCaller, f.contenders()...) })
}

// The last row sends without waiting, as the measure.
func BenchmarkRoundTrip(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		entrants := []entrant{f.ours("asyncgen", waiting)}
		if name == "PostgreSQL" || name == "SQLite" {
			entrants = append(entrants, apart("with the worker on other connections", f.at, waiting))
		}
		race(b, name, oneCaller, slices.Concat(
			entrants,
			f.asking,
			[]entrant{f.ours("sends that do not wait", plain)},
		)...)
	})
}

func BenchmarkLargePayloads(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) { race(b, name, largeLoad, f.contenders()[:2]...) })
}

// River keeps the outcome of every job, so it is the peer of Submit.
func BenchmarkSubmit(b *testing.B) {
	onEachField(b, func(b *testing.B, name string, f field) {
		entrants := []entrant{f.ours("`Submit`", submitted), f.ours("plain", plain)}
		switch name {
		case "RabbitMQ":
			return
		case "PostgreSQL":
			entrants = append(entrants, f.tuned[0])
		}
		race(b, name, mainLoad, entrants...)
	})
}

func BenchmarkBacklog(b *testing.B) {
	const backlog = 200_000
	at := onPostgres(b)
	var rows []*row
	for _, e := range []entrant{
		ours("asyncgen, 2,000 workers", at, 2000, plain),
		ours("asyncgen, 32 workers", at, workers, plain),
		riverQueue("River, 2,000 workers", at, riverTuning{2000, time.Millisecond, 16}),
	} {
		rows = append(rows, draining(b, e, backlog))
	}
	for b.Loop() {
		show("PostgreSQL", alternate(rows...))
	}
}
