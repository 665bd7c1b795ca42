package generator_test

import (
	"testing"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

// testdata/released has what each release generated, and is never regenerated.
func TestReleasedOutputStillRuns(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"v1", "v2"} {
		t.Run(release, func(t *testing.T) {
			m := testmod.New(t)
			m.Copy("testdata/harness", "harness")
			m.Copy("testdata/released/"+release, ".")
			m.Cached("vet", "./...")
			m.Cached("test", "./...")
			// Its contracts are still read, and accept the same code.
			_, err := generator.Generate(t.Context(), generator.Options{Dir: m.Dir, Patterns: []string{"./..."}})
			must(t, err)
		})
	}
}
