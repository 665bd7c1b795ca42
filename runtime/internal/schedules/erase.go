package schedules

import (
	"cmp"
	"context"
	"net/url"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// Erase removes each schedule of a service whose command matches.
func (ss *Schedules) Erase(ctx context.Context, service string, matches func(*wire.Template) (bool, error)) error {
	of := *ss
	of.Queue = service
	remove := func(s *schedule) error {
		if isMatch, err := matches(&s.Value.Template); err != nil || !isMatch {
			return cmp.Or(err, records.ErrUnchanged)
		}
		return s.remove()
	}
	prefix := wire.ScheduleKey(service, "")
	return of.scan(ctx, prefix, prefix, func(r driver.Record) (more bool, err error) {
		found, err := records.Decode[wire.Schedule](r)
		if err != nil {
			return false, err
		}
		if isMatch, err := matches(&found.Value.Template); err != nil || !isMatch {
			return true, err
		}
		name, err := url.PathUnescape(r.Key[len(prefix):])
		if err != nil {
			return false, err
		}
		return true, of.update(ctx, name, remove)
	})
}
