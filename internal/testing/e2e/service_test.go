package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rabbitmq/amqp091-go"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
)

const calls = 10000

// app is the module in testdata.
type app struct {
	*backendtest.Rig
	*testmod.Module
}

func newApp(t *testing.T) app {
	a := app{backendtest.NewRig(t, nil), testmod.New(t)}
	a.Copy("internal/testing/e2e/testdata", ".")
	a.Go("generate", "./...")
	return a
}

// start runs the app in a role, with its output in the file name.
func (a app) start(role, name string) *testserver.Process {
	out, err := os.Create(filepath.Join(a.Dir, name))
	a.Must(err)
	defer func() { a.Must(out.Close()) }()
	cmd := a.Command(filepath.Join(a.Dir, "app"), role)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	return testserver.Spawn(a, cmd)
}

func (a app) lines(prefix string, names ...string) []string {
	var lines []string
	for _, name := range names {
		for line := range strings.Lines(a.Read(name)) {
			if rest, ok := strings.CutPrefix(line, prefix); ok {
				lines = append(lines, rest)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func (a app) expectEachOnce(caller string, workers ...string) {
	sent, got := a.lines("sent", caller), a.lines("got", workers...)
	if len(sent) != calls || !slices.Equal(sent, got) {
		a.Errorf("%d calls were sent, and %d arrived, or with other arguments", len(sent), len(got))
	}
}

func TestOnRabbitMQ(t *testing.T) {
	t.Parallel()
	server := testserver.RabbitMQ(t)
	a := newApp(t)
	a.Go("build")
	a.Env = []string{"URL=" + server.URL}
	workers := []*testserver.Process{a.start("worker", "one"), a.start("worker", "two")}
	a.Eventually("the workers are ready", func() bool { return len(a.lines("ready", "one", "two")) == 2 })
	backendtest.Receive(t, a.start("caller", "caller").Exited())
	a.Eventually("all calls arrive", func() bool { return len(a.lines("got", "one", "two")) >= calls })

	queues := slices.DeleteFunc(server.Ctl(t, "list_queues", "name", "type", "durable"), func(line string) bool {
		return strings.HasPrefix(line, "shop.dead\t") || strings.HasPrefix(line, "shop.delay.")
	})
	consumers := server.Ctl(t, "list_consumers", "queue_name")
	if !slices.Equal(queues, []string{"shop\tquorum\ttrue"}) || !slices.Equal(consumers, []string{"shop", "shop"}) {
		t.Errorf("the work queues are %q, and the consumers are on %q", queues, consumers)
	}
	for _, worker := range workers {
		a.Must(worker.Interrupt())
	}
	a.expectEachOnce("caller", "one", "two")
	if one := len(a.lines("got", "one")); one < calls/10 || one > calls*9/10 {
		t.Errorf("one worker ran %d of the calls", one)
	}

	a.Must(server.Channel(t).Publish("", "shop", false, false, amqp091.Publishing{
		Headers: amqp091.Table{"async-command": "shop.Shop.Tag"}, Body: []byte(`{"id": -1, "tags": ["plain"]}`),
	}))
	a.start("worker", "three")
	a.Eventually("a plain client's command runs", func() bool {
		return strings.Contains(a.Read("three"), `got ["Tag",-1,["plain"]]`)
	})
}

func TestInMemory(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.Replace("main.go", `amqp.Open(ctx, os.Getenv("URL"))`, "memory.New(), error(nil)")
	a.Go("build")
	both := a.start("both", "both")
	a.Eventually("all calls arrive", func() bool { return len(a.lines("got", "both")) >= calls })
	a.Must(both.Interrupt())
	a.expectEachOnce("both", "both")
}
