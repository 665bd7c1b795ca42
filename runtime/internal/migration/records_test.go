package migration

import (
	"testing"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// The second release kept each earlier queue in the control record as a command of its own.
func TestEarlierQueuesJoinTheirCommands(t *testing.T) {
	control := wire.Control{Commands: map[string]wire.Listing{
		"heavy":             {Queue: "heavy"},
		"heavy was on slow": {Queue: "slow"},
		"heavy was on old":  {Queue: "old"},
	}}
	mergeEarlierQueues(&control)
	if got := control.Commands["heavy"]; len(control.Commands) != 1 || got.Queue != "heavy" ||
		got.WasQueues != "old slow" {
		t.Errorf("got %+v", control.Commands)
	}
}
