package svc

import (
	"testing"

	"app/harness"
	"github.com/asyncgen/asyncgen/runtime/async"
)

func TestCalls(t *testing.T) {
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		billing := &Billing{Later: NewBillingCommands(bus), Got: r.Got}
		return billing.Later, RegisterBilling(bus, billing)
	})
}
