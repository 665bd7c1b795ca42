package sqlitetest

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestAProgramWithItsOwnDriverOfOurName(t *testing.T) {
	out, err := exec.Command("go", "run", "-tags", "asyncgen_no_sqlite_driver", "./glebarez", filepath.Join(t.TempDir(), "shop.db")).CombinedOutput()
	if err != nil || string(out) != "mailed 0\nmailed 1\n" {
		t.Errorf("%v\n%s", err, out)
	}
}
