package records_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/memq"
	"github.com/asyncgen/asyncgen/runtime/internal/records"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

func add(ctx context.Context, s records.Store, n int) error {
	_, err := records.Update(ctx, s, "key", func(v *records.Versioned[wire.Schedule]) ([]driver.Envelope, error) {
		v.Value.Skipped += n
		return nil, nil
	})
	return err
}

// A store that has lost the answer to a commit tries again, and may then conflict with itself.
func TestUpdateMakesNoChangeTwice(t *testing.T) {
	for name, tt := range map[string]struct {
		// stored says that the first commit happened, rivals that another process then added 10,
		// and sure that the store knows.
		stored, rivals, sure bool
		want                 int
		inDoubt              bool
	}{
		"it met itself":            {stored: true, want: 1},
		"it met a rival":           {rivals: true, want: 11},
		"it surely met a rival":    {rivals: true, sure: true, want: 11},
		"a rival came right after": {stored: true, rivals: true, want: 11, inDoubt: true},
	} {
		t.Run(name, func(t *testing.T) {
			memory := memq.New(1, time.Now)
			plain := records.Store{Get: memory.Get, Commit: memory.Commit, Timeout: time.Minute}
			faulty, commits := plain, 0
			faulty.Commit = func(ctx context.Context, b driver.Write) (err error) {
				commits++
				if commits > 1 {
					return memory.Commit(ctx, b)
				}
				if tt.stored {
					err = memory.Commit(ctx, b)
				}
				if tt.rivals {
					err = errors.Join(err, add(ctx, plain, 10))
				}
				if err != nil {
					t.Error(err)
				}
				return map[bool]error{false: driver.ErrConflict, true: driver.NotSent(driver.ErrConflict)}[tt.sure]
			}
			err := add(t.Context(), faulty, 1)
			v, _ := records.Load[wire.Schedule](t.Context(), plain, "key")
			if v.Value.Skipped != tt.want || (err != nil) != tt.inDoubt {
				t.Errorf("the count is %d, and the error %v", v.Value.Skipped, err)
			}
		})
	}
}
