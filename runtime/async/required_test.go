package async_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// optional writes null for itself.
type optional struct{ sql.NullInt64 }

func (o *optional) UnmarshalJSON(data []byte) error {
	o.Valid = string(data) != "null"
	return json.Unmarshal(data, &o.Int64)
}

type credit struct {
	Account string    `json:"account"`
	Cents   int       `json:"cents"`
	At      time.Time `json:"at"`
	Fee     optional  `json:"fee"`
	Note    *string   `json:"note"`
	Tags    []string  `json:"tags"`
}

func (credit) AsyncSpec() async.Spec[struct{}] {
	return async.Spec[struct{}]{Name: "credit", Lenient: true}
}

func TestAMessageThatLacksAnArgumentIsHeldBack(t *testing.T) {
	const at = `"at": "2026-01-02T03:04:05Z"`
	for payload, missing := range map[string]string{
		`{"account": "a", "cents": 5, "fee": 1, ` + at + `}`:    "",
		`{"account": "", "CENTS": 0, "fee": null, ` + at + `}`:  "",
		`{"account": "a", "fee": 1, ` + at + `}`:                `"cents"`,
		`{"account": "a", "cents": null, "fee": 1, ` + at + `}`: `"cents"`,
		`{"account": "a", "cents": 5, "fee": 1, "at": null}`:    `"at"`,
		`{"cents": 5, ` + at + `}`:                              `"account", nor for "fee"`,
	} {
		inMemory(t, func(r *rig) {
			bus, runs := r.Bus(async.Config{}), 0
			r.Must(async.Register(bus, t, async.Handle(func(context.Context, credit) error { runs++; return nil })))
			r.Must(bus.Start(r.Context()))
			r.Publish(r.Open(r), "id", payload, "async-command", "credit")
			time.Sleep(59 * time.Minute)
			if len(deadLetters(r, bus)) > 0 || (runs == 1) != (missing == "") {
				t.Fatalf("%s ran %d times, or was given up too soon", payload, runs)
			}
			if missing == "" {
				return
			}
			time.Sleep(2 * time.Minute)
			synctest.Wait()
			letter := onlyDeadLetter(r, bus)
			if letter.Reason != async.DeadUnknown || !strings.HasSuffix(letter.Error, "no value for the key "+missing) {
				t.Errorf("%s gave %+v", payload, letter)
			}
		})
	}
}
