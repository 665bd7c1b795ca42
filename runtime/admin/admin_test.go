package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// site is a worker whose negative jobs fail for good, and its page.
type site struct {
	*backendtest.Rig
	bus   *async.Bus
	jobs  testjobs.Jobs
	page  http.Handler
	lines <-chan string
}

func withSite(t *testing.T, cfg admin.Config, test func(site)) {
	synctest.Test(t, func(t *testing.T) {
		backend := memory.New()
		t.Cleanup(func() { _ = backend.Close() })
		test(newSite(t, backend, cfg))
	})
}

func newSite(t *testing.T, backend async.Backend, cfg admin.Config) (s site) {
	s.Rig = backendtest.NewRig(t, func(testing.TB) async.Backend { return backend })
	logger, lines := backendtest.LogLines()
	s.bus, s.lines = s.Bus(async.Config{Logger: logger, SingleProcess: true, HoldTimeout: time.Second}), lines
	fn := testjobs.Func(func(_ context.Context, n int) error {
		time.Sleep(10 * time.Millisecond)
		if n < 0 {
			return async.Permanent(errors.New("<b>broken</b>"))
		}
		return nil
	})
	callback := func(context.Context, testjobs.JobsTextCommand, async.Status[struct{}]) error {
		return fn(t.Context(), -1)
	}
	s.Must(errors.Join(
		testjobs.RegisterJobs(s.bus, fn),
		testjobs.RegisterClock(s.bus, fn),
		async.OnOutcome(s.bus, callback),
		s.bus.Start(t.Context()),
	))
	s.jobs, cfg.Authorize = testjobs.NewJobsProducer(s.bus), admin.Credentials("ops", "secret\n")
	var err error
	s.page, err = admin.New(s.bus, cfg)
	s.Must(err)
	return s
}

// ask makes a request under a prefix, with a bearer token. headers alternates names and values.
func (s site) ask(method, route, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "/ops/"+route, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer secret")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.page.ServeHTTP(w, r)
	return w
}

func (s site) expect(status int, method, route, body string, parts ...string) string {
	s.Helper()
	w := s.ask(method, route, body)
	for _, part := range append(parts, "") {
		if w.Code != status || !strings.Contains(w.Body.String(), part) {
			s.Errorf("%s %s %s: want %d with %q, got %d: %s", method, route, body, status, part, w.Code, w.Body)
			break
		}
	}
	return w.Body.String()
}

func read[T any](s site, route string) (answer T) {
	s.Helper()
	s.Must(json.Unmarshal([]byte(s.expect(http.StatusOK, "GET", "api/v1/"+route, "")), &answer))
	return answer
}

func TestEveryRouteIsGuarded(t *testing.T) {
	withSite(t, admin.Config{ReadOnly: true}, func(s site) {
		for route, method := range admin.Routes(s.page) {
			other := map[string]string{"GET": "POST", "POST": "GET"}[method]
			for _, c := range []struct {
				want    int
				method  string
				headers []string
			}{
				{401, method, []string{"Authorization", ""}},
				{401, method, []string{"Authorization", "Bearer "}},
				{401, method, []string{"Authorization", "Bearer secre"}},
				{401, method, []string{"Authorization", "Basic b3RoZXI6c2VjcmV0"}}, // other:secret
				{403, method, []string{"Sec-Fetch-Site", "cross-site"}},
				{403, method, []string{"Sec-Fetch-Site", "same-site"}},
				{403, method, []string{"Origin", "https://other.example"}},
				{405, other, nil},
			} {
				w := s.ask(c.method, route, `{"name":"*"}`, c.headers...)
				if w.Code != c.want || c.want == 403 && !strings.Contains(w.Body.String(), "cross-origin") ||
					!strings.Contains(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
					s.Errorf("%s %q with %q: %d %s", c.method, route, c.headers, w.Code, w.Body)
				}
			}
			if method == "POST" {
				s.expect(403, method, route, `{"name":"*"}`, "read-only")
			}
		}
		if page := s.expect(200, "GET", "", "", "Read-only"); strings.Contains(page, "<button") {
			s.Error("a read-only page has buttons")
		}
		w := s.ask("GET", "dead", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document", "Authorization",
			"Basic b3BzOnNlY3JldA==")
		if w.Code != 200 {
			s.Errorf("following a link gave %d", w.Code)
		}
		if _, err := admin.New(s.bus, admin.Config{Authorize: admin.Credentials("ops", " ")}); err == nil {
			s.Error("an empty secret was accepted")
		}
	})
}

