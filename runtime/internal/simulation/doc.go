// Package simulation has only tests. They run real buses on the memory store, in fake time, through
// random sends, failures, refused writes, lost answers and acks, crashes and restarts, against a small model.
//
// Each call that a bus makes to its store or its broker, and each method, waits at a gate. The simulation lets one
// through at a time, chosen by the seed, so a seed replays exactly:
//
//	go test ./runtime/internal/simulation -run 'Seeds' -seed 1234 -v
//
// The rules are numbered, and stand at the top of the files that check them: model_test.go, flow_test.go,
// many_test.go, idle_test.go, baseline_test.go, workflow_test.go and gather_test.go.
package simulation
