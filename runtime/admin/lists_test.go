package admin_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestRedactCoversKeys(t *testing.T) {
	redact := func(_ string, data []byte) []byte {
		return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("secret"), []byte("x")), []byte(`"n":`), []byte(`"m":`))
	}
	withSite(t, admin.Config{Redact: redact}, func(s site) {
		starts := s.NewStarts("secret0", "secret1", "public0", "public1", "secret!0")
		s.Must(s.bus.Close())
		bus := s.FlowWorker(async.Config{}, starts.Run)
		flow := testjobs.NewFlowProducer(bus)
		for n := range 3 {
			s.Must(errors.Join(
				flow.Limited(s.Context(), "secret", n),
				flow.Limited(s.Context(), "public", n),
				flow.Ordered(s.Context(), "secret!", n),
			))
		}
		starts.End("secret!0", async.Permanent(errors.New("broken")))
		s.Must(bus.Schedule(s.Context(), "nightly", async.TimerConfig{Every: time.Hour},
			testjobs.FlowOrderedCommand{Key: "secret"}))
		time.Sleep(time.Second)
		var err error
		s.page, err = admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "secret"), Redact: redact})
		s.Must(err)
		routes := []string{
			"", "backlog", "flow", "dead", "schedules", "workers",
			"track?id=" + read[report.Gates](s, "flow").Held[0].First.ID,
		}
		for _, c := range read[report.BacklogPage](s, "backlog").Commands {
			routes = append(routes, "track?id="+c.ID)
		}
		for _, route := range routes {
			body := s.expect(200, "GET", route, "") + s.ask("GET", "api/v1/"+route, "").Body.String()
			if strings.Contains(body, "secret") {
				s.Errorf("%s shows a key:\n%s", route, body)
			}
		}
		s.expect(200, "GET", "api/v1/backlog?command=limited", "", "for a hidden key", `for the key \"public\"`,
			`"limit":"(hidden)"`, `"limit":"public"`)
		for _, name := range []string{"secret0", "secret1", "public0", "public1"} {
			starts.End(name, nil)
		}
	})
}

func TestAKeyStaysOutOfTheLog(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(testjobs.NewFlowProducer(s.bus).Ordered(s.Context(), "another", 1))
		s.expect(200, "POST", "api/v1/backlog/cancel", `{"command":"ordered","key":"hunter2"}`, "Cancelled 0 commands")
		if line := <-s.lines; strings.Contains(line, "hunter2") || !strings.Contains(line, "command=ordered") {
			s.Errorf("logged %s", line)
		}
	})
}

// sendMail and sendText share the last part of their names.
type (
	sendMail struct{}
	sendText struct{}
)

func (sendMail) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "mail.Mailer.Send"}
}
func (sendText) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "sms.Texter.Send"}
}

func TestAFilterTakesTheEndOfAName(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(async.Send(s.Context(), s.bus, sendMail{}, async.After(time.Hour)))
		s.expect(200, "GET", "api/v1/backlog?command=+send+", "", `"total":{"count":1}`)
		s.Must(async.Send(s.Context(), s.bus, sendText{}, async.After(time.Hour)))
		s.expect(400, "GET", "backlog?command=Send", "", "may be mail.Mailer.Send or sms.Texter.Send", `value="Send"`)
		s.expect(200, "GET", "backlog?command=Mailer.Send", "", "command=mail.Mailer.Send&amp;do=backlog%2Fcancel")
		s.expect(404, "POST", "api/v1/backlog/cancel", `{"command":"Mailer.Send"}`, "did you mean mail.Mailer.Send?")
		s.Publish(s.Open(s), "retired", "{", "async-command", "Send")
		s.AwaitDead(s.bus, 1)
		s.expect(200, "GET", "api/v1/dead?command=Send", "", "retired")
		s.expect(404, "GET", "backlog?command=mail.Mailer.Sned", "", "did you mean mail.Mailer.Send?")
	})
}

func TestBadListsNameTheCause(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		for route, want := range map[string]string{
			"backlog?state=dead":        "is final",
			"backlog?key=1":             "needs a Command",
			"backlog?cursor=!":          "cursor",
			"backlog?limit=x":           "limit",
			"batches?cursor=x":          "cursor",
			"schedules?cursor=%25":      "cursor",
			"activity?span=week":        "neither",
			"confirm?do=queues/pause":   "asks first",
			"confirm?do=backlog/cancel": "selects all", "confirm?do=mode&name=do&mode=inline": "asks nothing",
		} {
			s.expect(400, "GET", "api/v1/"+route, "", want)
			s.expect(400, "GET", route, "", want)
		}
		s.expect(404, "GET", "backlog?queue=haevy", "", "did you mean heavy?")
		s.expect(404, "GET", "batches?id=1", "", "No batch has")
		s.expect(404, "POST", "api/v1/backlog/run", `{"id":"1"}`, "no command with that number")
		s.expect(400, "POST", "api/v1/backlog/cancel", `{}`, "selects all")
		s.expect(503, "GET", "activity", "", "needs SQLite")
	})
}

