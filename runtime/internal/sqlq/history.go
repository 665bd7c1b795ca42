package sqlq

import (
	"context"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Ended implements [driver.Store].
func (e *Engine) Ended(ctx context.Context, id string) (latest *driver.Ended, err error) {
	err = e.read(ctx, brief, `SELECT service, state, attempts, result, error, started, ended, command, metadata, payload
		FROM {history by id} AS found WHERE tracked = 1 AND `+unexpired, []any{[]byte(id)}, func(from Scanner) error {
		found := &driver.Ended{Ending: driver.Ending{ID: id, Tracked: true}}
		row := Row{Row: driver.Row{ID: id}}
		var command []byte
		err := from.Scan(&found.Service, &found.State, &found.Attempts, &found.Result, &found.Error, &found.Started,
			&found.At, &command, &row.Metadata, &row.Payload)
		row.Command = string(command)
		found.Message = row.Message()
		if latest == nil || found.At > latest.At {
			latest = found
		}
		return err
	})
	return latest, err
}
