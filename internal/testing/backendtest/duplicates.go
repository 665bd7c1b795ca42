package backendtest

import "testing"

// InHand is how many commands may run again when a worker process is killed, or loses its server.
// It has 16 workers by default. Each may have run a command that it has not acked, and the server
// may have yet to store its ack of the one before.
const InHand = 2 * 16

// DuplicateLimit is how many extra runs the kills can explain, with two worker processes and so many callers.
// A server's kill costs what both processes have in hand, and a send of each caller, which is repeated
// if its confirm was lost.
func DuplicateLimit(workerKills, serverKills, callers int) int {
	return workerKills*InHand + serverKills*(2*InHand+callers)
}

// ExpectDuplicates logs the number of extra runs, and fails the test if that is over limit.
func ExpectDuplicates(t testing.TB, duplicates, limit int) {
	t.Helper()
	if duplicates > limit {
		t.Errorf("%d duplicates, over the limit of %d", duplicates, limit)
	} else {
		t.Logf("%d duplicates, with a limit of %d", duplicates, limit)
	}
}