func TestChangesTakeEffectAndAreLogged(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		for route, body := range map[string]string{
			"mode":         `{"name":"do","mode":"inline"}`,
			"timers/stop":  `{"name":"*"}`,
			"queues/pause": `{"name":"heavy"}`,
		} {
			s.expect(200, "POST", "api/v1/"+route, body)
			if line := <-s.lines; !strings.Contains(line, "action="+route) || !strings.Contains(line, "who=ops") {
				s.Errorf("logged %s", line)
			}
		}
		s.Must(errors.Join(
			s.jobs.Heavy(s.Context(), 1),
			s.jobs.Do(s.Context(), 1),
			s.jobs.Thrice(s.Context(), -1),
			s.jobs.Thrice(s.Context(), -2),
		))
		time.Sleep(5 * time.Second)
		o := read[report.Overview](s, "overview")
		do := o.Commands[1]
		if do.Mode != "inline" || do.Total.Succeeded != 1 || do.Recent.Mean() != "10ms" ||
			o.Timers[0].State != "stopped" || o.History[0].Failed != 2 ||
			!o.Queues[1].Paused || o.Queues[1].Waiting.String() != "1" || o.Queues[0].Dead.String() != "2" ||
			o.Scopes.Queues != report.Process {
			s.Errorf("%+v", o)
		}
		s.expect(200, "GET", "", "", "no retries", "<polyline", "Resume")

		page := read[report.DeadPage](s, "dead?limit=1")
		s.expect(200, "POST", "api/v1/dead/delete", `{"id":"`+page.Letters[0].ID+`"}`, `"count":1`)
		s.expect(200, "POST", "api/v1/dead/replay", `{"command":"thrice"}`, "Replayed 1 dead letter.")
		s.expect(200, "POST", "api/v1/timers/fire", `{"name":"tick"}`)
		s.expect(409, "POST", "api/v1/timers/fire", `{"name":"tick"}`, "unfinished")

		w := s.ask("POST", "api/v1/queues/resume", "name=heavy", "Content-Type", "application/x-www-form-urlencoded",
			"Accept", "text/html")
		if w.Code != http.StatusSeeOther || w.Header().Get("Location") != "../../../" ||
			read[report.Overview](s, "overview").Queues[1].Paused {
			s.Errorf("a form gave %d, %v", w.Code, w.Header())
		}
		time.Sleep(time.Hour)
		if read[report.Overview](s, "overview").Commands[1].Recent != (report.Activity{}) {
			s.Error("old activity counts as recent")
		}
	})
}

func TestBadRequestsNameTheCause(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.expect(404, "POST", "api/v1/mode", `{"name":"thrise","mode":"inline"}`, "did you mean thrice?")
		s.expect(400, "POST", "api/v1/mode", `{"name":"do","mode":"fast"}`, "fast", "inline, queued")
		s.expect(400, "POST", "api/v1/mode", `{"label":"do"}`, "label")
		s.expect(400, "POST", "api/v1/mode", `{"name":"`+strings.Repeat("x", 1<<20)+`"}`, "too large")
		s.expect(400, "POST", "api/v1/dead/delete", `{}`, "either id or command")
		s.expect(404, "POST", "api/v1/dead/delete", `{"id":"1"}`, "no such tracking number")
		s.expect(404, "POST", "api/v1/dead/replay", `{"command":"thrise"}`, "did you mean thrice?")
		s.expect(404, "GET", "api/v1/dead?command=thrise", "", "did you mean thrice?")
		s.expect(200, "POST", "api/v1/dead/replay", `{"command":"tick"}`, "Replayed 0")
		s.expect(400, "GET", "api/v1/dead?limit=5000", "", "limit")
		s.expect(400, "GET", "api/v1/dead?cursor=!", "", "cursor")
		s.expect(404, "GET", "api/v1/track?id=1", "", "the history")
		s.expect(404, "GET", "api/v1/other", "", "no such route")
	})
}

