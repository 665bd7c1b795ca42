package sqlite

import (
	"cmp"
	"slices"
)

// Each statement opens all of a table's indexes, so rows that have consecutive numbers are changed together.

// inSpan finds the messages with the numbers $1 to $2 that stand beside the first of them in their queue.
// For a range of numbers alone, SQLite would read the whole table if that was tiny when it was last analysed.
const inSpan = ` WHERE (topic, state, due) = (SELECT topic, state, due FROM {messages} WHERE seq = $1)
	AND seq BETWEEN $1 AND $2`

// spans divides some rows into those that have consecutive numbers and are alike. It gives their places in seqs.
func spans(seqs []int64, isAlike func(i, j int) bool) (all [][]int) {
	rest := make([]int, len(seqs))
	for i := range rest {
		rest[i] = i
	}
	slices.SortFunc(rest, func(i, j int) int { return cmp.Compare(seqs[i], seqs[j]) })
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && seqs[rest[n]] == seqs[rest[n-1]]+1 && isAlike(rest[0], rest[n]) {
			n++
		}
		all = append(all, rest[:n])
		rest = rest[n:]
	}
	return all
}
