package generator_test

import (
	"testing"

	"github.com/asyncgen/asyncgen/generator"
	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

// testdata/released has programs of each release, with the asyncapi.json that it wrote for them.
func TestReleasedContractsStillAcceptTheirPrograms(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"v1", "v2", "v3"} {
		t.Run(release, func(t *testing.T) {
			m := testmod.New(t)
			m.Copy("testdata/harness", "harness")
			m.Copy("testdata/released/"+release, ".")
			must(t, generate(t, m, ".", generator.Options{Patterns: []string{"./..."}}))
			m.Cached("test", "./...")
		})
	}
}
