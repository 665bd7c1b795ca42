package svc

import (
	"context"
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"app/harness"
	"app/types/lib"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct{ *harness.Recorder }

func (r impl) Survivors(_ context.Context, a int64, b time.Duration, c netip.Addr, d *big.Int, e sql.NullString, f [16]byte, g []byte, h json.RawMessage) error {
	return r.Got(a, b, c, d, e, f, g, h)
}
func (r impl) Shapes(_ context.Context, a Tree, b Page[lib.Item], c Pair[float32], d Record, e map[uint16][]string) error {
	return r.Got(a, b, c, d, e)
}
func (r impl) Anonymous(_ context.Context, a struct {
	From time.Time `yaml:"start" json:"from" db:"begins"`
}) error {
	return r.Got(a)
}
func (r impl) Variadic(_ context.Context, a string, b ...lib.Item) error { return r.Got(a, b) }
func (r impl) Results(context.Context) (Page[int], big.Int, error) {
	return harness.Result[Page[int]](r.Recorder), harness.Result[big.Int](r.Recorder), r.Got()
}
func (r impl) One(context.Context) (big.Int, error) {
	return harness.Result[big.Int](r.Recorder), r.Got()
}

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewStoreProducer(bus), RegisterStore(bus, impl{r})
	})
}
