package upgradetest

import (
	"context"
	"fmt"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// These tests start from the second release's tables, with only the command "one" of the service "shop".

const (
	sentAt    = "async-version=1&async-sent=2026-01-01T00%3A00%3A00Z&async-tracked=true"
	farFuture = 4102444800000000
)

func withOnly(t *testing.T, statements ...string) database {
	d := sqliteFile(t)
	d.run(testmod.Checkout(t).Read("runtime/sqlite/testdata/release2.sql"))
	d.run(`DELETE FROM asyncgen_messages; DELETE FROM asyncgen_records WHERE key <> '/revision'`)
	for _, statement := range statements {
		d.run(statement)
	}
	return d
}

func messageRow(metadata string) string {
	return fmt.Sprintf(`INSERT INTO asyncgen_messages (topic, due, id, command, metadata, payload)
		VALUES ('shop', 1, CAST('one' AS BLOB), CAST('do' AS BLOB), '%s', CAST('{"n":1}' AS BLOB))`, metadata)
}

func recordRow(key, value string) string {
	return fmt.Sprintf(`INSERT INTO asyncgen_records (key, version, expires, value)
		VALUES ('shop/%s', 1, %d, CAST('%s' AS BLOB))`, key, farFuture, value)
}

func outcomeRow(fields string) string {
	return recordRow("outcome/one", `{"id":"one","command":"do","arguments":{"n":1},"sent":"2026-01-01T00:00:00Z",`+
		fields+`}`)
}

func TestWhatAnotherStoreTracksStaysAMessage(t *testing.T) {
	r := withOnly(t, messageRow(sentAt+"&async-store=another")).rig(t)
	messages, err := r.Open(t).Subscribe(t.Context(), r.Queue)
	r.Must(err)
	msg := backendtest.Receive(t, messages)
	msg.Ack()
	if msg.UUID != "one" {
		t.Errorf("got %s", msg.UUID)
	}
}

func TestWhatEndedWithoutItsAckStaysEnded(t *testing.T) {
	ended := outcomeRow(`"state":"succeeded","finished":"2026-01-01T00:00:01Z","in_row":true`)
	r := withOnly(t, messageRow(sentAt), ended).rig(t)
	bus := r.Bus(async.Config{})
	ticket, err := async.Track[testjobs.JobsDoCommand](t.Context(), bus, "one")
	r.Must(err)
	status, err := ticket.Status(t.Context())
	r.Must(err)
	if waiting := r.Backlog(bus, async.BacklogQuery{}); status.State != async.StateSucceeded || len(waiting) > 0 {
		t.Errorf("it is %s, and %d wait", status.State, len(waiting))
	}
}

func TestWhatWasCancelledInABrokerFreesItsKey(t *testing.T) {
	d := withOnly(t, recordRow("dedupe/key", `{"id":"one","tracked":true}`),
		outcomeRow(`"state":"dead","unsettled":true,"error":{"text":"cancelled","cancelled":true}`))
	r, broker := d.rig(t), memory.New()
	store := r.Open(t).(async.Store)
	r = r.Sharing(broker)
	r.Publish(broker, "one", `{"n":1}`, "async-command", "do", "async-tracked", "true",
		"async-store", d.run(`SELECT id FROM asyncgen_schema`))
	r.Worker(async.Config{Store: store}, func(context.Context, int) error {
		t.Error("it has run")
		return nil
	})
	r.Eventually("its end is stored", func() bool { return d.run(`SELECT count(*) FROM asyncgen_history`) == "1" })
	if keys := d.run(`SELECT count(*) FROM asyncgen_state WHERE name = 'shop/dedupe/key'`); keys != "0" {
		t.Error("its dedupe key is still taken")
	}
}
