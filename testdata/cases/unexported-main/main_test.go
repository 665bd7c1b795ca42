package main

import (
	"context"
	"testing"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

type impl struct{ *harness.Recorder }

func (r impl) Send(_ context.Context, to string) error { return r.Got(to) }
func (r impl) purge(context.Context) error             { return r.Got() }
func (r impl) Tell(text string) error                  { return r.Got(text) }

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return newMailerProducer(bus), registerMailer(bus, impl{r})
	})
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return new通知Producer(bus), register通知(bus, impl{r})
	})
}
