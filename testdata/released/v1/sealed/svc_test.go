package svc

import (
	"context"
	"testing"

	"app/harness"
	"app/sealed/pb"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct {
	pb.UnimplementedGreeterServer
	*harness.Recorder
}

func (r impl) Hello(_ context.Context, name string) (string, error) {
	return harness.Result[string](r.Recorder), r.Got(name)
}

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		var server pb.GreeterServer = NewGreeterProducer(bus, pb.UnimplementedGreeterServer{})
		return server, RegisterGreeter(bus, impl{Recorder: r})
	}, "Bye", "Token")
}
