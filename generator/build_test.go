package generator_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
	"github.com/asyncgen/asyncgen/templates"
)

func TestOldOutputNeverMatters(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("shop.go", sell("id string")+"var _ Shop = NewShopProducer(nil)\n")
	must(t, generate(t, m, ".", generator.Options{}))
	want := m.Read("async_gen.go")
	for name, old := range map[string]string{
		"stale":           templates.Header + "\n\npackage shop\n\nvar _ Gone\n\ntype ShopProducer int\n",
		"another package": templates.Header + "\n\npackage before\n",
		"missing import":  templates.Header + "\n\npackage shop\n\nimport \"app/gone\"\n",
		"cut short":       want[:len(want)/2],
		"merge conflict":  "<<<<<<< ours\n" + want,
		"empty":           "",
	} {
		m.Write("async_gen.go", old)
		if err := generate(t, m, ".", generator.Options{}); err != nil || m.Read("async_gen.go") != want {
			t.Errorf("%s: not replaced: %v", name, err)
		}
	}
}

func TestOutputGoesWithTheLastMark(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	for _, dir := range []string{"unmarked", "deleted"} {
		m.Write(dir+"/shop.go", sell(""))
	}
	m.Write("foreign/shop.go", "package shop\n")
	m.Write("foreign/async_gen.go", "package shop\n")
	all := generator.Options{Patterns: []string{"./..."}, Accept: true}
	must(t, generate(t, m, ".", all))
	m.Replace("unmarked/shop.go", "//async:command", "")
	must(t, os.Remove(filepath.Join(m.Dir, "deleted/shop.go")))
	must(t, generate(t, m, ".", all))
	for dir, want := range map[string]int{"unmarked": 1, "deleted": 0, "foreign": 2} {
		if files := readTree(t, filepath.Join(m.Dir, dir)); len(files) != want {
			t.Errorf("%s has %d files, want %d", dir, len(files), want)
		}
	}
}

func TestWarnsOnlyIfNoPackageHasAMark(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("main.go", "package main\n")
	m.Write("shop/shop.go", sell("id string"))
	for pattern, want := range map[string][]string{
		"./...": nil,
		".": {
			`warning: no method in "." is marked, so nothing was generated; ` +
				`put //async:command above one, or name its package`,
		},
	} {
		plan, err := generator.Generate(t.Context(), generator.Options{Dir: m.Dir, Patterns: []string{pattern}})
		must(t, err)
		if !slices.Equal(plan.Warnings, want) {
			t.Errorf("%s: got %q, want %q", pattern, plan.Warnings, want)
		}
	}
}

func TestWindowsFiles(t *testing.T) {
	t.Parallel()
	windows := func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }
	source := strings.Replace(shop("attempts=3", "Sell(id string) error", ""), "\t//async",
		"\t// Sell sells.\n\t// Twice.\n\t//async", 1)
	m := testmod.New(t)
	m.Write("unix/shop.go", source)
	m.Write("windows/shop.go", windows(source))
	must(t, generate(t, m, ".", generator.Options{Patterns: []string{"./..."}}))
	for _, name := range []string{"async_gen.go", "asyncapi.json"} {
		if m.Read("unix/"+name) != m.Read("windows/"+name) {
			t.Errorf("%s differs", name)
		}
		m.Write("windows/"+name, windows(m.Read("unix/"+name)))
	}
	checkRepeatable(t, m.Dir)
}

func TestBuildConstraints(t *testing.T) {
	m := testmod.New(t)
	m.Write("doc.go", "package shop\n")
	m.Write("shop_plan9_amd64.go", "//go:build pro || trial\n\n"+sell("id string"))
	t.Setenv("GOOS", "plan9")
	t.Setenv("GOARCH", "amd64")
	// Nothing is imported, so nothing has to be compiled for that system.
	m.Replace("shop_plan9_amd64.go", "import \"time\"\n\nvar _ time.Time", "")
	without := func() {
		t.Helper()
		plan, err := generator.Generate(t.Context(), generator.Options{Dir: m.Dir})
		must(t, err)
		if plan.Diff() != "" || len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0], "pass -tags") {
			t.Errorf("without the tag: %q\n%s", plan.Warnings, plan.Diff())
		}
	}
	without()
	must(t, generate(t, m, ".", generator.Options{Tags: "pro"}))
	got := m.Read("async_gen.go")
	want := templates.Header + "\n\n//go:build (pro || trial) && plan9 && amd64\n\npackage shop\n"
	if !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s", got)
	}
	without()
}

