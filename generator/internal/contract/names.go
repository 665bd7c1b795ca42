package contract

import (
	"maps"
	"slices"

	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// index makes m known under each name that its messages may have.
func (d *Document) index(m *message) {
	if d.byName == nil {
		d.byName = map[string]*message{}
	}
	for _, name := range append([]string{m.Name}, m.Was...) {
		d.byName[name] = m
	}
}

// Package returns the name of the package that the document describes.
func (d *Document) Package() string { return d.Info.Title }

// Names lists the commands' names and their earlier ones, sorted. A nil document has none.
func (d *Document) Names() []string {
	if d == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(d.byName))
}

// Has reports whether name is one of [Document.Names].
func (d *Document) Has(name string) bool { return d != nil && d.byName[name] != nil }

// Current returns the name under which the command that has name is sent.
func (d *Document) Current(name string) string { return d.byName[name].Name }

// Mark returns the mark of the command that has name, in a document from [Build].
func (d *Document) Mark(name string) *marks.Mark { return d.byName[name].command.Mark }