func TestArgumentsAreRedactedAndStayText(t *testing.T) {
	redact := func(command string, data []byte) []byte {
		if command != "text" {
			t.Errorf("asked to redact %s", command)
		}
		return bytes.ReplaceAll(data, []byte("4242"), []byte("0"))
	}
	withSite(t, admin.Config{Redact: redact}, func(s site) {
		ticket, err := async.Submit(s.Context(), s.bus, testjobs.JobsTextCommand{N: -1, Text: "<script>4242"})
		s.Must(err)
		s.Publish(s.Open(s), "<i>", `{"n":4242.5}`, "async-command", "text")
		s.AwaitDead(s.bus, 3)
		for route, apiStatus := range map[string]int{
			"dead":                            200,
			"track?id=" + ticket.ID():         200,
			"track?id=%3Ci%3E":                200,
			"dead?command=%22%3E%3Cscript%3E": 404,
		} {
			for _, body := range []string{
				s.expect(200, "GET", route, ""),
				s.expect(apiStatus, "GET", "api/v1/"+route, ""),
			} {
				body = strings.ReplaceAll(body, ticket.ID(), "")
				for _, leak := range []string{"4242.5", "3e4242", ">4242", ";4242", "<script>", "<b>broken", `"<i>`} {
					if strings.Contains(body, leak) {
						s.Errorf("%s shows %s:\n%s", route, leak, body)
					}
				}
			}
		}
		s.expect(200, "GET", "dead", "", "&lt;script&gt;0", "&lt;b&gt;broken", "text#outcome")
	})
}

func TestWhatABackendCannotTellIsUnknown(t *testing.T) {
	channel := gochannel.NewGoChannel(gochannel.Config{}, watermill.NopLogger{})
	t.Cleanup(func() { _ = channel.Close() })
	s := newSite(t, async.FromWatermill(channel, channel), admin.Config{})
	s.expect(200, "GET", "api/v1/overview", "", `"waiting":null,"ready":null,"delayed":null,"running":null,"dead":null`)
	s.expect(200, "GET", "", "", ">unknown<")
	s.expect(503, "GET", "dead", "", "Config.Store")
}

func TestAnyPrefixWorks(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		page := s.page
		for _, prefix := range []string{"/ops", "/ops/"} {
			s.page = http.StripPrefix(prefix, page)
			s.expect(200, "GET", "", "", "Queues")
			s.expect(200, "GET", "admin.css", "", "prefers-color-scheme")
			s.expect(200, "GET", "api/v1/dead", "", `{"letters":[]}`)
		}
		s.page = http.StripPrefix("/ops/bare", page)
		if w := s.ask("GET", "bare", ""); w.Header().Get("Location") != "./bare/" {
			s.Errorf("the bare prefix gave %d, %v", w.Code, w.Header())
		}
	})
}

func TestHealth(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		probe := func() string {
			w := httptest.NewRecorder()
			admin.Health(s.bus).ServeHTTP(w, httptest.NewRequest("GET", "/ready", nil))
			body, _ := io.ReadAll(w.Body)
			return http.StatusText(w.Code) + ": " + string(body)
		}
		before := probe()
		s.Must(s.Open(s).Close())
		if after := probe(); before != "OK: ready\n" || after != "Service Unavailable: not ready\n" {
			s.Errorf("got %q, then %q", before, after)
		}
		s.expect(503, "GET", "api/v1/health", "", "the backend")
		s.expect(200, "GET", "", "", "the backend is closed", ">unknown<")
	})
}
