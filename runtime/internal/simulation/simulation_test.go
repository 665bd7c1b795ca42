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
		if scenarioOf(seed).gathers {
			continue
		}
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
