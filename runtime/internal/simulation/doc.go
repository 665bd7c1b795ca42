// Package simulation has only tests. They run real buses on the memory store, in fake time, through
// random sends, failures, refused writes, lost answers and acks, crashes and restarts, against a small model.
//
// Each call that a bus makes to its backend, and each method, waits at a gate. The scheduler lets one
// through at a time, chosen by the seed, so a seed replays exactly:
//
//	go test ./runtime/internal/simulation -run 'Seeds' -seed 1234 -v
package simulation
