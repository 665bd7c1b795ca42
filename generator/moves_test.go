package generator_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

const (
	generateLine = "\n//go:generate go tool asyncgen\n"
	keeper       = "package shop\n\ntype Till interface {\n\t//async:command\n\tOpen() error\n}\n"
	sellIsGone   = "the command shop.Shop.Sell is gone"
	idChanged    = "the type of id changed from string to int64"
)

// seller is a package with one command, and no imports to compile.
func seller(pkg, options, params string) string {
	return "package " + pkg + "\n" + generateLine + "\ntype Shop interface {\n\t//async:command " + options +
		"\n\tSell(" + params + ") error\n}\n"
}

// move is a module whose command shop.Shop.Sell was generated in the folder old.
type move struct {
	*testmod.Module
	t *testing.T
}

func newMove(t *testing.T, files map[string]string) move {
	m := move{testmod.Empty(t), t}
	m.Write("go.mod", "module app\n\ngo 1.26.0\n")
	m.Write("old/shop.go", seller("shop", "", "id string"))
	for name, content := range files {
		m.Write(name, content)
	}
	m.passes(".", "./...")
	return m
}

// run takes the arguments of the command line.
func (m move) run(dir string, args []string) error {
	opts := generator.Options{Patterns: args}
	if len(args) > 0 && args[0] == "-accept" {
		opts.Accept, opts.Patterns = true, args[1:]
	}
	return generate(m.t, m.Module, dir, opts)
}

func (m move) passes(dir string, args ...string) {
	m.t.Helper()
	must(m.t, m.run(dir, args))
}

func (m move) refuses(want, dir string, args ...string) {
	m.t.Helper()
	before := readTree(m.t, m.Dir)
	if err := m.run(dir, args); err == nil || !strings.Contains(filepath.ToSlash(err.Error()), want) {
		m.t.Fatalf("%q in %s: got %v, want %q", args, dir, err, want)
	}
	if !maps.Equal(before, readTree(m.t, m.Dir)) {
		m.t.Fatal("a refused run wrote files")
	}
}

func (m move) remove(names ...string) {
	m.t.Helper()
	for _, name := range names {
		must(m.t, os.Remove(filepath.Join(m.Dir, name)))
	}
}

// isClean checks that nothing is stale, and that old has no trace of the command.
func (m move) isClean() {
	m.t.Helper()
	checkRepeatable(m.t, m.Dir)
	if left := m.Read("old/asyncapi.json") + m.Read("old/async_gen.go"); strings.Contains(left, "Sell") {
		m.t.Errorf("the old folder still has:\n%s", left)
	}
}

func TestAMoveIsFollowed(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		// stays is the file that old keeps, and first is where the first run is.
		stays, first string
		dropsCode    bool
	}{
		"only generated files stay":        {first: "new"},
		"only the contract stays":          {first: "new", dropsCode: true},
		"a plain file stays":               {stays: "package shop\n", first: "new"},
		"a mark stays":                     {stays: keeper, first: "new"},
		"the old package runs first":       {stays: keeper + generateLine, first: "old"},
		"the old package, unmarked, first": {stays: "package shop\n" + generateLine, first: "old"},
		"a third package runs first":       {first: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"other/other.go": "package other\n"}
			if tt.stays != "" {
				files["old/stays.go"] = tt.stays
			}
			m := newMove(t, files)
			m.remove("old/shop.go")
			if tt.dropsCode {
				m.remove("old/async_gen.go")
			}
			m.Write("new/shop.go", seller("store", "", "id string"))
			m.refuses(sellIsGone, tt.first)
			m.refuses("new/shop.go:7:2: Shop.Sell: "+sellIsGone, ".", "./...")

			for _, option := range []string{"name=shop.Shop.Sell", "was=shop.Shop.Sell"} {
				m.Write("new/shop.go", seller("store", option, "id int"))
				m.refuses(idChanged, tt.first)
			}
			m.Replace("new/shop.go", "id int", "id string")
			m.passes(tt.first)
			m.isClean()
			m.Replace("new/shop.go", "id string", "id int")
			m.refuses(idChanged, "new")
		})
	}
}

func TestTheNewPackageRunsFirst(t *testing.T) {
	t.Parallel()
	m := newMove(t, map[string]string{"old/till.go": keeper + generateLine})
	m.remove("old/shop.go")
	m.Write("new/shop.go", seller("store", "", "id string"))
	m.passes("new")
	m.refuses("add was=shop.Shop.Sell to its successor (perhaps Shop.Sell at ../new/shop.go:7:2)", "old")
	m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell queue=heavy", "id string"))
	m.refuses("wasqueue=main", "new")
	m.Replace("new/shop.go", "queue=heavy", "")
	m.passes("new")
	m.isClean()
}

func TestAMoveThatKeepsThePackageName(t *testing.T) {
	t.Parallel()
	m := newMove(t, nil)
	m.remove("old/shop.go")
	m.Write("new/shop.go", seller("shop", "", "id int"))
	m.refuses(idChanged, "new")
	m.Replace("new/shop.go", "id int", "id string")
	m.passes("new")
	m.isClean()
}

func TestAMoveThatTakesTheContractAlong(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]map[string]string{
		"all of it":       nil,
		"a command stays": {"old/till.go": keeper},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMove(t, files)
			m.Write("new/asyncapi.json", m.Read("old/asyncapi.json"))
			m.remove("old/shop.go", "old/asyncapi.json")
			m.Write("new/shop.go", seller("store", "", "id string"))
			m.refuses(sellIsGone, "new")
			m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell", "id string"))
			m.passes("new")
			m.isClean()
		})
	}
}

