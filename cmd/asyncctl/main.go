// Command asyncctl operates a service from a terminal, through the API of its admin page.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/cmd/internal/version"
	"github.com/asyncgen/asyncgen/internal/adminclient"
	"github.com/asyncgen/asyncgen/internal/report"
)

const usage = `usage: asyncctl [flags] command

  status                                    queues, commands and timers
  queues | commands | timers                one part of that
  mode NAME inline|queued|configured        switch a command, a service or '*'
  timers stop|start|fire NAME               one timer, or '*'
  queues pause|resume NAME                  main, a dedicated queue, or '*'
  dead [-command NAME] [-limit N] [-cursor C]
  dead show ID
  dead replay|delete ID | -command NAME
  track ID                                  look up a tracking number
  health                                    exit with 1 unless the service is ready

The credentials are a bearer token in ASYNCCTL_TOKEN, or a user and password in the URL.

`

func main() { os.Exit(run(os.Args[1:], os.Getenv, os.Stdout, os.Stderr)) }

type options struct {
	url, command, cursor string
	limit                int
	json                 bool
	timeout              time.Duration
}

// request is one call of the API, and how to show its answer.
type request struct {
	route string
	query url.Values
	// change makes it a POST.
	change *report.Change
	// part is the key of the overview that -json prints, or empty for all.
	part string
	show func(*printer, json.RawMessage) error
}

// run returns the exit code: 1 if the service refuses or cannot be reached, and 2 for bad usage.
func run(args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	var o options
	flags := flag.NewFlagSet("asyncctl", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.url, "url", "", "the `URL` of the admin page (default $ASYNCCTL_URL)")
	flags.BoolVar(&o.json, "json", false, "print JSON in place of tables")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "give up after this long")
	flags.StringVar(&o.command, "command", "", "only the dead letters of this command `name`")
	flags.IntVar(&o.limit, "limit", 0, "the size of a page of dead letters (default 50)")
	flags.StringVar(&o.cursor, "cursor", "", "the page of dead letters to begin at")
	showVersion := flags.Bool("version", false, "print the version of asyncctl and exit")
	flags.Usage = func() {
		_, _ = io.WriteString(stderr, usage)
		flags.PrintDefaults()
	}
	words, err := parse(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if *showVersion {
		_, _ = fmt.Fprintln(stdout, version.Line("asyncctl"))
		return 0
	}
	fail := func(code int, err error) int {
		_, _ = fmt.Fprintln(stderr, "asyncctl:", escape(err.Error()))
		return code
	}
	req, ok := plan(words, o)
	if !ok {
		if len(words) > 0 {
			fail(2, fmt.Errorf("%q, with these flags, is incomplete or none of the commands", strings.Join(words, " ")))
		}
		flags.Usage()
		return 2
	}
	client, err := adminclient.New(cmp.Or(o.url, getenv("ASYNCCTL_URL")), getenv("ASYNCCTL_TOKEN"))
	if err != nil {
		return fail(2, fmt.Errorf("%w; give it with -url or ASYNCCTL_URL", err))
	}
	if err := req.perform(client, o, stdout); err != nil {
		return fail(1, err)
	}
	return 0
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

func plan(words []string, o options) (request, bool) {
	is := func(n int, first string, second ...string) bool {
		return len(words) == n && words[0] == first && (second == nil || slices.Contains(second, words[1]))
	}
	post := func(c report.Change) (request, bool) {
		return request{route: words[0] + "/" + words[1], change: &c, show: as((*printer).answer)}, true
	}
	switch {
	case is(1, "dead") || is(2, "dead", "list"):
		query := url.Values{"command": {o.command}, "cursor": {o.cursor}, "limit": {strconv.Itoa(o.limit)}}
		return request{route: "dead", query: query, show: as((*printer).deadPage)}, true
	case o.limit != 0 || o.cursor != "" || slices.Contains(words, ""):
	case is(2, "dead", "replay", "delete") && o.command != "":
		return post(report.Change{Command: o.command})
	case o.command != "":
	case is(3, "dead", "replay", "delete"):
		return post(report.Change{ID: words[2]})
	case is(3, "dead", "show"):
		return request{route: "dead", query: url.Values{"id": words[2:]}, show: as((*printer).deadLetters)}, true
	case is(3, "timers", "stop", "start", "fire") || is(3, "queues", "pause", "resume"):
		return post(report.Change{Name: words[2]})
	case is(3, "mode") && slices.Contains([]string{"inline", "queued", "configured"}, words[2]):
		return request{route: "mode", change: &report.Change{Name: words[1], Mode: words[2]}, show: as((*printer).answer)}, true
	case is(2, "track"):
		return request{route: "track", query: url.Values{"id": words[1:]}, show: as((*printer).status)}, true
	case is(1, "health"):
		return request{route: "health", show: as((*printer).answer)}, true
	case is(1, "status"):
		return request{route: "overview", show: as(overview(""))}, true
	case is(1, "queues") || is(1, "commands") || is(1, "timers"):
		return request{route: "overview", part: words[0], show: as(overview(words[0]))}, true
	}
	return request{}, false
}

func (r request) perform(client *adminclient.Client, o options, stdout io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	var data json.RawMessage
	if r.change != nil {
		data, err = client.Post(ctx, r.route, *r.change)
	} else {
		data, err = client.Get(ctx, r.route, r.query)
	}
	if err != nil {
		return err
	}
	p := newPrinter(stdout)
	if o.json {
		err = p.json(data, r.part)
	} else {
		err = r.show(p, data)
	}
	return errors.Join(err, p.Flush())
}

func as[T any](show func(*printer, T)) func(*printer, json.RawMessage) error {
	return func(p *printer, data json.RawMessage) error {
		var answer T
		err := json.Unmarshal(data, &answer)
		if err == nil {
			show(p, answer)
		}
		return err
	}
}
