package amqp

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestTheLadderReachesAnyDelay(t *testing.T) {
	const year = 365 * 24 * time.Hour
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		delay := 1 + time.Duration(random.Int64N(int64(year)>>random.IntN(40)))
		remaining, steps := delay, 0
		for ; remaining > 0; steps++ {
			step := stepFor(remaining)
			if step <= 0 {
				t.Fatalf("no step for %v", remaining)
			}
			remaining -= step
		}
		if -remaining > ladder[0] || steps > 50+int(delay/(24*time.Hour)) {
			t.Errorf("%v takes %d steps, and may be %v late", delay, steps, -remaining)
		}
	}
	if stepFor(0) != 0 || stepFor(-time.Second) != 0 {
		t.Error("a message that is due takes a step")
	}
}
