package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
)

const contract = "../../internal/testing/testjobs/asyncapi.json"

// operator has a service's database, and no page.
type operator struct {
	*backendtest.Rig
	env   map[string]string
	typed string
}

func at(url string) backendtest.Opener {
	return backendtest.At(url, func(ctx context.Context, url string) (async.Backend, error) {
		return backends.Open(ctx, url)
	})
}

func newOperator(t *testing.T, url string) operator {
	r := backendtest.NewRig(t, at(url))
	r.Patient = true
	return operator{Rig: r, env: map[string]string{"ASYNCCTL_BACKEND": url, "ASYNCCTL_QUEUE": r.Queue}}
}

func (o operator) typing(text string) operator {
	o.typed = text
	return o
}

// ctl returns the last group of the pattern.
func (o operator) ctl(line string, wantCode int, pattern string) string {
	o.Helper()
	var out strings.Builder
	code := run(o.Context(), strings.Fields(line), terminal{
		func(name string) string { return o.env[name] }, strings.NewReader(o.typed), &out, &out,
	})
	match := regexp.MustCompile(pattern).FindStringSubmatch(out.String())
	if code != wantCode || match == nil {
		o.Fatalf("%s: want %d with %s, got %d:\n%s", line, wantCode, pattern, code, &out)
	}
	return match[len(match)-1]
}

func TestWithNoServiceRunning(t *testing.T) {
	file := filepath.Join(t.TempDir(), "shop.db")
	o, ctx := newOperator(t, "sqlite:"+file), t.Context()
	o.ctl("status", 1, "no such file")
	o.Must(os.WriteFile(file, nil, 0o600))
	o.ctl("status", 1, "migrations are off")
	o.ctl("migrate print -from 1", 0, `^-- asyncgen revision 3\n`)
	o.ctl("migrate print -backend mysql:", 0, "CREATE TABLE")
	o.ctl("migrate apply -backend amqp://nowhere", 2, "only a database")
	o.ctl("migrate apply", 0, "revision 3")
	o.ctl("status", 0, "has ever used this database; check -queue")

	starts := o.NewStarts("held0", "busy0", "busy1")
	bus := o.FlowWorker(async.Config{DrainTimeout: time.Millisecond}, starts.Run)
	flow := testjobs.NewFlowProducer(bus)
	for n := range 4 {
		o.Must(errors.Join(flow.Ordered(ctx, "held", n), flow.Limited(ctx, "busy", n)))
	}
	starts.End("held0", async.Permanent(errors.New("order 17 is unknown")))
	o.AwaitDead(bus, 1)
	o.Eventually("the limit is busy", func() bool { return strings.Contains(o.ctl("flow", 0, "(?s).*"), "2 of 2") })
	letter := o.ctl("flow", 0, `(?s)(\S+) +ordered +held +3 .*order 17.*\nlimit +limited +limit=busy +2 of 2 +2 `)
	o.ctl("workers", 0, `heavy|main`)
	batch, err := bus.Batch(ctx, testjobs.JobsNoteCommand{}, func(ctx context.Context) error {
		return async.SendAll(ctx, bus, backendtest.Jobs(0, 3), async.After(time.Hour))
	})
	o.Must(errors.Join(
		err,
		bus.Schedule(ctx, "nightly", async.TimerConfig{Cron: "0 3 1 1 *", Zone: "Europe/Berlin"},
			testjobs.FlowOrderedCommand{Key: "night"}),
	))
	_ = bus.Close()

	o.ctl("processes", 0, "No process")
	o.ctl("activity hour -command ordered", 0, `ordered .* 4 +0 +0 +1 +1\n.*whole cluster`)
	o.ctl("schedules", 0, "nightly +running +0 3 1 1 . Europe/Berlin, sends ordered")
	o.ctl("batches", 0, batch+` .* note +3 +3 +0`)
	next := o.ctl("backlog -batch "+batch+" -limit 2", 0, `(?s)its due time.*3 in all.*add -cursor (\S+)`)
	previous := o.ctl("backlog -batch "+batch+" -limit 2 -cursor "+next, 0, `(?s)\{"n":2\}.*before: add -cursor (\S+)`)
	member := o.ctl("backlog -batch "+batch+" -limit 2 -cursor "+previous, 0, `(?s)\n(\S+) [^\n]*\{"n":0\}.*\{"n":1\}`)
	o.ctl("track "+member, 0, `(?s)State +queued.*Waits for +its due time.*Batch +`+batch)
	o.ctl("backlog run "+member, 0, "Made 1 command due")
	o.ctl("backlog -command ordered -key held", 0, "the dead letter that holds its sequence, ordered "+letter)
	o.ctl("backlog cancel", 2, "usage")
	o.ctl("backlog cancel -command ordered -key= -yes", 2, "is incomplete")
	o.typing("n\n").ctl("backlog cancel -command ordered -key held", 1, `Cancel 3 commands\?.*nothing was changed`)
	o.typing("Y\r\n").ctl("backlog cancel -command ordered -key held", 0, "Cancelled 3 commands")
	cause := o.ctl("dead causes", 0, `(\w+) +1 +ordered +permanent .*order … is unknown`)
	o.ctl("dead delete -cause "+cause, 0, "Deleted 1 dead letter")
	o.ctl("queues pause main", 0, "Paused")
	o.ctl("status -limit 1", 2, "none of the commands")
	o.ctl("status -url http://localhost:1 -queue shop", 2, "goes with none")
	// It has run nothing.
	o.ctl("track "+member, 0, `(?s)State +queued.*Attempts +0`)
}

