package generator_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

func commands(n int) string {
	var source strings.Builder
	for i := range n {
		if i%10 == 0 {
			fmt.Fprintf(&source, "type Order%d struct {\n\tID string\n\tLines []struct{ SKU string }\n}\n\n"+
				"type Service%[1]d interface {\n", i/10)
		}
		fmt.Fprintf(&source, "\t//async:command attempts=3\n"+
			"\tDo%d(ctx context.Context, order Order%d, note string) error\n", i, i/10)
		if i%10 == 9 {
			source.WriteString("}\n\n")
		}
	}
	return source.String()
}

// compare runs two programs in turn, after a first run that warms the build
// cache, and reports their median times and the ratio.
func compare(b *testing.B, m *testmod.Module, ours, base []string) {
	run := func(args []string) float64 {
		start := time.Now()
		if out, err := m.Command(filepath.Join(m.Dir, "bin", args[0]), args[1:]...).CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		return time.Since(start).Seconds() * 1000
	}
	m.Go("build", "-o", "bin/", testmod.Path+"/cmd/asyncgen", "golang.org/x/tools/cmd/stringer")
	for range 2 {
		run(ours)
		run(base)
	}
	var oursMS, baseMS []float64
	for b.Loop() {
		oursMS, baseMS = append(oursMS, run(ours)), append(baseMS, run(base))
	}
	slices.Sort(oursMS)
	slices.Sort(baseMS)
	middle := len(oursMS) / 2
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(oursMS[middle], "ms")
	b.ReportMetric(baseMS[middle], "base-ms")
	b.ReportMetric(oursMS[middle]/baseMS[middle], "ratio")
}

// The base is stringer on the same package, which has 400 dependencies besides the standard library's.
func BenchmarkAgainstStringer(b *testing.B) {
	m := testmod.New(b)
	var imports strings.Builder
	for i := range 400 {
		m.Write(fmt.Sprintf("dep/d%d/d.go", i),
			fmt.Sprintf("package d%d\n\nimport \"net/http\"\n\ntype Client struct{ HTTP *http.Client }\n", i))
		fmt.Fprintf(&imports, "\t_ \"app/dep/d%d\"\n", i)
	}
	m.Write("big/big.go", "package big\n\nimport (\n\t\"context\"\n"+imports.String()+")\n\ntype State int\n\n"+
		"const Open State = 0\n\n"+commands(10))
	// stringer writes elsewhere, and the package's own output is there for both.
	compare(b, m, []string{"asyncgen", "./big"}, []string{"stringer", "-type=State", "-output=state.txt", "./big"})
}

// The base is a package with 100 commands.
func BenchmarkThousandCommands(b *testing.B) {
	m := testmod.New(b)
	for _, n := range []int{100, 1000} {
		m.Write(fmt.Sprintf("p%d/p.go", n), "package p\n\nimport \"context\"\n\n"+commands(n))
	}
	compare(b, m, []string{"asyncgen", "./p1000"}, []string{"asyncgen", "./p100"})
}
