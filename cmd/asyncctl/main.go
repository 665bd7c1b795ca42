// Command asyncctl operates a service from a terminal: through the API of its admin page, or with no
// service running, on its backend.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/asyncgen/asyncgen/cmd/internal/version"
	"github.com/asyncgen/asyncgen/internal/adminclient"
	"github.com/asyncgen/asyncgen/internal/report"
)

const usage = `usage: asyncctl -url URL [flags] command
       asyncctl -backend URL [-store URL] -queue NAME [flags] command

  status                                    queues, commands and timers
  queues | commands | timers                one part of that
  mode NAME inline|queued|configured        switch a command, a service or '*'
  timers stop|start|fire NAME               one timer or schedule, or '*'
  queues pause|resume NAME                  main, a dedicated queue, or '*'
  backlog [FILTER] [-limit N] [-cursor C]   FILTER is any of -in, -command, -state, -index, -key, -batch and -parent
  backlog cancel|run ID | FILTER [-yes]     cancel, or make due now; -in '*' selects all
  search TEXT [-cursor C]                   by a tracking number, a batch's ID, or the value of an index or a key
  track ID                                  one command, with its tries, its steps and what it has sent
  history [FILTER] [-since T] [-until T] [-limit N] [-cursor C]
  history ID                                all that is kept of a command that has ended
  resend ID                                 queue a new command with its arguments
  erase INDEX KEY [-yes]                    remove every command that has this value, in any state
  dead [-in QUEUE] [-command NAME] [-index NAME -key KEY] [-batch ID] [-cause ID] [-limit N] [-cursor C]
  dead causes [-command NAME]               the dead letters in groups
  dead show ID
  dead replay|delete ID | -command NAME | -cause ID
  flow                                      held sequences, and busy and changed limits
  limit NAME [-key KEY] [-at-once N] [-rate R] [-burst N]
  limit NAME [-key KEY] -remove             change the numbers of a command or a group, or undo that
  signals                                   those that wait for a workflow
  batches [ID] | schedules [-cursor C]
  processes                                 those that consume, and what each runs; also called workers
  activity [hour|day] [-command NAME]       what the whole cluster has done
  health                                    exit with 1 unless the service is ready

Only with -backend, which never consumes, and migrates only when it is told to:

  serve [-listen ADDRESS] [-read-only]      the admin page
  send NAME JSON|- [-asyncapi FILE]         queue a command, if its arguments fit
  migrate print [-from N] | migrate apply   the SQL of the tables; needs no -queue

With -url, the credentials are a bearer token in ASYNCCTL_TOKEN, or a user and password in the URL.

`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], terminal{os.Getenv, os.Stdin, os.Stdout, os.Stderr})
	stop()
	os.Exit(code)
}

// terminal is what a run has around it.
type terminal struct {
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer
}

type options struct {
	terminal
	url, backend, store, queue, dedicated string
	filter                                report.Filter
	since, until                          time.Time
	cursor, listen, asyncapi              string
	limit, from                           int
	json, yes, readOnly, version, remove  bool
	numbers                               report.Numbers
	timeout                               time.Duration
	// given has the names of the flags that were set.
	given []string
}

// usageError is an error of the command line.
type usageError struct{ error }

