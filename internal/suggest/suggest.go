// Package suggest finds the valid name that a misspelt one was meant to be.
package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Distance is the number of edits between a and b, whatever their case.
func Distance(a, b string) int {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))
}

// Nearest returns the first of the names closest to word, or "" if there are none.
func Nearest(word string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return slices.MinFunc(names, func(a, b string) int { return Distance(word, a) - Distance(word, b) })
}
