package worker

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what differs for a command that expires.

// fixExpiry writes the time of that into the metadata, so that it outlasts a change of the due time.
// A command of another language, a tick or a resent one may have only this worker's mark to go by.
func (d *delivery) fixExpiry(now func() time.Time) {
	md := d.msg.Metadata
	if d.route != nil && d.route.Expires > 0 && md[wire.ExpiresAfter] == "" {
		wire.SetExpiresAfter(md, d.route.Expires)
	}
	if md[wire.ExpiresAfter] == "" || md[wire.ExpiresAt] != "" {
		return
	}
	due := cmp.Or(d.head.Due, d.head.Sent)
	if due.IsZero() && d.row != nil {
		due = time.UnixMicro(max(d.row.Sent, min(d.row.Due, now().UnixMicro())))
	}
	if at := wire.ExpiryFrom(md, cmp.Or(due, now())); !at.IsZero() {
		wire.SetTime(md, wire.ExpiresAt, at)
	}
}

// isOverdueAt reports whether the command must not start at a time.
func (j *job) isOverdueAt(start time.Time) bool {
	if j.msg.Metadata[wire.ExpiresAt] == "" {
		return false
	}
	at := wire.ExpiryOf(j.msg.Metadata)
	return !at.IsZero() && !start.Before(at) && j.steps() == 0
}

// expire ends a command that has not started in time, or whose retry would not.
func (f *facts) expire() fate {
	return f.giveUp(wire.Expired, wire.Expiry(), f.line(slog.LevelInfo, "async: command expired"))
}
