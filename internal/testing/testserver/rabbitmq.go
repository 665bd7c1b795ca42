package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"
)

// Erlang's busy waiting would starve the tests on a small machine. On a loaded one,
// it also gives up its turn so often that rabbitmqctl takes many seconds.
const noBusyWait = "+sbwt none +sbwtdcpu none +sbwtdio none"

// Rabbit is a RabbitMQ node.
type Rabbit struct {
	*Server
	// Name is the node's Erlang name, and Address its host and port.
	Name, Address string

	bin string
	env []string
}

// RabbitMQ starts a node, with extra lines of rabbitmq.conf. It runs the
// rabbitmq-server that ASYNCGEN_RABBITMQ names, or else the installed one.
func RabbitMQ(t testing.TB, config ...string) *Rabbit {
	t.Helper()
	return RabbitCluster(t, 1, config...)[0]
}

// RabbitCluster starts a cluster of size nodes.
func RabbitCluster(t testing.TB, size int, config ...string) []*Rabbit {
	t.Helper()
	// On Debian, the one on PATH is a wrapper that changes user.
	candidates := []string{"/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server"}
	if chosen := os.Getenv("ASYNCGEN_RABBITMQ"); chosen != "" {
		candidates = []string{chosen}
	}
	program := Program(t, "RabbitMQ (the package rabbitmq-server)", candidates...)
	bin := filepath.Dir(program)
	epmd := Program(t, "Erlang, which RabbitMQ needs", filepath.Join(bin, "epmd"), "epmd")

	// A port mapper of our own keeps these nodes apart from the machine's.
	mapper, mapperPort := newServer(t), FreePort(t)
	mapper.command = func() *exec.Cmd { return exec.Command(epmd, "-address", "127.0.0.1", "-port", mapperPort) }
	mapper.ready = listening(mapperPort)
	mapper.Start()

	nodes := make([]*Rabbit, size)
	for i := range nodes {
		s, port := newServer(t), FreePort(t)
		in := func(name string) string { return filepath.Join(s.dir, name) }
		r := &Rabbit{Server: s, Name: fmt.Sprintf("test%d@localhost", i), Address: "127.0.0.1:" + port, bin: bin}
		r.env = append(os.Environ(),
			"PATH="+filepath.Dir(epmd)+string(os.PathListSeparator)+os.Getenv("PATH"),
			"HOME="+s.dir, "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT="+mapperPort,
			"RABBITMQ_NODENAME="+r.Name, "RABBITMQ_DIST_PORT="+FreePort(t),
			"RABBITMQ_MNESIA_BASE="+in("data"), "RABBITMQ_LOG_BASE="+in("log"), "RABBITMQ_PID_FILE="+in("pid"),
			"RABBITMQ_ENABLED_PLUGINS_FILE="+in("plugins"), "RABBITMQ_CONFIG_FILE="+in("rabbitmq.conf"),
			"RABBITMQ_CONF_ENV_FILE="+in("none"), "RABBITMQ_ADVANCED_CONFIG_FILE="+in("none.config"),
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+noBusyWait, "RABBITMQ_CTL_ERL_ARGS=+S 1 "+noBusyWait,
		)
		lines := append([]string{
			"listeners.tcp.1 = " + r.Address,
			"distribution.listener.interface = 127.0.0.1",
			"log.console = true",
		}, config...)
		if size > 1 {
			lines = append(lines, "cluster_formation.peer_discovery_backend = classic_config")
			for peer := range size {
				lines = append(lines, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = test%d@localhost",
					peer+1, peer))
			}
		}
		must(t, os.WriteFile(in("rabbitmq.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		must(t, os.WriteFile(in("plugins"), []byte("[].\n"), 0o600))
		must(t, os.WriteFile(in(".erlang.cookie"), []byte("asyncgen"+mapperPort), 0o400))
		s.URL = "amqp://guest:guest@" + r.Address + "/"
		s.command = func() *exec.Cmd {
			cmd := exec.Command(program)
			cmd.Env = r.env
			return cmd
		}
		s.ready = func() error {
			conn, err := amqp091.Dial(s.URL)
			if err != nil {
				return err
			}
			return conn.Close()
		}
		nodes[i] = r
		s.launch()
	}
	for _, r := range nodes {
		r.await()
	}
	return nodes
}

// AwaitNewQueues gives RabbitMQ time to note its new quorum queues on disk. One that
// it made within about a second of a SIGKILL comes back empty, and never has a leader.
func AwaitNewQueues() { time.Sleep(2 * time.Second) }

// Ctl runs rabbitmqctl on the node, and returns its lines.
func (r *Rabbit) Ctl(t testing.TB, args ...string) []string {
	t.Helper()
	cmd := exec.Command(filepath.Join(r.bin, "rabbitmqctl"), append([]string{"--silent", "-n", r.Name}, args...)...)
	cmd.Env = r.env
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("rabbitmqctl %q: %v\n%s%s", args, err, out, &stderr)
	}
	return strings.FieldsFunc(string(out), func(c rune) bool { return c == '\n' })
}

// Channel returns a channel of a plain client, which closes with the test.
func (r *Rabbit) Channel(t testing.TB) *amqp091.Channel {
	t.Helper()
	conn, err := amqp091.Dial(r.URL)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}
