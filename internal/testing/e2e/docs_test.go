package e2e

import (
	"fmt"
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

// pages returns the README and the docs, by their path in the checkout.
func pages(t *testing.T) map[string]string {
	names, _ := filepath.Glob(filepath.Join(testmod.Root(), "docs", "*.md"))
	texts := map[string]string{}
	for _, name := range append(names, filepath.Join(testmod.Root(), "README.md")) {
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
	for _, pkg := range strings.Fields("context database/sql errors os testing time app/pb " +
		"runtime/admin runtime/amqp runtime/async runtime/asynctest runtime/conformance runtime/memory runtime/mysql runtime/otelasync runtime/postgres runtime/sqlite") {
		if regexp.MustCompile(`(^|[^\w./"])` + path.Base(pkg) + `\.[A-Z]`).MatchString(regexp.MustCompile(`//.*`).ReplaceAllString(code, "")) {
			file += fmt.Sprintf("import %q\n", strings.Replace(pkg, "runtime", testmod.Path+"/runtime", 1))
		}
	}
	switch {
	case regexp.MustCompile(`^(type|func|//go:generate) `).MatchString(code):
		return file + code
	case strings.HasPrefix(code, "async.Config{"):
		return file + "var _ = " + code
	}
	return file + "func _() error {\n" + code + "return nil\n}\n"
}

func TestTheGoInTheDocsCompiles(t *testing.T) {
	t.Parallel()
	m := testmod.New(t)
	m.Copy("testdata/docs", ".")
	for name, page := range pages(t) {
		for i, code := range blocks(page, "go") {
			if filepath.Base(name) == librariesPage || isKafkas(code) {
				continue
			}
			m.Write(fmt.Sprintf("%s-%d.go", strings.ToLower(filepath.Base(name)), i+1), asFile(code))
		}
	}
	m.Go("generate")
	loaded, err := packages.Load(&packages.Config{Dir: m.Dir, Mode: packages.LoadSyntax}, ".")
	if err != nil || len(loaded[0].Syntax) < 20 {
		t.Fatalf("loaded %v, %v", loaded, err)
	}
	for _, problem := range loaded[0].Errors {
		if problem.Kind == packages.ParseError {
			t.Error(problem)
		}
	}
	for _, problem := range loaded[0].TypeErrors {
		// A snippet may leave its results unused.
		if !strings.Contains(problem.Msg, "declared and not used") {
			t.Error(problem)
		}
	}
}

// librariesPage has code that needs modules which ours does not have. It is compiled and run in a module of its own.
const librariesPage = "libraries.md"

func TestTheLibrariesPageQuotesItsExample(t *testing.T) {
	t.Parallel()
	var example []byte
	for _, name := range []string{"gorm.go", "sqlx.go", "sqlc.go"} {
		code, err := os.ReadFile(filepath.Join(testmod.Root(), "example", "libraries", name))
		if err != nil {
			t.Fatal(err)
		}
		example = append(example, code...)
	}
	quoted := strings.Join(blocks(pages(t)[filepath.Join(testmod.Root(), "docs", librariesPage)], "go"), "\n")
	for function := range strings.SplitSeq(quoted, "\n\n") {
		if function == "" || !strings.Contains(string(example), function) {
			t.Errorf("the example does not have:\n%s", function)
		}
	}
}

func TestTheLinksInTheDocsLead(t *testing.T) {
	t.Parallel()
	texts := pages(t)
	for name, page := range texts {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, ""), -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			headings := strings.NewReplacer(" ", "-", "`", "", "'", "").Replace(strings.ToLower(texts[target]))
			if _, err := os.Stat(target); err != nil || link[2] != "" && !strings.Contains(headings, "#-"+link[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", filepath.Base(name), link[0])
			}
		}
	}
}

func isKafkas(code string) bool { return strings.Contains(code, "kafka.New") }

func TestKafkasWiringIsQuotedFromItsTest(t *testing.T) {
	code, err := os.ReadFile(filepath.Join(testmod.Root(), "internal", "testing", "pairtest", "wiring_test.go"))
	all := blocks(pages(t)[filepath.Join(testmod.Root(), "docs", "backends.md")], "go")
	if at := slices.IndexFunc(all, isKafkas); err != nil || at < 0 || !strings.Contains(strings.ReplaceAll(string(code), "\n\t", "\n"), all[at]) {
		t.Errorf("the page's code is not in the test: %v", err)
	}
}
