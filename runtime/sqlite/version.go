package sqlite

import (
	"fmt"
	"slices"
)

// checkVersion refuses a SQLite that has the WAL-reset bug, by which a checkpoint can corrupt a file
// while another connection writes.
// The backend always has several connections, and any commit may start a checkpoint, so no setting avoids it.
// The versions that it takes also have all the SQL that the backend needs, which came with 3.42.
func checkVersion(text string) error {
	var major, minor, patch int
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return fmt.Errorf("the driver's SQLite has the unknown version %q", text)
	}
	backported := major == 3 && (minor == 44 && patch >= 6 || minor == 50 && patch >= 7)
	if backported || slices.Compare([]int{major, minor, patch}, []int{3, 51, 3}) >= 0 {
		return nil
	}
	return fmt.Errorf(
		"the driver has SQLite %s, whose WAL-reset bug can corrupt a file that several connections write; "+
			"upgrade it to one with SQLite 3.51.3 or later, or with 3.50.7 or 3.44.6", text)
}