func TestOnePageForAnyNumber(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.bus.Close())
		bus := s.Worker(async.Config{Backoff: func(int) time.Duration { return time.Hour }},
			func(_ context.Context, n int) error {
				time.Sleep(time.Duration(n/2) * time.Minute)
				return []error{testjobs.ErrDeclined, errors.New("no paper"), nil}[n]
			})
		var err error
		s.page, err = admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "secret")})
		s.Must(err)
		ticket, err := async.Submit(s.Context(), bus, testjobs.JobsAskCommand{})
		batch, failure := bus.Batch(s.Context(), nil, func(ctx context.Context) error {
			return testjobs.NewJobsProducer(bus).Do(ctx, 1)
		})
		s.Must(errors.Join(err, failure, testjobs.NewJobsProducer(bus).Do(s.Context(), 2)))
		time.Sleep(time.Second)
		page := s.expect(200, "GET", "track?id="+ticket.ID(), "", "rejected", "declined",
			"2000-01-01 00:00:00 UTC</small>")
		if strings.Contains(page, "Result") {
			s.Error("a rejected command shows a result")
		}
		number := func(state string) string {
			return read[report.BacklogPage](s, "backlog?state="+state).Commands[0].ID
		}
		s.expect(200, "GET", "track?id="+number("retrying"), "", "the time of its next try", "Last error", "no paper",
			"batches?id="+batch, "Run now")
		s.expect(200, "GET", "track?id="+number("running"), "",
			"workers#worker-"+read[report.Workers](s, "workers").Workers[0].ID)
		time.Sleep(time.Minute)
	})
}

func TestTheOverviewSaysWhatASwitchDoes(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.expect(200, "POST", "api/v1/mode", `{"name":"do","mode":"inline"}`, "stays queued if it is made with Submit")
		s.expect(200, "GET", "", "", ">switched<", `aria-label="As configured: do"`,
			"Submit, transactions, delays and ticks stay queued")
		_, err := async.Submit(s.Context(), s.bus, testjobs.JobsDoCommand{})
		s.Must(errors.Join(err, s.jobs.Do(s.Context(), 1), s.bus.SetMode(s.Context(), "testjobs.Jobs", async.Inline)))
		s.expect(200, "GET", "", "", "1 recent call stayed queued", "switched to inline", "switched with the others")
	})
}

func TestATimerWithNoWorkerIsNotGreen(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.expect(200, "GET", "", "", `class="tag running"`)
		var err error
		s.page, err = admin.New(s.Bus(async.Config{}), admin.Config{Authorize: admin.Credentials("ops", "secret")})
		s.Must(errors.Join(err, s.bus.Close()))
		if strings.Contains(s.expect(200, "GET", "", "", "not ticking", "No process consumes its queue"),
			`class="tag running"`) {
			s.Error("it is green")
		}
	})
}

func TestWithoutScripts(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		s.Must(s.jobs.Text(s.Context(), -1, "abc\u202edef"))
		s.AwaitDead(s.bus, 2)
		page := s.expect(200, "GET", "dead?command=text", "", `abc\u202edef`, " on main, ",
			`href="confirm?at=each&amp;back=dead%3Fcommand%3Dtext&amp;do=dead%2Fdelete&amp;id=`)
		if strings.Contains(page, "\u202e") || strings.Contains(page, "v1/dead/delete") {
			s.Errorf("it reorders text, or deletes without asking:\n%s", page)
		}
		w := s.ask("POST", "api/v1/queues/pause", "name=nowhere", "Content-Type", "application/x-www-form-urlencoded",
			"Accept", "text/html")
		if w.Code != http.StatusNotFound {
			s.Errorf("another client's failure gives %d", w.Code)
		}
		for back, want := range map[string]string{
			"dead?command=text": "dead?command=text",
			"//other.example/":  "dead",
			"api/v1/dead":       "dead",
			"../dead":           "dead",
		} {
			w := s.ask("POST", "api/v1/dead/delete?command=text&back="+url.QueryEscape(back), "", "Content-Type",
				"application/x-www-form-urlencoded", "Accept", "text/html")
			if w.Header().Get("Location") != "../../../"+want {
				s.Errorf("%s leads to %v", back, w.Header())
			}
			cookie, _, _ := strings.Cut(w.Header().Get("Set-Cookie"), ";")
			w = s.ask("GET", want, "", "Cookie", cookie)
			if !strings.Contains(w.Body.String(), `>Deleted `) ||
				!strings.Contains(w.Header().Get("Set-Cookie"), "Max-Age=0") {
				s.Errorf("the next page has %v: %s", w.Header(), w.Body)
			}
		}
	})
}

func TestASlashAfterAPage(t *testing.T) {
	withSite(t, admin.Config{}, func(s site) {
		mux, page := http.NewServeMux(), s.page
		mux.Handle("/ops/", page)
		mux.Handle("/ops/own/workers/", page)
		for _, s.page = range []http.Handler{http.StripPrefix("/ops", page), mux} {
			if w := s.ask("GET", "dead/?command=do", ""); w.Header().Get("Location") != "../dead?command=do" {
				s.Errorf("got %d, %v", w.Code, w.Header())
			}
		}
		s.expect(200, "GET", "own/workers/", "", "Queues")
		inner, outer := http.NewServeMux(), http.NewServeMux()
		inner.Handle("/workers/", page)
		outer.Handle("/", page)
		for _, s.page = range []http.Handler{http.StripPrefix("/ops", inner), outer} {
			s.expect(200, "GET", "workers/", "", "Queues")
		}
	})
}
