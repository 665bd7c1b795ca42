package admin_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestTheHistoryInTheAPI(t *testing.T) {
	redact := func(_ string, data []byte) []byte { return bytes.ReplaceAll(data, []byte("secret"), []byte("x")) }
	withSite(t, admin.Config{Redact: redact}, func(s site) {
		s.Must(s.bus.Close())
		bus := s.CustomerWorker(async.Config{}, nil)
		var err error
		s.page, err = admin.New(bus, admin.Config{Authorize: admin.Credentials("ops", "secret"), Redact: redact})
		s.Must(errors.Join(err, async.Send(s.Context(), bus, testjobs.CustomersBillCommand{Customer: "secret", N: 7}),
			async.Send(s.Context(), bus, testjobs.CustomersMailCommand{Customer: "secret"}, async.After(time.Hour))))
		id := s.History(bus, async.HistoryQuery{}, 1)[0].ID

		for _, route := range []string{
			"history?index=invoice&key=7", "track?id=" + id, "backlog?index=customer&key=secret",
		} {
			if body := s.expect(
				200,
				"GET",
				"api/v1/"+route,
				"",
				`"customer":"(hidden)"`,
			); strings.Contains(
				body,
				"secret",
			) {
				t.Errorf("%s shows %s", route, body)
			}
		}
		s.expect(200, "GET", "api/v1/history?since=2000-01-01T00:00:00Z", "", `"invoice":"7"`, `"result":"\"x  7\""`)
		s.expect(200, "GET", "api/v1/history?until=2000-01-01T00:00:00Z", "", `"commands":[]`)
		s.expect(400, "GET", "api/v1/history?since=Tuesday", "", "RFC 3339")
		s.expect(400, "GET", "api/v1/history?index=client&key=1", "", "no command has the index")
		s.expect(404, "GET", "api/v1/history?command=maill", "", "did you mean mail")
		s.expect(404, "POST", "api/v1/history/resend", `{"id": "1"}`, "in the history")
		s.expect(400, "POST", "api/v1/history/erase", `{"index": "customer"}`, "the key is empty")
		s.expect(400, "POST", "api/v1/history/erase", `{"index": "customer", "key": "secret", "command": "mail"}`,
			"index and key")

		s.expect(200, "POST", "api/v1/history/resend", `{"id": " `+id+` "}`, "Sent it again")
		s.History(bus, async.HistoryQuery{}, 2)
		s.expect(200, "GET", "api/v1/confirm?do=history/erase&index=customer&key=secret", "", "Erase 3 commands")
		s.expect(200, "POST", "api/v1/history/erase", `{"index": "customer", "key": "secret"}`, "Erased 3 commands")
		if page := read[report.HistoryPage](s, "history"); len(page.Commands) > 0 {
			t.Errorf("the history has %+v", page)
		}
	})
}
