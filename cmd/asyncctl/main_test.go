package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

func TestEachCommand(t *testing.T) {
	const hostile = "\x1b[2J\r\u009b\u202e\x7f\tend\nnext"
	backend := memory.New()
	t.Cleanup(func() { _ = backend.Close() })
	r := backendtest.NewRig(t, func(testing.TB) async.Backend { return backend })
	bus := r.Bus(async.Config{Timers: map[string]async.TimerConfig{"tick": {Every: 100000 * time.Hour}}})
	fail := testjobs.Func(func(context.Context, int) error { return async.Permanent(errors.New(hostile)) })
	r.Must(errors.Join(testjobs.RegisterJobs(bus, fail), testjobs.RegisterClock(bus, fail), bus.Start(t.Context())))
	ticket, err := async.Submit(t.Context(), bus, testjobs.JobsTextCommand{Text: hostile})
	r.Must(errors.Join(err, testjobs.NewJobsProducer(bus).Do(t.Context(), 1)))
	r.AwaitDead(bus, 2)
	page, err := admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "secret")})
	r.Must(err)
	mux := http.NewServeMux()
	mux.Handle("/async/", page)
	server := httptest.NewServer(mux)
	defer server.Close()

	env := map[string]string{"ASYNCCTL_URL": server.URL + "/async", "ASYNCCTL_TOKEN": "secret\r\n"}
	ctl := func(line string, wantCode int, pattern string) string {
		t.Helper()
		var out strings.Builder
		code := run(t.Context(), strings.Fields(line), terminal{
			func(name string) string { return env[name] }, strings.NewReader(""), &out, &out,
		})
		if code != wantCode || !regexp.MustCompile(pattern).MatchString(out.String()) {
			t.Errorf("%s: want %d with %s, got %d:\n%s", line, wantCode, pattern, code, &out)
		}
		if code != 2 && strings.ContainsFunc(out.String(),
			func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s printed %q", line, &out)
		}
		return out.String()
	}
	ctl("health", 0, "^ready\n$")
	ctl("mode do inline", 0, "no retries")
	ctl("mode text queued", 0, "now queued")
	ctl("mode text configured", 0, "no switch")
	ctl("queues pause heavy", 0, "Paused the queue heavy")
	ctl("timers stop *", 0, "Stopped every timer")
	ctl("status", 0,
		`(?s)main +\w+ +open +0 +0 +\d +0 +2 +\S.*\nheavy +\S+ +paused.*\ndo +inline.*\ntick +stopped +every 100000h`)
	ctl("queues resume heavy", 0, "Resumed")
	ctl("timers start tick", 0, "Started")
	ctl("timers -json", 0, `(?s)^\[.*"state": "running"`)
	ctl("dead -limit 1", 0, `(?s)permanent.*\\x1b\[2J\\r\\u009b.*add -cursor`)
	ctl("dead show "+ticket.ID(), 0, `Error +\\x1b.*end\n +next`)
	ctl("track "+ticket.ID(), 0, `State +dead`)
	var dead report.DeadPage
	r.Must(json.Unmarshal([]byte(ctl("-json dead list -command text", 0, "")), &dead))
	if len(dead.Letters) != 1 || dead.Letters[0].Error != hostile {
		t.Errorf("-json gave %+v", dead)
	}
	ctl("dead delete -command do", 0, "Deleted 1 dead letter")
	ctl("dead replay "+ticket.ID(), 0, "Replayed 1")
	ctl("timers fire tick", 0, "Fired")

	ctl("mode thrise inline", 1, `did you mean thrice\?`)
	ctl("mode do direct", 2, `inline\|queued\|configured`)
	ctl("dead delete", 2, "usage")
	ctl("dead delete 1 -command do", 2, "none of the commands")
	ctl("-url localhost:1 status", 2, "must be a URL")
	ctl("-url "+server.URL+" status", 1, "check the address")
	env["ASYNCCTL_TOKEN"] = "wrong"
	ctl("status", 1, "credentials")
	ctl("-url nowhere -version", 0, `^asyncctl \S+ go1\.\S+\n$`)
	ctl("-url "+strings.Replace(server.URL, "//", "//ops:secret@", 1)+"/async/ health", 0, "ready")
}
