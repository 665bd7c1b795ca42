package simulation

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 0, "run only this seed, and print its trace")
	seeds     = flag.Uint64("seeds", 150, "the number of seeds to run, or with -short a fifth of it")
)

func seedCount() uint64 {
	if testing.Short() {
		return *seeds / 5
	}
	return *seeds
}

// run gives a seed a test of its own, with which its source of random bytes ends.
func run(t *testing.T, seed uint64, s sabotage) (trace, broken []string) {
	t.Run(fmt.Sprint(seed), func(t *testing.T) { trace, broken = simulate(t, seed, s) })
	return trace, broken
}

func TestSeeds(t *testing.T) {
	from, to := uint64(1), seedCount()
	if *firstSeed != 0 {
		from, to = *firstSeed, *firstSeed
	}
	for seed := from; seed <= to; seed++ {
		trace, broken := run(t, seed, 0)
		if *firstSeed != 0 {
			t.Log("\n" + strings.Join(trace, "\n"))
		}
		if len(broken) > 0 {
			t.Fatalf("with -seed %d:\n%s", seed, strings.Join(broken, "\n"))
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := uint64(1); seed <= seedCount()/10; seed++ {
		first, _ := run(t, seed, 0)
		second, _ := run(t, seed, 0)
		if len(first) < stormSteps/5 {
			t.Errorf("seed %d made only %d moves", seed, len(first))
		}
		if !slices.Equal(first, second) {
			at := 0
			for at < min(len(first), len(second))-1 && first[at] == second[at] {
				at++
			}
			t.Fatalf("seed %d went two ways after:\n%s\n\n%s\n%s",
				seed, strings.Join(first[max(0, at-15):at], "\n"), first[at], second[at])
		}
	}
}

// sabotage is a fault that is planted in the server.
type sabotage int

const (
	losesRetries sabotage = iota + 1
	ignoresLeases
	forgetsDoneRecords
	dropsFlags
	dropsWakes
	readsFromTheEnd
	countsTwice
	endsTriesEarly
)

func TestItFindsPlantedFaults(t *testing.T) {
	for s, want := range map[sabotage]string{
		losesRetries:       "never ended",
		ignoresLeases:      "ended more than once",
		forgetsDoneRecords: "did not write exactly once",
		dropsFlags:         "started after it was cancelled",
		dropsWakes:         "which nobody has",
		readsFromTheEnd:    "has passed",
		endsTriesEarly:     "never ended",
		countsTwice:        "follows its batch before",
	} {
		found := false
		for seed := uint64(1); !found && seed <= 300; seed++ {
			_, broken := run(t, seed, s)
			found = strings.Contains(strings.Join(broken, "\n"), want)
		}
		if !found {
			t.Errorf("no seed says %q", want)
		}
	}
}
