package svc

import (
	"context"
	"testing"

	"app/embedded/base"
	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct{ *harness.Recorder }

func (r impl) Post(_ context.Context, a string) error { return r.Got(a) }
func (r impl) Ping(_ context.Context, a int) error    { return r.Got(a) }
func (r impl) Save(_ context.Context, a User) error   { return r.Got(a) }
func (r impl) Shut(_ context.Context, a string) error { return r.Got(a) }

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewOfficeProducer(bus), RegisterOffice(bus, impl{r})
	})
}

func TestTheEmbeddedProducerReachesTheOuterWorker(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return base.NewSenderProducer(bus), RegisterOffice(bus, impl{r})
	})
}