const embedsBase = "package app\n\nimport \"example.com/base\"\n\n//go:generate go tool asyncgen\n\n" +
	"type App interface{ base.Shop }\n"

func withBase(t *testing.T) *testmod.Module {
	m := testmod.New(t)
	m.Write("base/go.mod", "module example.com/base\n\ngo 1.26.0\n")
	m.Write("base/shop.go", strings.Replace(sell("id string"), "package shop", "package base", 1))
	m.Write("app.go", embedsBase)
	return m
}

func checkEmbedsBase(t *testing.T, m *testmod.Module) {
	t.Helper()
	if !strings.Contains(m.Read("async_gen.go"), `"base.Shop.Sell"`) {
		t.Errorf("the mark of the other module was missed:\n%s", m.Read("async_gen.go"))
	}
	m.Cached("build", ".")
}

func TestWorkspace(t *testing.T) {
	t.Parallel()
	m := withBase(t)
	m.Write("go.work", "go 1.26.0\n\nuse (\n\t.\n\t./base\n)\n")
	must(t, generate(t, m, ".", generator.Options{Patterns: []string{".", "example.com/base"}}))
	if m.Read("base/async_gen.go") == "" {
		t.Error("the workspace's other module has no output")
	}
	checkEmbedsBase(t, m)
}

func TestVendor(t *testing.T) {
	t.Parallel()
	m := withBase(t)
	m.Write("wiring.go", "package app\n\nimport _ \""+testmod.Path+"/runtime/async\"\n")
	m.Go("mod", "edit", "-require=example.com/base@v0.0.0", "-replace=example.com/base=./base")
	m.Go("mod", "vendor")
	must(t, os.RemoveAll(filepath.Join(m.Dir, "base")))
	must(t, generate(t, m, ".", generator.Options{Patterns: []string{"./..."}}))
	checkEmbedsBase(t, m)
}

func TestBadPatterns(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	for pattern, want := range map[string]string{
		"./nowhere": "nowhere",
		"./...":     "no Go package matches",
		"fmt":       "not a package of the main module",
	} {
		err := generate(t, m, ".", generator.Options{Patterns: []string{pattern}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
}

func TestNamesOfThePackageLeaveTheOutputAlone(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Write("shop.go", sell("id string"))
	must(t, generate(t, m, ".", generator.Options{}))
	want := m.Read("async_gen.go")
	m.Write("wiring.go", "package shop\n\ntype impl struct{}\n\nvar bus, ctx, cmd, direct, result, p int\n")
	must(t, generate(t, m, ".", generator.Options{}))
	if got := m.Read("async_gen.go"); got != want {
		t.Errorf("the output has become:\n%s", got)
	}
	m.Write("hidden/hidden.go", `package hidden

type bus struct{ Line int }
type impl string

type Depot interface {
	//async:command
	Next() (map[impl][]*bus, error)
}
`)
	must(t, generate(t, m, "hidden", generator.Options{}))
	m.Cached("vet", "./...")
}

func TestCgo(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	if strings.TrimSpace(m.Go("env", "CGO_ENABLED")) != "1" {
		t.Skip("there is no C compiler")
	}
	m.Write("scale.go", `package scale

// typedef struct { int grams; } reading;
import "C"

type Scale interface {
	//async:command
	Tare(grams int) error
	Read() *C.reading
}

type Device struct{}

//async:command
func (Device) Reset() error { return nil }
func (Device) Raw(n C.int) {}
`)
	m.Write("doc.go", "package scale\n")
	must(t, generate(t, m, ".", generator.Options{}))
	m.Go("vet", ".")
	m.Env = []string{"CGO_ENABLED=0"}
	m.Go("vet", ".")

	m.Replace("scale.go", "grams int)", "grams C.int)")
	want := "scale.go:8:2: Scale.Tare: grams has a C type, whose size and layout depend on the machine; pass a Go type"
	if err := generate(t, m, ".", generator.Options{}); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}
