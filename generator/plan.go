package generator

import (
	"bytes"
	"errors"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/asyncgen/asyncgen/generator/internal/contract"
	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/templates"
)

const (
	codeFile     = "async_gen.go"
	contractFile = "asyncapi.json"
)

// Plan is the changes that would bring the generated files up to date.
type Plan struct {
	// Warnings are findings that do not stop generation, each with its position if it has one.
	Warnings []string

	dir   string
	files []*file
}

// file is one generated file, as it is and as it should be.
type file struct {
	path   string
	exists bool
	// ours says that the path is free, or that asyncgen wrote what is there.
	ours bool
	// old has no byte order mark and no CRLF, which a checkout or an editor may have added.
	old []byte
	// content is nil for a file that should not exist.
	content []byte
}

func readFile(path string, isOurs func([]byte) bool) (*file, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &file{path: path, ours: true}, nil
	}
	data = bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
	return &file{path: path, exists: true, ours: isOurs(data), old: data}, err
}

// An empty file counts as ours, since replacing it loses nothing.
func isOurCode(data []byte) bool {
	head, _, _ := strings.Cut("\n"+string(data), "\npackage ")
	return strings.Contains(head+"\n", "\n"+templates.Header+"\n") || len(bytes.TrimSpace(data)) == 0
}

func isOurContract(data []byte) bool { return contract.IsOurs(data) || len(bytes.TrimSpace(data)) == 0 }

func (f *file) current() bool {
	return !f.ours || f.exists == (f.content != nil) && bytes.Equal(f.old, f.content)
}

// plan collects the files of targets that are out of date, and says which of them the user did not ask for.
func (r *run) plan(targets []*target) *Plan {
	p := &Plan{dir: r.Dir}
	for _, t := range targets {
		for _, f := range []*file{t.code, t.contract} {
			if t.doc == nil || f.current() {
				continue
			}
			note := ""
			switch {
			case f.content == nil && r.GoFile != "" && f.mayBeListed(filepath.Join(r.Dir, r.GoFile)):
				f.content = []byte(stub)
				note = "the package has no commands any more; " +
					"delete this file, which is only emptied because go generate may still open it"
			case t.named:
			case f.content == nil:
				note = "a command has moved, so generating also removes this file"
			default:
				note = "a command has moved, so generating also brings this file up to date"
			}
			if note != "" {
				r.warnings.Addf(token.Position{Filename: f.path}, "note: %s", note)
			}
			p.files = append(p.files, f)
		}
	}
	p.Warnings = r.warnings.Lines(r.Dir)
	return p
}

// Diff returns the changes as a unified diff, or "" if every file is up to date.
func (p *Plan) Diff() string {
	var diff strings.Builder
	for _, f := range p.files {
		if f.isStub() && (f.content == nil || f.current()) {
			// It is in no build, and go generate could not mend it.
			continue
		}
		name := filepath.ToSlash(diag.Relative(p.dir, f.path))
		if len(f.old)+len(f.content) == 0 {
			diff.WriteString("--- " + name + "\n+++ /dev/null\n")
		}
		diff.WriteString(udiff.Unified(name, name+" (generated)", string(f.old), string(f.content)))
	}
	return diff.String()
}

// Write makes the changes. It first writes each file beside its place, so that
// a full disk or a read-only folder leaves all of them as they were.
func (p *Plan) Write() error {
	staged := func(f *file) string { return filepath.Join(filepath.Dir(f.path), "."+filepath.Base(f.path)+".new") }
	for _, f := range p.files {
		if f.content != nil {
			defer func() { _ = os.Remove(staged(f)) }()
			if err := os.WriteFile(staged(f), f.content, 0o666); err != nil {
				return err
			}
		}
	}
	var errs []error
	for _, f := range p.files {
		if f.content == nil {
			errs = append(errs, os.Remove(f.path))
		} else {
			errs = append(errs, os.Rename(staged(f), f.path))
		}
	}
	return errors.Join(errs...)
}
