package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

// mechanism is what any package of the runtime may import.
const mechanism = "codec driver encryption guard observe outage redact wire"

// layers has each package of runtime/internal, and what it may import besides.
// The features in the middle know nothing of each other. Only the last group joins them.
var layers = map[string]string{
	"internal":   "",
	"codec":      "",
	"driver":     "",
	"guard":      "",
	"observe":    "",
	"outage":     "",
	"redact":     "",
	"wire":       "",
	"encryption": "",
	"adapter":    "",
	"sqlpool":    "",
	"command":    "",
	"progress":   "",
	"gather":     "",
	"expiry":     "",
	"records":    "",
	"scheduler":  "",
	"dedupe":     "",
	"simulation": "",
	"memq":       "scheduler",
	"sqlq":       "scheduler",
	"migration":  "sqlq",
	"reminders":  "records scheduler",
	"transport":  "adapter memq scheduler dedupe",
	"meter":      "command",
	"listing":    "command",

	"control":   "command records",
	"outcomes":  "command",
	"leases":    "",
	"activity":  "records",
	"flow":      "command scheduler",
	"batches":   "command records reminders dedupe",
	"schedules": "command records reminders",
	"roster":    "command transport",

	"backlog":     "command transport outcomes listing progress",
	"deadletters": "transport outcomes dedupe flow batches listing progress",
	"history":     "outcomes listing progress",
	"erasure":     "listing progress",
	"workflow":    "command meter transport outcomes dedupe",
	"worker": "command meter transport scheduler outcomes dedupe flow leases control roster workflow progress " +
		"gather expiry",
	"sender": "command meter transport outcomes dedupe flow batches control roster workflow",
	"inspect": "command meter transport outcomes control schedules activity listing " +
		"backlog deadletters history erasure progress workflow",
}

// sources calls visit for each file of the production code under dir, with its path from the root.
func sources(t *testing.T, dir string, visit func(name string, file *ast.File)) {
	err := filepath.WalkDir(filepath.Join(testmod.Root(), dir), func(name string, _ os.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") ||
			strings.Contains(name, "testdata") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			name, err = filepath.Rel(testmod.Root(), name)
			visit(filepath.ToSlash(name), file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func importsOf(file *ast.File) (own []string) {
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if imported, ok := strings.CutPrefix(imported, testmod.Path+"/"); ok {
			own = append(own, imported)
		}
	}
	return own
}

func TestTheRuntimesLayers(t *testing.T) {
	sources(t, "runtime/internal", func(name string, file *ast.File) {
		allowed, known := layers[path.Base(path.Dir(name))]
		if !known {
			t.Errorf("%s: give its package a layer", name)
		}
		for _, imported := range importsOf(file) {
			below := strings.TrimPrefix(imported, "runtime/internal/")
			if strings.HasPrefix(imported, "runtime/") &&
				!slices.Contains(strings.Fields(mechanism+" "+allowed), below) {
				t.Errorf("%s may not import %s", name, imported)
			}
		}
	})
}

func TestProductionCodeImportsNoTestSupport(t *testing.T) {
	for _, dir := range []string{"cmd", "generator", "internal", "runtime", "templates"} {
		sources(t, dir, func(name string, file *ast.File) {
			for _, imported := range importsOf(file) {
				if strings.HasPrefix(imported, "internal/testing/") && !strings.HasPrefix(name, "internal/testing/") &&
					!strings.HasPrefix(name, "runtime/conformance/") {
					t.Errorf("%s may not import %s", name, imported)
				}
			}
		})
	}
}

// Some things are done in one place, and the policy has no other way to do them.
func TestWhatHasOnePlace(t *testing.T) {
	policy := regexp.MustCompile(`^runtime/(async|internal/(worker|sender|control|outcomes|dedupe|leases|` +
		`activity|flow|deadletters|backlog|roster|command|meter|records|batches|schedules|workflow|progress|` +
		`gather|expiry))/`)
	places := map[string]string{
		"Ack()": "worker.letGo", "Nack()": "worker.letGo worker.handle", "recover()": "",
		// Only the transport asks what kind of backend it has.
		"AsyncDriver()": "", "Delays": "", "NackLooksLikeCrash": "", "Location": "", "Replies": "",
		// These two name a round's leases, and not the backend's.
		"Leases": "flow.commit flow.storeKeys",
	}
	sources(t, "runtime", func(name string, file *ast.File) {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if !ok || !policy.MatchString(name) {
				continue
			}
			ast.Inspect(fn, func(node ast.Node) bool {
				use, where := useOf(node), file.Name.Name+"."+fn.Name.Name
				if allowed, ruled := places[use]; ruled && !slices.Contains(strings.Fields(allowed), where) {
					t.Errorf("%s: %s may not use %s", name, where, use)
				}
				return true
			})
		}
	})
}

// useOf names the field that node reads, or with () the function that it calls.
func useOf(node ast.Node) string {
	switch node := node.(type) {
	case *ast.SelectorExpr:
		return node.Sel.Name
	case *ast.CallExpr:
		if name, ok := node.Fun.(*ast.Ident); ok {
			return name.Name + "()"
		}
		return useOf(node.Fun) + "()"
	}
	return ""
}
