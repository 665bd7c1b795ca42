package sqlitetest

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestAProgramWithItsOwnDriverOfOurName(t *testing.T) {
	// It is built apart, since the go command may tell of downloads.
	dir := t.TempDir()
	program := filepath.Join(dir, "shop")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-tags", "asyncgen_no_sqlite_driver", "-o", program, "./glebarez").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.Command(program, filepath.Join(dir, "shop.db")).CombinedOutput()
	if err != nil || string(out) != "mailed 0\nmailed 1\n" {
		t.Errorf("%v\n%s", err, out)
	}
}
