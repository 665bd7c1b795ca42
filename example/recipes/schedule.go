package recipes

import (
	"context"
	"fmt"

	"github.com/asyncgen/asyncgen/runtime/async"
)

// Digests mails a tenant what has happened.
type Digests interface {
	//async:command
	Send(ctx context.Context, tenant string) error
}

// SetDigest has a tenant's digest sent on working days, at an hour of its own time zone.
func SetDigest(ctx context.Context, bus *async.Bus, tenant string, hour int, zone string) error {
	when := async.TimerConfig{Cron: fmt.Sprintf("0 %d * * MON-FRI", hour), Zone: zone}
	return bus.Schedule(ctx, "digest/"+tenant, when, DigestsSendCommand{Tenant: tenant})
}

// EndDigest is for a tenant that leaves.
func EndDigest(ctx context.Context, bus *async.Bus, tenant string) error {
	return bus.Unschedule(ctx, "digest/"+tenant)
}
