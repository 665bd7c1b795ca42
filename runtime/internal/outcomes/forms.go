package outcomes

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file reads an outcome from each place that may have it.

func ofMessage(msg *message.Message) *wire.Outcome {
	head, _ := wire.Read(msg.Metadata)
	return &wire.Outcome{
		ID: msg.UUID, Command: head.Command, Arguments: codec.Embeddable(msg.Payload),
		Attempts: head.Attempt - 1, Snoozes: head.Snoozes, Sent: head.Sent,
	}
}

// startOf is zero for a command that has had no try, since a lease may only have settled it.
func startOf(o *wire.Outcome, started int64) time.Time {
	if o.Attempts+o.Snoozes == 0 || started == 0 {
		return time.Time{}
	}
	return time.UnixMicro(started).UTC()
}

// OfRow returns the outcome of a command that has a row, at the time now.
func OfRow(row *driver.Row, msg *message.Message, now time.Time) *wire.Outcome {
	o, md := ofMessage(msg), msg.Metadata
	o.State = driver.StateOf(row, md)
	if text, failed := md[wire.LastError]; failed {
		o.Error = &wire.Failure{Text: text}
	}
	switch {
	case row.State == driver.Dead:
		death := wire.ShownDeath(md)
		o.State = wire.Dead
		o.Attempts = death.Attempts
		o.Finished = death.At
		o.Error = &wire.Failure{Text: death.ErrorWithoutArguments()}
	case row.HasExpired():
		o.State = wire.Expired
		o.Finished = now
		o.Error = wire.Expiry()
	case row.IsWithdrawn():
		o.State = wire.CancelledState
		o.Finished = now
		o.Error = wire.Cancellation()
	case o.State == wire.Running:
		o.Attempts++
	case o.State == wire.Waiting:
		o.Attempts++
		o.Due = DueOf(row, md)
	default:
		o.Due = DueOf(row, md)
	}
	o.Started = startOf(o, row.Started)
	return o
}

// DueOf returns the time for which a command that waits was delayed, or zero.
func DueOf(row *driver.Row, md message.Metadata) time.Time {
	due := wire.DueTime(md)
	if row.IsWaiting() && !wire.IsCallKey(row.WaitKey) {
		return time.UnixMicro(row.Due).UTC()
	}
	if due.IsZero() && row.Debounced && row.StartAt != 0 {
		return time.UnixMicro(row.StartAt).UTC()
	}
	return due
}

// OfEnded returns the outcome of a command in the history.
func OfEnded(e *driver.Ended) (*wire.Outcome, error) {
	o := ofMessage(e.Message)
	o.State = e.State
	o.Attempts = e.Attempts
	o.Started = startOf(o, e.Started)
	o.Finished = time.UnixMicro(e.Due).UTC()
	o.Progress = wire.ProgressIn([]byte(e.Message.Metadata[wire.LastProgress]), e.Message.Payload)
	if secret, isEncrypted := bytes.CutPrefix(e.Result, []byte(encryptedResult)); isEncrypted {
		o.Encrypted = string(secret)
	} else if len(e.Result) > 0 {
		o.Result = e.Result
	}
	if len(e.Error) == 0 {
		return o, nil
	}
	if err := json.Unmarshal(e.Error, &o.Error); err != nil {
		return nil, fmt.Errorf("the stored outcome cannot be read: %w", err)
	}
	return o, nil
}

// InMark returns the outcome in the mark of a tx command that is done, or nil if that has none.
func InMark(mark driver.Record) *wire.Outcome {
	o := new(wire.Outcome)
	if json.Unmarshal(mark.Value, o) != nil || !o.Final() {
		return nil
	}
	return o
}
