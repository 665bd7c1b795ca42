package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

func TestImportRules(t *testing.T) {
	t.Parallel()
	const (
		generatorSide = `asyncgen/(generator|templates|cmd)|x/tools|jennifer`
		backends      = `runtime/(memory|amqp|sqlite|postgres|mysql|backends)|amqp091`
		heavy         = `database/sql$|pgx|modernc|go-sql-driver|opentelemetry|prometheus|protobuf|^testing$`
	)
	m := testmod.Quick(t)
	for packages, forbidden := range map[string]string{
		"generator/... templates cmd/asyncgen": `asyncgen/runtime|watermill`,
		"runtime/...":                          generatorSide,
		"cmd/asyncctl":                         `asyncgen/(generator|templates)|x/tools|jennifer`,
		"runtime/async runtime/admin":          backends + "|" + heavy,
		"runtime/memory runtime/amqp":          heavy,
		"runtime/... internal/testing/...":     `redis|nats|sarama|kafka`,
		"runtime/mysql":                        `pgx|modernc|amqp091`,
	} {
		args := []string{"list", "-deps"}
		for pkg := range strings.FieldsSeq(packages) {
			args = append(args, testmod.Path+"/"+pkg)
		}
		if found := regexp.MustCompile("(?m)^.*("+forbidden+").*$").FindAllString(m.Go(args...), -1); found != nil {
			t.Errorf("%s may not depend on %q", packages, found)
		}
	}
}
