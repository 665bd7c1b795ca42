package analyzer

import (
	"go/types"
	"slices"
	"strings"
)

// hazard is something that a workflow must not do, in the words of a report.
type hazard struct{ harm, fix string }

const inStep = "do that inside async.Step"

var (
	readsClock      = hazard{"reads the clock, which says another time when it runs again", inStep}
	drawsRandom     = hazard{"draws a random value, which is another when it runs again", inStep}
	sleeps          = hazard{"waits with a worker, and does so each time it runs again", "call async.Sleep"}
	startsGoroutine = hazard{
		"starts a goroutine, and so may take another way when it runs again",
		inStep + ", or call async.Submit for each piece of work and then Wait for each ticket",
	}
	hasNoContext = hazard{
		"takes no context, so it is sent each time the workflow runs again",
		"give that method a first parameter of type context.Context",
	}
	hasOtherContext = hazard{
		"is not remembered when it runs again", "pass the workflow's own context, or context.WithoutCancel of it",
	}
)

func hazardOf(fn *types.Func) (hazard, bool) {
	isFunction := fn.Signature().Recv() == nil
	switch {
	case !isFunction:
		return startsGoroutine, is(fn, "sync", "Go") || is(fn, "golang.org/x/sync/errgroup", "Go", "TryGo")
	case is(fn, "time", "Now", "Since", "Until"):
		return readsClock, true
	case is(fn, "time", "Sleep", "After", "Tick", "NewTimer", "NewTicker"):
		return sleeps, true
	case is(fn, "time", "AfterFunc"), is(fn, "context", "AfterFunc"):
		return startsGoroutine, true
	}
	return drawsRandom, isRandom(fn)
}

// isRandom leaves out a generator that is given its seed.
func isRandom(fn *types.Func) bool {
	switch fn.Pkg().Path() {
	case "math/rand", "math/rand/v2":
		return !strings.HasPrefix(fn.Name(), "New")
	case "crypto/rand":
		return true
	case "uuid", "github.com/google/uuid":
		return slices.Contains(
			[]string{"New", "NewString", "NewRandom", "NewUUID", "NewV4", "NewV6", "NewV7"}, fn.Name(),
		)
	}
	return false
}