func TestAMoveInTwoSteps(t *testing.T) {
	t.Parallel()
	m := newMove(t, nil)
	m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell", "id int"))
	m.refuses(idChanged, "new")
	m.Replace("new/shop.go", "id int", "id string")
	m.passes("new")
	m.remove("old/shop.go")
	m.passes("new")
	m.isClean()
}

func TestATypeWithItsOwnJSONMovesAlong(t *testing.T) {
	t.Parallel()
	const id = "type ID struct{}\nfunc (ID) MarshalText() ([]byte, error)\nfunc (*ID) UnmarshalText([]byte) error\n"
	m := newMove(t, map[string]string{"old/shop.go": seller("shop", "", "id ID") + id})
	m.remove("old/shop.go")
	m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell", "id SKU")+strings.ReplaceAll(id, "ID", "SKU"))
	m.refuses("from shop.ID (string) to store.SKU (string)", "new")
	m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell", "id ID")+id)
	m.passes("new")
	m.isClean()
}

func TestAcceptTakesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	t.Run("a changed type", func(t *testing.T) {
		m := newMove(t, map[string]string{"old/till.go": keeper + generateLine})
		m.remove("old/shop.go")
		m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell", "id int"))
		m.refuses(idChanged, "old", "-accept")
		m.refuses("asyncgen -accept ./new by hand", "old", "-accept")
		m.passes(".", "-accept", "./new")
		m.isClean()
	})
	for _, pattern := range []string{"./old", "./..."} {
		t.Run("an orphan, with "+pattern, func(t *testing.T) {
			m := newMove(t, map[string]string{"other/other.go": "package other\n"})
			m.remove("old/shop.go", "old/async_gen.go")
			m.passes("other", "-accept")
			m.refuses("asyncgen -accept ./old by hand", "other")
			m.passes(".", "-accept", pattern)
			m.isClean()
		})
	}
}

func TestASuccessorThatCannotBeGenerated(t *testing.T) {
	t.Parallel()
	m := newMove(t, map[string]string{"old/till.go": keeper + generateLine})
	m.remove("old/shop.go")
	m.Write("new/shop.go", seller("store", "was=shop.Shop.Sell", "id chan int"))
	m.refuses("../new/shop.go:7:2: Shop.Sell: id", "old")
	m.Write("new/shop.go", "//go:build pro\n\n"+seller("store", "was=shop.Shop.Sell", "id string"))
	m.refuses("pass its -tags", "old")
	must(t, generate(t, m.Module, "old", generator.Options{Tags: "pro"}))
	m.isClean()
}

func TestAnotherServicesNameIsNoSuccessor(t *testing.T) {
	t.Parallel()
	m := newMove(t, map[string]string{"duplicate/shop.go": seller("shop", "", "id int")})
	m.Write("old/shop.go", "package shop\n")
	m.refuses("may be another service's", "old")
	// Nor does a fault in that service hide the loss.
	m.Write("duplicate/shop.go",
		"package shop\n\ntype Shop interface {\n\t//async:command\n\tSell(id chan int) error\n}\n")
	m.Replace("duplicate/asyncapi.json", `"name": "shop.Shop.Sell",`, `"name": "shop.Shop.Sell", "x-was": ["earlier"],`)
	m.refuses(sellIsGone, "old")
}

func TestWhatIsNoOrphan(t *testing.T) {
	t.Parallel()
	m := newMove(t, map[string]string{
		"embeds/app.go": "package embeds\n\nimport \"app/old\"\n\ntype App interface{ shop.Shop }\n",
		"tagged/pro.go": "//go:build pro\n\n" + seller("tagged", "", ""),
		"both/doc.go":   "package both\n",
		"both/pro.go":   "//go:build pro\n\npackage both\n\nimport \"app/old\"\n\ntype App interface{ shop.Shop }\n",
	})
	must(t, generate(t, m.Module, ".", generator.Options{Patterns: []string{"./tagged", "./both"}, Tags: "pro"}))
	for _, dir := range []string{"testdata/a", "old/vendor/a", "nested/a", "_a", ".a", "web/node_modules/a"} {
		m.Write(dir+"/asyncapi.json", strings.ReplaceAll(m.Read("old/asyncapi.json"), "shop", "lost"))
	}
	m.Write("nested/go.mod", "module nested\n")
	m.Write("foreign/asyncapi.json", `{"asyncapi": "3.0.0"}`)
	m.Write("empty/asyncapi.json", "")
	m.Write("docs/asyncapi.json", m.Read("old/asyncapi.json"))
	before := readTree(t, m.Dir)
	m.passes("old")
	m.passes(".", "./...")
	m.passes(".", "-accept", "./...")
	if !maps.Equal(before, readTree(t, m.Dir)) {
		t.Error("the runs changed files")
	}
}

func TestAWasThatNoContractHasIsAWarning(t *testing.T) {
	t.Parallel()
	m := newMove(t, nil)
	m.Write("new/shop.go", seller("store", "was=shop.Shop.Sel", "id int"))
	plan, err := generator.Generate(t.Context(), generator.Options{Dir: m.Dir, Patterns: []string{"./new"}})
	must(t, err)
	if len(plan.Warnings) != 1 ||
		!strings.Contains(plan.Warnings[0], "has shop.Shop.Sel, so its types were not compared") {
		t.Errorf("got %q", plan.Warnings)
	}
}

func TestAMoveKeepsItsIndexes(t *testing.T) {
	t.Parallel()
	m := newMove(t, map[string]string{"old/shop.go": seller("shop", "index=id", "id string")})
	m.remove("old/shop.go")
	m.Write("new/store.go", seller("store", "was=shop.Shop.Sell", "id string"))
	m.refuses("the index id was removed", "new")
	m.Write("new/store.go", seller("store", "was=shop.Shop.Sell index=id", "id string"))
	m.passes("new")
	m.isClean()
}
