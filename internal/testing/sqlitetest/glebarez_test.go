package sqlitetest

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/testmod"
)

func TestAProgramWithItsOwnDriverOfOurName(t *testing.T) {
	// It is built apart, since the go command may tell of downloads.
	dir := t.TempDir()
	program := filepath.Join(dir, "shop")
	testmod.Checkout(t).Go("-C", "internal/testing/sqlitetest", "build", "-buildvcs=false", "-tags",
		"asyncgen_no_sqlite_driver", "-o", program, "./glebarez")
	out, err := exec.Command(program, filepath.Join(dir, "shop.db")).CombinedOutput()
	if err != nil || string(out) != "mailed 0\nmailed 1\n" {
		t.Errorf("%v\n%s", err, out)
	}
}