func TestSend(t *testing.T) {
	o := newOperator(t, "sqlite:"+filepath.Join(t.TempDir(), "shop.db"))
	record, tries := backendtest.Record(nil)
	o.Worker(async.Config{}, record)
	send := "send -asyncapi " + contract + " "
	for line, want := range map[string]string{
		`heavi {"n":1}`:                "did you mean heavy",
		`do {"n":"1"}`:                 "at '/n': got string, want integer",
		`do {}`:                        "missing property 'n'",
		`do {"n":1,"m":2}`:             "'m' not allowed",
		`do {"n":1.0}`:                 "not valid int64",
		`do {"n":9223372036854775808}`: "out of range",
		`do {"n":1}{}`:                 "not JSON",
		`do null`:                      "want object",
	} {
		o.ctl(send+line, 1, regexp.QuoteMeta(want))
	}
	o.ctl("send do {}", 1, "give the asyncapi.json")
	o.typing(strings.Repeat(" ", maxArguments+1)).ctl(send+"do -", 1, "over the limit")
	id := o.typing("\uFEFF{\r\n  \"n\": 7\r\n}\r\n").ctl(send+"heavy -", 0, `Queued heavy as (\S+)\.`)
	if try := backendtest.Receive(t, tries); try.N != 7 || try.ID != id {
		t.Errorf("ran %+v", try)
	}
}

func TestServe(t *testing.T) {
	o := newOperator(t, "sqlite:"+filepath.Join(t.TempDir(), "shop.db"))
	o.Must(o.Producer().Do(t.Context(), 1))
	ctx, stop := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	code := make(chan int)
	go func() {
		code <- run(ctx, []string{"serve", "-read-only"}, terminal{
			func(name string) string { return o.env[name] }, nil, stdout, io.Discard,
		})
	}()
	line, err := bufio.NewReader(printed).ReadString('\n')
	o.Must(err)
	said := regexp.MustCompile(`http://(\S+) \(user admin, password (\w+)\)`).FindStringSubmatch(line)
	response, err := http.Get("http://" + said[1] + "backlog")
	o.Must(errors.Join(err, response.Body.Close()))
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("without the password it answers %s", response.Status)
	}
	o.env = map[string]string{"ASYNCCTL_URL": "http://" + said[1], "ASYNCCTL_TOKEN": said[2]}
	o.ctl("backlog", 0, "no process consumes its queue")
	o.ctl("backlog cancel -in * -yes", 1, "read-only")
	o.ctl("serve", 2, "needs -backend")
	stop()
	if backendtest.Receive(t, code) != 0 {
		t.Error("it failed")
	}
}

func TestOnRabbitMQ(t *testing.T) {
	o := newOperator(t, testserver.SharedRabbitMQ(t))
	bus := o.Worker(async.Config{}, func(_ context.Context, n int) error {
		return async.Permanent(errors.New([]string{"no 1", "no 2", "other"}[n]))
	})
	for n := range 3 {
		o.Must(o.Producer().Heavy(t.Context(), n))
	}
	o.AwaitDead(bus, 3)
	o.Must(bus.Close())
	o.ctl("queues pause main", 1, "needs a store")
	cause := o.ctl("dead causes -dedicated heavy", 0, `(\w+) +2 +heavy`)
	o.ctl("dead replay -dedicated heavy -cause "+cause, 0, "Replayed 2")
	o.ctl("send -asyncapi "+contract+` heavy {"n":0}`, 0, `Queued heavy\.`)
	o.Eventually("they are counted", func() bool {
		return o.ctl("queues -dedicated heavy", 0, `heavy +\S+ +open +(\d+)`) == "3"
	})

	// With a store, it gives a tracking number, and so the command waits there.
	o.env["ASYNCCTL_STORE"] = "sqlite:" + filepath.Join(t.TempDir(), "store.db")
	o.ctl("migrate apply", 0, "revision")
	o.ctl("send -asyncapi "+contract+` do {"n":0}`, 0, `Queued do as`)
	o.ctl("backlog", 0, `do +main +queued .* no process consumes`)
}
