package analyzer_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

// vet runs the analyzer as go vet's tool, and returns its reports as the generator would print them.
func vet(t *testing.T, m *testmod.Module, patterns ...string) (reports []string) {
	t.Helper()
	tool := strings.TrimSpace(testmod.Checkout(t).Go("tool", "-n", "asyncvet"))
	out := m.Go(append([]string{"vet", "-vettool=" + tool, "-json"}, patterns...)...)
	for decoder := json.NewDecoder(
		strings.NewReader(regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(out, ""))); decoder.More(); {
		var packages map[string]map[string][]struct{ Posn, Message string }
		if err := decoder.Decode(&packages); err != nil {
			t.Fatalf("%v in:\n%s", err, out)
		}
		for _, analyzers := range packages {
			for _, r := range analyzers["asyncgen"] {
				reports = append(reports,
					filepath.ToSlash(strings.TrimPrefix(r.Posn, m.Dir+string(filepath.Separator)))+": "+r.Message)
			}
		}
	}
	slices.Sort(reports)
	return slices.Compact(reports)
}

func TestItReportsWhatTheGeneratorDoes(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Copy("testdata/harness", "harness")
	// One does not compile, and the other is about the files in its folder.
	skipped := []string{"refuse-syntax", "refuse-foreign-files"}
	// The analyzer cannot know that no other package instantiates a type, nor look at a package that is not imported.
	// What does not compile, go vet reports by itself.
	unseen := regexp.MustCompile(`Open has open type parameters|whose package cannot be loaded|package (io|unicode) ` +
		`does not declare|Shop.Broken|undefined: Missing|Shop.Generated`)
	entries, err := os.ReadDir(filepath.Join(testmod.Root(), "testdata", "cases"))
	if err != nil {
		t.Fatal(err)
	}
	var want, accepted []string
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains(skipped, name) {
			continue
		}
		m.Copy("testdata/cases/"+name, name)
		if !strings.HasPrefix(name, "refuse-") {
			accepted = append(accepted, "./"+name+"/...")
		}
		for line := range strings.Lines(m.Read(name + "/errors.golden")) {
			// A fault that only embedding brings about is reported at the type that embeds.
			line = regexp.MustCompile(`^base/(base.go:\d+):2: (.*)\n`).
				ReplaceAllString(line, "svc.go:24:6: $2 (embedded from $1)")
			if !unseen.MatchString(line) {
				want = append(want, name+"/"+strings.TrimSpace(line))
			}
		}
	}
	m.Write("refuse-signatures/missing.go", "package svc\n\ntype Missing int\n\ntype ShopCasedCommand struct{}\n")
	m.Go(append([]string{"tool", "asyncgen"}, accepted...)...)
	slices.Sort(want)
	if diff := cmp.Diff(want, vet(t, m, "./...")); diff != "" || len(want) < 100 {
		t.Errorf("of %d faults:\n%s", len(want), diff)
	}
}

func TestItReportsWhatTheCommentsAskFor(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Copy("testdata/vet", ".")
	if reports := vet(t, m, "./base"); len(reports) > 0 {
		t.Errorf("before the first generation: %q", reports)
	}
	m.Go("tool", "asyncgen", "./...")
	want := map[string]string{}
	for _, file := range []string{"sends.go", "workflows.go", "indirect/indirect.go"} {
		for i, line := range strings.Split(m.Read(file), "\n") {
			if _, text, ok := strings.Cut(line, "// want: "); ok {
				want[fmt.Sprint(file, ":", i+1)] = text
			}
		}
	}
	for _, report := range vet(t, m, "./...") {
		line := strings.Join(strings.Split(report, ":")[:2], ":")
		if text, ok := want[line]; !ok || !strings.Contains(report, text) {
			t.Errorf("unwanted: %s", report)
		}
		delete(want, line)
	}
	if len(want) > 0 {
		t.Errorf("nothing was reported at %v", slices.Sorted(maps.Keys(want)))
	}
}
