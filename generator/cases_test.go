package generator_test

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// generate runs the generator in a folder of m, and writes what it plans.
func generate(t testing.TB, m *testmod.Module, dir string, opts generator.Options) error {
	t.Helper()
	opts.Dir = filepath.Join(m.Dir, dir)
	plan, err := generator.Generate(t.Context(), opts)
	if err != nil {
		return err
	}
	return plan.Write()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readTree(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return files
}

// Each folder of testdata/cases has Go packages, and a .golden file for each file
// that they generate. One called refuse-* has errors.golden, and generates nothing.
// With -short, the output is only compared and validated, and not compiled or run.
func TestCases(t *testing.T) {
	t.Parallel()
	m := testmod.Quick(t)
	m.Copy("testdata/harness", "harness")
	official, err := jsonschema.NewCompiler().Compile(filepath.Join(testmod.Root(), "testdata/asyncapi/3.0.0.json"))
	must(t, err)
	entries, err := os.ReadDir("../testdata/cases")
	must(t, err)
	var accepted []string
	for _, entry := range entries {
		name := entry.Name()
		t.Run(name, func(t *testing.T) {
			m := m.In(t)
			m.Copy("testdata/cases/"+name, name)
			before := readTree(t, filepath.Join(m.Dir, name))
			err := generate(t, m, name, generator.Options{Patterns: []string{"./..."}})
			if refuse := strings.HasPrefix(name, "refuse-"); refuse != (err != nil) {
				t.Fatalf("error: %v", err)
			}
			got := readTree(t, filepath.Join(m.Dir, name))
			maps.DeleteFunc(got, func(file, content string) bool { return before[file] == content })
			if err != nil {
				got["errors"] = filepath.ToSlash(err.Error()) + "\n"
			} else if !testing.Short() {
				accepted = append(accepted, "./"+name+"/...")
				checkRepeatable(t, filepath.Join(m.Dir, name))
			}
			compareGolden(t, name, before, got)
			for file, content := range got {
				if path.Base(file) == "asyncapi.json" {
					doc, err := jsonschema.UnmarshalJSON(strings.NewReader(content))
					must(t, err)
					must(t, official.Validate(doc))
				}
			}
		})
	}
	if len(accepted) > 0 {
		m.Cached("vet", accepted...)
		t.Log(m.Cached("test", accepted...))
	}
}

func checkRepeatable(t *testing.T, dir string) {
	t.Helper()
	again, err := generator.Generate(t.Context(), generator.Options{Dir: dir, Patterns: []string{"./..."}})
	must(t, err)
	if diff := again.Diff(); diff != "" {
		t.Errorf("a second run differs:\n%s", diff)
	}
}

func compareGolden(t *testing.T, name string, inputs, got map[string]string) {
	t.Helper()
	if *update {
		for file, content := range got {
			must(t, os.WriteFile(filepath.Join("../testdata/cases", name, file+".golden"), []byte(content), 0o600))
		}
		return
	}
	want := map[string]string{}
	for file, content := range inputs {
		if file, ok := strings.CutSuffix(file, ".golden"); ok {
			want[file] = content
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("output differs; if that is right, run go test ./generator -run Cases -update:\n%s", diff)
	}
}
