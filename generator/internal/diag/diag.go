// Package diag collects the generator's findings, so that a run reports all of them at once.
package diag

import (
	"cmp"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Diagnostic is a position, with a text that gives the cause and the fix.
type Diagnostic struct {
	Pos  token.Position
	Text string
	// Service is the position of the type that was being read, if any.
	// It may embed a method whose Pos is in another package.
	Service token.Position
}

// List is the findings so far.
type List []Diagnostic

// Addf adds a finding.
func (l *List) Addf(pos token.Position, format string, args ...any) {
	*l = append(*l, Diagnostic{Pos: pos, Text: fmt.Sprintf(format, args...)})
}

// Sorted returns the findings in source order, each once.
func (l List) Sorted() List {
	sorted := slices.Clone(l)
	slices.SortStableFunc(sorted, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Pos.Filename, b.Pos.Filename), a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column)
	})
	seen := map[Diagnostic]bool{}
	return slices.DeleteFunc(sorted, func(d Diagnostic) bool {
		d.Service = token.Position{}
		repeated := seen[d]
		seen[d] = true
		return repeated
	})
}

// Lines formats the sorted findings, with paths relative to dir.
func (l List) Lines(dir string) []string {
	var lines []string
	for _, d := range l.Sorted() {
		line := d.Text
		if d.Pos.Filename != "" {
			d.Pos.Filename = Relative(dir, d.Pos.Filename)
			line = d.Pos.String() + ": " + line
		}
		lines = append(lines, Printable(line))
	}
	return lines
}

// Relative returns path as seen from dir, where it can.
func Relative(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil {
		return rel
	}
	return path
}

// Printable keeps text from source files from acting on a terminal.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
