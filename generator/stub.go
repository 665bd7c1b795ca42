package generator

import (
	"bytes"
	"path/filepath"

	"github.com/asyncgen/asyncgen/templates"
)

// stub stands in for generated code that cannot be removed yet. go generate lists
// the Go files of all its packages first, and fails if one is gone when its turn comes.
const stub = templates.Header + `

// This package has no commands any more. Delete this file.

//go:build ignore

package ignore
`

func (f *file) isStub() bool { return bytes.Equal(f.old, []byte(stub)) }

// mayBeListed reports whether go generate, having come as far as the file from, may still open f.
// It takes the files of a package by name, but the packages in the order of its arguments.
func (f *file) mayBeListed(from string) bool {
	return filepath.Base(f.path) == codeFile && (filepath.Dir(from) != filepath.Dir(f.path) || from < f.path)
}
