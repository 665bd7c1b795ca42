package generator_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

const propertyImports = `package random

import (
	"context"
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"net/url"
	"time"
)

var _ = []any{context.TODO, sql.ErrNoRows, json.Valid, big.NewInt, netip.ParseAddr, url.Parse, time.Now}
`

// typeMaker writes random Go types, safe and unsafe alike.
type typeMaker struct {
	*rand.Rand
	decls strings.Builder
	count int
}

func (g *typeMaker) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g *typeMaker) declare(underlying string) string {
	g.count++
	name := fmt.Sprint(g.pick("T", "T", "T", "t"), g.count)
	fmt.Fprintf(&g.decls, "type %s %s\n", name, underlying)
	return name
}

func (g *typeMaker) typ(depth int) string {
	switch n := g.IntN(20); {
	case n == 0:
		return g.pick("any", "error", "complex64", "func()", "chan int", "url.URL", "big.Float", "map[bool]int")
	case n < 8 || depth == 0:
		return g.pick("bool", "string", "int", "int8", "int64", "uint8", "uint64", "uintptr", "float32", "float64",
			"[]byte", "time.Time", "time.Duration", "big.Int", "netip.Addr", "sql.NullString", "json.RawMessage")
	case n < 13:
		return g.pick("*", "[]", "[2]", "map[string]", "map[int16]", "map[netip.Addr]") + g.typ(depth-1)
	case n < 15:
		return g.declare(g.pick("", "= ") + g.typ(depth-1))
	case n < 16:
		return g.structure(depth)
	}
	return g.declare(g.structure(depth))
}

func (g *typeMaker) structure(depth int) string {
	var fields []string
	for i := range 1 + g.IntN(3) {
		tag := ""
		if g.IntN(4) == 0 {
			tag = g.pick(`json:"k"`, `json:",omitempty"`, `json:",omitzero"`, `json:",string"`, `json:"F0"`,
				`json:"-,"`, `json:"-"`, `json:"a\\b"`, `json:",embed"`)
			tag = " `" + tag + "`"
		}
		switch n := g.IntN(16); {
		case n == 0 && i == 0:
			fields = append(fields, g.pick("time.Time", "*time.Time", "big.Int", "netip.Addr", "sql.NullString")+tag)
		case n < 3:
			// One field is always written, or an embedded pointer to all-empty fields would come back nil.
			inner := strings.Replace(g.structure(max(0, depth-1)), "{", fmt.Sprintf("{ Own%d int;", g.Uint32()), 1)
			fields = append(fields, g.pick("", "*")+g.declare(inner)+tag)
		case n == 3:
			fields = append(fields, fmt.Sprint("f", i, " int"))
		default:
			fields = append(fields, fmt.Sprint("F", i, " ", g.typ(max(0, depth-1)), tag))
		}
	}
	return "struct{ " + strings.Join(fields, "; ") + " }"
}

// method returns a random method, and an implementation that records its values.
func (g *typeMaker) method(name string) (signature, impl string) {
	names := []string{"a", "ctx", "async", "time", "p", "err", "len", "名前", "_x", "result"}
	var params, implParams, args, results, returns []string
	if g.IntN(4) > 0 {
		params, implParams = []string{"_ context.Context"}, []string{"_ context.Context"}
	}
	count := g.IntN(4)
	for i, n := range g.Perm(len(names))[:count] {
		t := g.typ(3)
		if i == count-1 && g.IntN(5) == 0 {
			t = "..." + t
		}
		args = append(args, fmt.Sprint("arg", i))
		params, implParams = append(params, names[n]+" "+t), append(implParams, args[i]+" "+t)
	}
	for range max(0, g.IntN(6)-3) {
		t := g.typ(2)
		results, returns = append(results, t), append(returns, "harness.Result["+t+"](r.Recorder)")
	}
	join := func(list []string, more ...string) string { return strings.Join(append(list, more...), ", ") }
	return fmt.Sprintf("%s(%s) (%s)", name, join(params), join(results, "error")),
		fmt.Sprintf("func (r impl) %s(%s) (%s) { return %s }",
			name, join(implParams), join(results, "error"), join(returns, "r.Got("+join(args)+")"))
}

func TestRandomSignaturesAreRefusedOrDeliveredUnchanged(t *testing.T) {
	t.Parallel()
	const methods = 250
	g := &typeMaker{Rand: rand.New(rand.NewPCG(2026, 1))}
	signatures, impls := make([]string, methods), make([]string, methods)
	for i := range methods {
		signatures[i], impls[i] = g.method(fmt.Sprint("M", i))
	}
	m := testmod.New(t)
	m.Copy("testdata/harness", "harness")
	write := func() {
		m.Write("random/random.go", propertyImports+g.decls.String()+
			"\ntype Service interface {\n//async:command\n"+strings.Join(signatures, "\n//async:command\n")+"\n}\n")
	}
	write()
	err := generate(t, m, "random", generator.Options{})
	if err == nil || strings.Contains(err.Error(), "does not compile") {
		t.Fatalf("want only refusals, got %v", err)
	}
	refused := func(source string) bool {
		return strings.Contains(err.Error(), "Service."+regexp.MustCompile(`M\d+`).FindString(source)+":")
	}
	signatures, impls = slices.DeleteFunc(signatures, refused), slices.DeleteFunc(impls, refused)
	t.Logf("%d of %d methods were accepted", len(signatures), methods)
	if len(signatures) < methods/3 {
		t.Fatal("too few to mean anything")
	}
	write()
	must(t, generate(t, m, "random", generator.Options{}))
	m.Write("random/random_test.go", strings.Replace(propertyImports, "import (", `import (
	"testing"
	"app/harness"
	"`+testmod.Path+`/runtime/async"`, 1)+`
type impl struct{ *harness.Recorder }

func TestCalls(t *testing.T) {
	t.Parallel()
	harness.Run(t, func(bus *async.Bus, r *harness.Recorder) (any, error) {
		return NewServiceProducer(bus), RegisterService(bus, impl{r})
	})
}
`+strings.Join(impls, "\n"))
	m.Cached("test", "./random")
}
