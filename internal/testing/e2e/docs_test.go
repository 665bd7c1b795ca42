package e2e

import (
	"fmt"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

// pages returns the README, the changelog and the docs, by their path in the checkout.
func pages(t *testing.T) map[string]string {
	names, _ := filepath.Glob(filepath.Join(testmod.Root(), "docs", "*.md"))
	texts := map[string]string{}
	atTheTop, _ := filepath.Glob(filepath.Join(testmod.Root(), "*.md"))
	for _, name := range append(names, atTheTop...) {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(data)
	}
	return texts
}

// blocks returns a page's code in one language.
func blocks(page, language string) (code []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		code = append(code, match[1])
	}
	return code
}

// asFile puts declarations in a file, and statements in a function.
func asFile(code string) string {
	file := "package shop\n"
	for _, pkg := range strings.Fields("context database/sql errors fmt log/slog net/http os os/signal syscall " +
		"testing time app/pb github.com/ThreeDotsLabs/watermill/message " +
		"runtime/admin runtime/amqp runtime/async runtime/asynctest runtime/backends runtime/conformance " +
		"runtime/memory runtime/mysql runtime/otelasync runtime/postgres runtime/sqlite") {
		if regexp.MustCompile(`(^|[^\w./"])` + path.Base(pkg) + `\.[A-Z]`).
			MatchString(regexp.MustCompile(`(?m)(^|\s)//.*`).ReplaceAllString(code, "")) {
			file += fmt.Sprintf("import %q\n", strings.Replace(pkg, "runtime", testmod.Path+"/runtime", 1))
		}
	}
	switch {
	case regexp.MustCompile(`^(type|func|var \w+ =|//go:generate) `).MatchString(code):
		return file + code
	case strings.HasPrefix(code, "async.Config{"):
		return file + "var _ = " + code
	}
	return file + "func _() error {\n" + code + "return nil\n}\n"
}

const tutorialPage = "tutorial.md"

// quotes has the pages whose code is from an example, which has tests of its own.
var quotes = map[string]string{
	"adopting.md":   "example/adopting",
	"libraries.md":  "example/libraries",
	"recipes.md":    "example/recipes",
	"redis-nats.md": "runtime/redis",
}

// Each page is a package, with a file for each block.
func TestTheGoInTheDocsCompiles(t *testing.T) {
	t.Parallel()
	m, checkout := testmod.New(t), testmod.Checkout(t)
	m.Copy("testdata/docs/pb", "pb")
	for name, page := range pages(t) {
		name = strings.ToLower(filepath.Base(name))
		code := slices.DeleteFunc(blocks(page, "go"), isKafkas)
		if name == tutorialPage || quotes[name] != "" || len(code) == 0 {
			continue
		}
		dir := strings.TrimSuffix(name, ".md") + "/"
		m.Write(dir+"prelude.go", checkout.Read("testdata/docs/prelude.go"))
		if !strings.Contains(page, "type Mailer interface") {
			m.Write(dir+"prelude_mailer.go", checkout.Read("testdata/docs/mailer.go"))
		}
		for i, code := range code {
			m.Write(fmt.Sprintf("%s%d.go", dir, i+1), asFile(code))
		}
	}
	m.Write("readme/prelude_billing.go", "package shop\n\nvar yourBilling Billing\n")
	// That page shows a bad mark.
	m.Replace("analyzer/1.go", "attempts=five", "attempts=5")
	m.Go("tool", "asyncgen", "./...")
	loaded, err := packages.Load(&packages.Config{Dir: m.Dir, Mode: packages.LoadSyntax}, "./...")
	if err != nil || len(loaded) < 20 {
		t.Fatalf("loaded %v, %v", loaded, err)
	}
	for _, pkg := range loaded {
		checkPage(t, pkg)
	}
}

func checkPage(t *testing.T, pkg *packages.Package) {
	for _, problem := range pkg.Errors {
		if problem.Kind == packages.ParseError {
			t.Error(problem)
		}
	}
	for _, problem := range pkg.TypeErrors {
		// A snippet may leave its results unused.
		if !strings.Contains(problem.Msg, "declared and not used") {
			t.Error(problem)
		}
	}
	file := func(pos token.Pos) string { return filepath.Base(pkg.Fset.Position(pos).Filename) }
	for name, object := range pkg.TypesInfo.Uses {
		if file(name.Pos()) == "1.go" && object.Pkg() == pkg.Types &&
			!slices.Contains([]string{"1.go", "async_gen.go"}, file(object.Pos())) {
			t.Errorf("%s: a page's first example must be whole, but this does not declare %s", pkg.PkgPath, name)
		}
	}
}

func TestPagesQuoteTheirExamples(t *testing.T) {
	t.Parallel()
	for page, dir := range quotes {
		var example string
		for _, pattern := range []string{"*.go", "*/*.go"} {
			files, _ := fs.Glob(os.DirFS(testmod.Root()), path.Join(dir, pattern))
			for _, name := range files {
				example += testmod.Checkout(t).Read(name)
			}
		}
		quoted := strings.Join(blocks(pages(t)[filepath.Join(testmod.Root(), "docs", page)], "go"), "\n")
		for declaration := range strings.SplitSeq(quoted, "\n\n") {
			if declaration == "" || !strings.Contains(example, declaration) {
				t.Errorf("%s does not have:\n%s", dir, declaration)
			}
		}
	}
}

func TestTheLinksInTheDocsLead(t *testing.T) {
	t.Parallel()
	texts := pages(t)
	for name, page := range texts {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).
			FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, ""), -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			headings := strings.NewReplacer(" ", "-", "`", "", "'", "", ",", "").Replace(strings.ToLower(texts[target]))
			_, err := os.Stat(target)
			if err != nil || link[2] != "" && !strings.Contains(headings, "#-"+link[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", filepath.Base(name), link[0])
			}
		}
	}
}

func isKafkas(code string) bool { return strings.Contains(code, "kafka.New") }

func TestKafkasWiringIsQuotedFromItsTest(t *testing.T) {
	code, err := os.ReadFile(filepath.Join(testmod.Root(), "internal", "testing", "pairtest", "wiring_test.go"))
	all := blocks(pages(t)[filepath.Join(testmod.Root(), "docs", "watermill.md")], "go")
	at := slices.IndexFunc(all, isKafkas)
	if err != nil || at < 0 || !strings.Contains(strings.ReplaceAll(string(code), "\n\t", "\n"), all[at]) {
		t.Errorf("the page's code is not in the test: %v", err)
	}
}