func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (o *options) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("asyncctl", flag.ContinueOnError)
	flags.SetOutput(o.stderr)
	flags.StringVar(&o.url, "url", "", "the `URL` of the admin page (default $ASYNCCTL_URL)")
	flags.StringVar(&o.backend, "backend", "",
		"the `URL` of the service's backend, in place of -url (default $ASYNCCTL_BACKEND)")
	flags.StringVar(&o.store, "store", "", "the `URL` of its store, beside a broker (default $ASYNCCTL_STORE)")
	flags.StringVar(&o.queue, "queue", "", "the `name` in its Config.Queue (default $ASYNCCTL_QUEUE)")
	flags.StringVar(&o.dedicated, "dedicated", "",
		"its dedicated `queues`, with commas between them, which a broker with no store cannot tell")
	flags.BoolVar(&o.json, "json", false, "print JSON in place of tables")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "give up after this long")
	flags.StringVar(&o.filter.Command, "command", "", "only the commands of this `name`")
	flags.StringVar(&o.filter.Queue, "in", "", "only those in this `queue`: main, a dedicated one, or '*'")
	flags.StringVar(&o.filter.State, "state", "", "only those in this `state`, such as retrying or dead")
	flags.StringVar(&o.filter.Index, "index", "", "the `name` of the index in which they have the value of -key")
	flags.StringVar(&o.filter.Parent, "parent", "", "only those that the command with this `ID` has sent")
	flags.Func("since", "only those that have ended since this `time`: "+timeForms, timeFlag(&o.since))
	flags.Func("until", "only those that have ended before this `time`", timeFlag(&o.until))
	flags.StringVar(
		&o.filter.Key,
		"key",
		"",
		"only those with this `key` in -index, or in the command's order or limit",
	)
	flags.StringVar(&o.filter.Batch, "batch", "", "only the members of the batch with this `ID`")
	flags.StringVar(&o.filter.Cause, "cause", "", "only the dead letters of the cause with this `ID`")
	flags.IntVar(&o.limit, "limit", 0, "the size of a page (default 50)")
	flags.StringVar(&o.cursor, "cursor", "", "the page to begin at")
	flags.IntVar(&o.numbers.Limit, "at-once", 0, "the `number` in place of that of limit=")
	flags.Float64Var(&o.numbers.Rate, "rate", 0, "the `tries` a second in place of rate=")
	flags.IntVar(&o.numbers.Burst, "burst", 0, "the `number` in place of that of burst=")
	flags.BoolVar(&o.remove, "remove", false, "go back to the configured numbers of a limit")
	flags.BoolVar(&o.yes, "yes", false, "change the backlog, or erase, without asking first")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:0", "the `address` to serve at")
	flags.BoolVar(&o.readOnly, "read-only", false, "serve a page that refuses every change")
	flags.StringVar(&o.asyncapi, "asyncapi", "asyncapi.json", "the `file` that describes the command to send")
	flags.IntVar(&o.from, "from", 0, "the `revision` that the database has, or 0 if it is empty")
	flags.BoolVar(&o.version, "version", false, "print the version of asyncctl and exit")
	flags.Usage = func() {
		_, _ = io.WriteString(o.stderr, usage)
		flags.PrintDefaults()
	}
	return flags
}

// run returns the exit code: 1 if the service refuses or cannot be reached, and 2 for bad usage.
func run(ctx context.Context, args []string, t terminal) int {
	o := &options{terminal: t}
	flags := o.flags()
	words, err := parse(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if o.version {
		_, _ = fmt.Fprintln(t.stdout, version.Line("asyncctl"))
		return 0
	}
	flags.Visit(func(f *flag.Flag) { o.given = append(o.given, f.Name) })
	do := o.plan(words)
	if do == nil {
		if len(words) > 0 {
			o.warn(fmt.Sprintf("%q, with these flags, is incomplete or none of the commands", strings.Join(words, " ")))
		}
		flags.Usage()
		return 2
	}
	if err = o.chooseService(); err == nil {
		err = do(ctx)
	}
	if err == nil {
		return 0
	}
	o.warn(err.Error())
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func (t terminal) warn(text string) {
	for line := range strings.Lines(text) {
		_, _ = fmt.Fprintln(t.stderr, "asyncctl:", escape(strings.TrimSuffix(line, "\n")))
	}
}

// parse takes flags before, between and after the words.
func parse(flags *flag.FlagSet, args []string) (words []string, err error) {
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return words, err
		}
		words, args = append(words, flags.Arg(0)), flags.Args()[1:]
	}
}

// chooseService leaves either url or backend set.
// A flag comes before the environment, and there the page before the backend.
func (o *options) chooseService() error {
	direct := o.backend+o.store+o.queue+o.dedicated != ""
	if direct && o.url != "" {
		return misuse("-url goes with none of -backend, -store, -queue and -dedicated")
	}
	if !direct {
		if o.url = cmp.Or(o.url, o.getenv("ASYNCCTL_URL")); o.url != "" {
			return nil
		}
	}
	if o.backend == "" {
		o.backend, o.store = o.getenv("ASYNCCTL_BACKEND"), cmp.Or(o.store, o.getenv("ASYNCCTL_STORE"))
	}
	if o.queue = strings.TrimSpace(cmp.Or(o.queue, o.getenv("ASYNCCTL_QUEUE"))); o.backend == "" {
		return misuse("give the address of the admin page with -url or ASYNCCTL_URL, " +
			"or the backend with -backend or ASYNCCTL_BACKEND")
	}
	return nil
}

// withClient calls fn with a client of the service's page, or of one in this process.
func (o *options) withClient(ctx context.Context, fn func(context.Context, *adminclient.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	if o.url == "" {
		return o.withOwnPage(ctx, fn)
	}
	client, err := adminclient.New(o.url, o.getenv("ASYNCCTL_TOKEN"))
	if err != nil {
		return misuse("%w; give it with -url or ASYNCCTL_URL", err)
	}
	return fn(ctx, client)
}
