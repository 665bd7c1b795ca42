// Package survey looks over a module without the go command, which is too slow
// to ask about each package on each run, and overlooks a folder that has lost
// its Go files. It reads syntax alone, and ignores build constraints, so its
// answers only say which packages are worth loading.
package survey

import (
	"bytes"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/directive"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// Folder is a folder of a module, with Go files or generated ones.
type Folder struct {
	// Root is the module's folder.
	Dir, Root string
	// HasOutput says that a file has the name of a generated one.
	HasOutput bool

	// goFiles leaves out the generated one.
	goFiles []string
	marks   []*marks.Mark
	scanned bool
}

// Root returns the folder of the module that dir is in, or "".
func Root(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// Module returns the folders of the module at root, in lexical order. outputs are the
// names of the generated files. It leaves out what ./... does, node_modules, and what it cannot read.
func Module(root string, outputs ...string) []*Folder {
	var folders []*Folder
	var walk func(dir string)
	walk = func(dir string) {
		entries, _ := os.ReadDir(dir)
		if dir != root && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "go.mod" }) {
			return
		}
		f := &Folder{Dir: dir, Root: root}
		var below []string
		for _, entry := range entries {
			switch name := entry.Name(); {
			case name[0] == '.' || name[0] == '_' || name == "testdata" || name == "vendor" || name == "node_modules":
			case entry.IsDir():
				below = append(below, filepath.Join(dir, name))
			case slices.Contains(outputs, name):
				f.HasOutput = true
			case strings.HasSuffix(name, ".go"):
				f.goFiles = append(f.goFiles, filepath.Join(dir, name))
			}
		}
		if f.HasOutput || len(f.goFiles) > 0 {
			folders = append(folders, f)
		}
		for _, dir := range below {
			walk(dir)
		}
	}
	walk(root)
	return folders
}

// Sources returns the paths of the Go files, without tests and generated code.
func (f *Folder) Sources() []string {
	return slices.DeleteFunc(slices.Clone(f.goFiles), func(path string) bool {
		return strings.HasSuffix(path, "_test.go")
	})
}

// runsHere matches a go:generate line that runs asyncgen on its own package.
var runsHere = regexp.MustCompile(`(?m)^//go:generate[ \t].*asyncgen[^/\n]*(\./\.\.\.)?\s*$`)

// Generates reports whether go generate runs asyncgen on the folder.
func (f *Folder) Generates() bool {
	return slices.ContainsFunc(f.goFiles, func(path string) bool {
		source, _ := os.ReadFile(path)
		return bytes.Contains(source, []byte("//go:generate")) && runsHere.Match(source)
	})
}

// Marks returns the marks of the sources. Their faults are left to the run that loads them.
func (f *Folder) Marks() []*marks.Mark {
	if f.scanned {
		return f.marks
	}
	f.scanned = true
	fset := token.NewFileSet()
	for _, path := range f.Sources() {
		if source, _ := os.ReadFile(path); bytes.Contains(source, []byte(directive.Prefix)) {
			file, _ := parser.ParseFile(fset, path, source, parser.ParseComments|parser.SkipObjectResolution)
			if file != nil {
				f.marks = append(f.marks, marks.Scan(fset, file, new(diag.List))...)
			}
		}
	}
	return f.marks
}
